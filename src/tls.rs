//! Builds rustls configurations from PEM files, for the server and for OTLP pushes, and rebuilds
//! them when the files are renewed.

mod verifier;

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use self::verifier::Trust;

const MAX_SIZE: u64 = 4 << 20;

/// The message starts with the setting's name, and never quotes a file's content.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct TlsError(String);

impl From<rustls::Error> for TlsError {
    fn from(error: rustls::Error) -> Self {
        Self(format!("tls: {error}"))
    }
}

/// A file, and the setting that names it.
#[derive(Clone, Debug, PartialEq)]
pub struct PemFile {
    pub setting: String,
    pub path: PathBuf,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PemFiles {
    /// The chain and the key that we present.
    pub identity: Option<[PemFile; 2]>,
    /// A peer's certificate must come from one of these, or be one of them.
    pub authorities: Option<PemFile>,
}

impl PemFile {
    /// Returns `None` for an empty path, which means that the setting is not set.
    pub fn named(setting: &str, path: impl Into<PathBuf>) -> Option<Self> {
        let (setting, path) = (setting.into(), path.into());
        (!path.as_os_str().is_empty()).then_some(Self { setting, path })
    }

    fn error(&self, message: impl std::fmt::Display) -> TlsError {
        TlsError(format!(
            "{}: {}: {message}",
            self.setting,
            self.path.display()
        ))
    }

    fn read(&self) -> Result<Vec<u8>, TlsError> {
        let mut bytes = Vec::new();
        let outcome =
            File::open(&self.path).and_then(|file| file.take(MAX_SIZE).read_to_end(&mut bytes));
        outcome
            .map_err(|error| self.error(format!("{error}; check the path and its permissions")))?;
        Ok(bytes
            .strip_prefix("\u{feff}".as_bytes())
            .map_or(bytes.clone(), Vec::from))
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&self.read()?).collect();
        let missing =
            || self.error("it holds no sound certificate; give a PEM file with BEGIN CERTIFICATE");
        parsed.ok().filter(|it| !it.is_empty()).ok_or_else(missing)
    }

    fn key(&self) -> Result<PrivateKeyDer<'static>, TlsError> {
        let missing =
            |_| self.error("it holds no sound private key; give a PEM key without a passphrase");
        PrivateKeyDer::from_pem_slice(&self.read()?).map_err(missing)
    }

    fn trust(&self) -> Result<Trust, TlsError> {
        let trust = Trust::new(self.certificates()?);
        match trust.roots.is_empty() {
            true => {
                Err(self
                    .error("none of its certificates is valid; give the authority's own PEM file"))
            }
            false => Ok(trust),
        }
    }
}

impl PemFiles {
    /// `settings` names the settings for the chain and the key. Giving only one of the two is an
    /// error.
    pub fn new(
        chain_and_key: [Option<PemFile>; 2],
        settings: [&str; 2],
        authorities: Option<PemFile>,
    ) -> Result<Self, TlsError> {
        let incomplete = |given: PemFile, other| {
            TlsError(format!(
                "{} is set without {other}; set both",
                given.setting
            ))
        };
        let identity = match chain_and_key {
            [Some(chain), Some(key)] => Some([chain, key]),
            [None, None] => None,
            [Some(chain), None] => return Err(incomplete(chain, settings[1])),
            [None, Some(key)] => return Err(incomplete(key, settings[0])),
        };
        Ok(Self {
            identity,
            authorities,
        })
    }

    pub fn server(&self) -> Result<ServerConfig, TlsError> {
        let Some([chain, key]) = &self.identity else {
            return Err(TlsError(
                "server.tls: client certificates need TLS; set cert_file and key_file too".into(),
            ));
        };
        let verifier = match &self.authorities {
            Some(file) => file
                .trust()?
                .of_clients(provider())
                .map_err(|error| file.error(error))?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier);
        let mut config = builder
            .with_single_cert(chain.certificates()?, key.key()?)
            .map_err(|error| mismatch(chain, key, &error))?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(config)
    }

    /// Builds a client configuration. It trusts the system's authorities unless others are given.
    pub fn client(&self) -> Result<ClientConfig, TlsError> {
        let trust = self
            .authorities
            .as_ref()
            .map_or_else(|| Ok(system_trust()), PemFile::trust)?;
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?;
        let builder = match trust.of_servers(provider()) {
            Ok(verifier) => builder
                .dangerous()
                .with_custom_certificate_verifier(verifier),
            // `SSL_CERT_FILE` names no certificate, so each push fails, and scrapes still work.
            Err(_) => builder.with_root_certificates(RootCertStore::empty()),
        };
        match &self.identity {
            Some([chain, key]) => builder
                .with_client_auth_cert(chain.certificates()?, key.key()?)
                .map_err(|error| mismatch(chain, key, &error)),
            None => Ok(builder.with_no_client_auth()),
        }
    }

    /// Hashes the files' contents. Modification times would not do, since a mounted secret is
    /// renewed by switching a symbolic link.
    fn content_hash(&self) -> u64 {
        let files = self.identity.iter().flatten().chain(&self.authorities);
        let contents: Vec<_> = files.map(|file| file.read().ok()).collect();
        std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, contents)
    }
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

/// Loads the system's authorities, or Mozilla's if the system has none, as in an image built from
/// scratch.
fn system_trust() -> Trust {
    let mut trust = Trust::new(rustls_native_certs::load_native_certs().certs);
    let are_named = ["SSL_CERT_FILE", "SSL_CERT_DIR"]
        .iter()
        .any(|it| std::env::var_os(it).is_some());
    if trust.roots.is_empty() && !are_named {
        trust
            .roots
            .extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    trust
}

fn mismatch(chain: &PemFile, key: &PemFile, error: &rustls::Error) -> TlsError {
    chain.error(format!(
        "it cannot be used with {} ({error}); give an X.509 v3 certificate and its own key",
        key.setting
    ))
}

/// A TLS configuration that is rebuilt when its files change.
pub struct Renewable<C> {
    files: PemFiles,
    build: fn(&PemFiles) -> Result<C, TlsError>,
    content_hash: u64,
    config: Arc<C>,
}

impl<C> Renewable<C> {
    pub fn new(
        files: PemFiles,
        build: fn(&PemFiles) -> Result<C, TlsError>,
    ) -> Result<Self, TlsError> {
        Ok(Self {
            content_hash: files.content_hash(),
            config: Arc::new(build(&files)?),
            files,
            build,
        })
    }

    /// Returns the configuration for the files as they are. While they are unusable, as between the
    /// writes of a chain and its key, the old configuration stays in use.
    pub fn current(&mut self) -> Arc<C> {
        let content_hash = self.files.content_hash();
        if std::mem::replace(&mut self.content_hash, content_hash) != content_hash {
            match (self.build)(&self.files) {
                Ok(config) => {
                    tracing::info!("loaded renewed certificates");
                    self.config = Arc::new(config);
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot renew certificates; the old ones stay in use")
                }
            }
        }
        Arc::clone(&self.config)
    }
}
