//! The address that the server listens on.

use std::fmt;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use serde::Deserialize;
use tokio::net::TcpListener;

const NONE: &str = "none";

/// `host:port`, `:port` for every interface, or `none`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct ListenAddress {
    host: String,
    /// This is `None` if nothing is to listen.
    port: Option<u16>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is no address; write host:port, such as \"127.0.0.1:19810\", \"[::1]:19810\" or \":19810\", or \"none\""
)]
pub struct InvalidAddress(String);

impl FromStr for ListenAddress {
    type Err = InvalidAddress;

    fn from_str(text: &str) -> Result<Self, InvalidAddress> {
        if matches!(text.trim(), NONE | "") {
            return Ok(Self {
                host: String::new(),
                port: None,
            });
        }
        let invalid = || InvalidAddress(text.into());
        let (host, port) = text.trim().rsplit_once(':').ok_or_else(invalid)?;
        let is_name = host.contains(|c: char| c.is_ascii_alphabetic())
            && host
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        if !(host.is_empty() || is_name || text.trim().parse::<SocketAddr>().is_ok()) {
            return Err(invalid());
        }
        Ok(Self {
            host: host.into(),
            port: Some(port.parse().map_err(|_| invalid())?),
        })
    }
}

impl TryFrom<String> for ListenAddress {
    type Error = InvalidAddress;

    fn try_from(text: String) -> Result<Self, InvalidAddress> {
        text.parse()
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) => write!(f, "{}:{port}", self.host),
            None => f.write_str(NONE),
        }
    }
}

impl ListenAddress {
    /// The address to use if no flag or file gives one. An image sets the variable, so that its
    /// default outlasts any arguments and yields to a file.
    pub(super) fn default_from_environment() -> Result<Self, String> {
        const VARIABLE: &str = "SHM_EXPORTER_DEFAULT_ADDRESS";
        let preset = std::env::var_os(VARIABLE).filter(|it| !it.is_empty());
        let text = preset.as_deref().map(|it| it.to_string_lossy());
        let address = text.as_deref().unwrap_or("127.0.0.1:19810").parse();
        address.map_err(|error| format!("{VARIABLE}: {error}"))
    }

    pub fn is_none(&self) -> bool {
        self.port.is_none()
    }

    /// Where a client on this host finds the listener.
    pub fn local_destinations(&self) -> io::Result<Vec<SocketAddr>> {
        // Linux takes an unspecified address for its own.
        let host = if self.host.is_empty() {
            "127.0.0.1"
        } else {
            &self.host
        };
        Ok(format!("{host}:{}", self.port.unwrap_or(0))
            .to_socket_addrs()?
            .collect())
    }

    pub async fn bind(&self) -> io::Result<Option<TcpListener>> {
        let Some(port) = self.port else {
            return Ok(None);
        };
        if !self.host.is_empty() {
            return TcpListener::bind(self.to_string()).await.map(Some);
        }
        // The IPv6 socket takes IPv4 as well; the second is for hosts without IPv6.
        let any: [SocketAddr; 2] = [
            (Ipv6Addr::UNSPECIFIED, port).into(),
            (Ipv4Addr::UNSPECIFIED, port).into(),
        ];
        TcpListener::bind(any.as_slice()).await.map(Some)
    }
}
