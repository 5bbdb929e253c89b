//! Builds the server's TLS configuration and password checker from its settings.

use parking_lot::Mutex;
use rustls::ServerConfig;

use super::auth::Passwords;
use super::settings::Settings;
use crate::tls::{PemFile, PemFiles, Renewable, TlsError};

/// The server's TLS configuration and passwords. A reload replaces it as a whole.
pub struct AccessControl {
    pub(super) files: PemFiles,
    pub(super) tls: Option<Mutex<Renewable<ServerConfig>>>,
    pub(super) passwords: Option<Passwords>,
}

impl AccessControl {
    /// Keeps the passwords that were verified before a reload, where their hashes are unchanged.
    pub fn inherit(&mut self, earlier: &Self) {
        if let (Some(passwords), Some(earlier)) = (&mut self.passwords, &earlier.passwords) {
            passwords.inherit(earlier);
        }
    }

    pub fn new(settings: &Settings) -> Result<Self, TlsError> {
        const IDENTITY: [&str; 2] = ["server.tls.cert_file", "server.tls.key_file"];
        let Settings {
            tls,
            basic_auth_users: users,
            ..
        } = settings;
        let chain_and_key = [
            PemFile::named(IDENTITY[0], &tls.cert_file),
            PemFile::named(IDENTITY[1], &tls.key_file),
        ];
        let files = PemFiles::new(
            chain_and_key,
            IDENTITY,
            PemFile::named("server.tls.client_ca_file", &tls.client_ca_file),
        )?;
        let tls =
            (files != PemFiles::default()).then(|| Renewable::new(files.clone(), PemFiles::server));
        Ok(Self {
            files,
            tls: tls.transpose()?.map(Mutex::new),
            passwords: (!users.is_empty()).then(|| Passwords::new(users)),
        })
    }
}
