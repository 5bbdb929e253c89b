//! The HTTP server: connections, TLS, passwords and routes.

mod auth;
mod coalescing;
mod connection;
mod gzip;
mod listen;
pub mod negotiate;
mod routes;
mod scrape;
mod server;
mod status_page;

use std::collections::BTreeMap;
use std::path::PathBuf;

use parking_lot::Mutex;
use rustls::ServerConfig;
use serde::Deserialize;

use self::auth::{PasswordHash, Passwords, UserName};
pub use self::listen::ListenAddress;
pub use self::routes::router;
pub use self::server::serve;
use crate::tls::{PemFile, PemFiles, Renewable, TlsError};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Settings {
    pub listen: ListenAddress,
    tls: TlsSettings,
    basic_auth_users: BTreeMap<UserName, PasswordHash>,
}

impl Settings {
    pub fn has_tls(&self) -> bool {
        self.tls != TlsSettings::default()
    }
}

/// The `[server.tls]` table. An empty path means that the setting is not set.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table with cert_file and key_file"
)]
struct TlsSettings {
    cert_file: PathBuf,
    key_file: PathBuf,
    client_ca_file: PathBuf,
}

/// The server's TLS configuration and passwords. A reload replaces it as a whole.
pub struct AccessControl {
    files: PemFiles,
    tls: Option<Mutex<Renewable<ServerConfig>>>,
    passwords: Option<Passwords>,
}

impl AccessControl {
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
