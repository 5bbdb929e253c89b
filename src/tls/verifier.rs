//! Verifies a peer's certificate, which may come from a trusted one or be trusted itself.
//!
//! webpki alone refuses a peer that presents an authority's certificate, which is what
//! `openssl req -x509` makes, and one whose issuer is not trusted as well.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, VerifierBuilderError, WebPkiClientVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore,
    SignatureScheme,
};

/// The certificates that are trusted.
pub struct Trust {
    pub roots: RootCertStore,
    fingerprints: Vec<Vec<u8>>,
}

impl Trust {
    pub fn new(certificates: Vec<CertificateDer<'_>>) -> Self {
        let fingerprints = certificates.iter().map(fingerprint).collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        Self {
            roots,
            fingerprints,
        }
    }

    pub fn of_servers(
        self,
        provider: Arc<CryptoProvider>,
    ) -> Result<Arc<dyn ServerCertVerifier>, VerifierBuilderError> {
        let chains = WebPkiServerVerifier::builder_with_provider(self.roots.into(), provider);
        Ok(Arc::new(Verifier {
            chains: chains.build()?,
            fingerprints: self.fingerprints,
        }))
    }

    pub fn of_clients(
        self,
        provider: Arc<CryptoProvider>,
    ) -> Result<Arc<dyn ClientCertVerifier>, VerifierBuilderError> {
        let chains = WebPkiClientVerifier::builder_with_provider(self.roots.into(), provider);
        Ok(Arc::new(Verifier {
            chains: chains.build()?,
            fingerprints: self.fingerprints,
        }))
    }
}

fn fingerprint(certificate: &CertificateDer<'_>) -> Vec<u8> {
    digest(&SHA256, certificate).as_ref().into()
}

#[derive(Debug)]
struct Verifier<V: ?Sized> {
    chains: Arc<V>,
    fingerprints: Vec<Vec<u8>>,
}

impl<V: ?Sized> Verifier<V> {
    /// Whether `certificate` is trusted itself, and `error` says only that no chain leads to it.
    /// webpki checks the dates before it can come to any of these errors.
    fn excuses(&self, certificate: &CertificateDer<'_>, error: &Error) -> bool {
        let lacks_chain = match error {
            Error::InvalidCertificate(CertificateError::Other(other)) => {
                matches!(
                    other.0.downcast_ref(),
                    Some(webpki::Error::CaUsedAsEndEntity)
                )
            }
            // The signature is bad if a trusted certificate has the issuer's name and another key.
            Error::InvalidCertificate(error) => matches!(
                error,
                CertificateError::UnknownIssuer | CertificateError::BadSignature
            ),
            _ => false,
        };
        lacks_chain && self.fingerprints.contains(&fingerprint(certificate))
    }
}

/// The methods that both traits have. They leave the proof that the peer holds its key to webpki.
macro_rules! delegate_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.chains
                .verify_tls12_signature(message, certificate, signature)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.chains
                .verify_tls13_signature(message, certificate, signature)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.chains.supported_verify_schemes()
        }
    };
}

impl ServerCertVerifier for Verifier<WebPkiServerVerifier> {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match (self.chains).verify_server_cert(certificate, intermediates, name, ocsp, now) {
            Err(error) if self.excuses(certificate, &error) => {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            outcome => outcome,
        }
    }

    delegate_signatures!();
}

impl ClientCertVerifier for Verifier<dyn ClientCertVerifier> {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.chains.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        match (self.chains).verify_client_cert(certificate, intermediates, now) {
            Err(error) if self.excuses(certificate, &error) => Ok(ClientCertVerified::assertion()),
            outcome => outcome,
        }
    }

    delegate_signatures!();
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

    use super::*;

    /// A self-signed authority and a leaf of an unknown one, for `a.test` from 2020 to 2030.
    fn certificates() -> [CertificateDer<'static>; 2] {
        let mut leaf = CertificateParams::new(["a.test".into()]).unwrap();
        leaf.not_before = rcgen::date_time_ymd(2020, 1, 1);
        leaf.not_after = rcgen::date_time_ymd(2030, 1, 1);
        let mut authority = leaf.clone();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        (authority.distinguished_name).push(DnType::CommonName, "authority");
        let key = || KeyPair::generate().unwrap();
        [
            authority.self_signed(&key()),
            leaf.signed_by(&key(), &Issuer::new(authority, key())),
        ]
        .map(|it| it.unwrap().into())
    }

    #[test]
    fn a_certificate_that_is_trusted_itself_still_needs_its_dates_and_name() {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        for (trusted, stranger) in certificates().into_iter().zip(certificates()) {
            let trust = || Trust::new(vec![trusted.clone()]);
            let servers = trust().of_servers(Arc::clone(&provider)).unwrap();
            let clients = trust().of_clients(Arc::clone(&provider)).unwrap();
            for (certificate, name, year, expected) in [
                (&trusted, "a.test", 2025, [true, true]),
                (&trusted, "b.test", 2025, [false, true]),
                (&trusted, "a.test", 2019, [false, false]),
                (&trusted, "a.test", 2031, [false, false]),
                (&stranger, "a.test", 2025, [false, false]),
            ] {
                let now = UnixTime::since_unix_epoch(Duration::from_hours((year - 1970) * 8766));
                let server = name.try_into().unwrap();
                let as_server = servers.verify_server_cert(certificate, &[], &server, &[], now);
                let as_client = clients.verify_client_cert(certificate, &[], now);
                let outcomes = [as_server.is_ok(), as_client.is_ok()];
                assert_eq!(outcomes, expected, "{name} in {year}");
            }
        }
    }
}
