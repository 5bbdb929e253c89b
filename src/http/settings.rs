//! The `[server]` table of the configuration.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::auth::{PasswordHash, UserName};
use super::listen::ListenAddress;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Settings {
    pub listen: Option<ListenAddress>,
    pub(super) tls: TlsSettings,
    pub(super) basic_auth_users: BTreeMap<UserName, PasswordHash>,
    pub utf8_names: bool,
}

impl Settings {
    /// The address to listen on. `flag` comes first, then the file, then the default.
    pub fn address(&self, flag: Option<ListenAddress>) -> Result<ListenAddress, String> {
        let chosen = flag.or_else(|| self.listen.clone());
        chosen.map_or_else(ListenAddress::default_from_environment, Ok)
    }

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
pub(super) struct TlsSettings {
    pub(super) cert_file: PathBuf,
    pub(super) key_file: PathBuf,
    pub(super) client_ca_file: PathBuf,
}
