//! The URL of the OTLP receiver. Its path and query may hold a secret, so they are never displayed.

use std::fmt;

use axum::http::Uri;
use serde::Deserialize;

use super::protocol::Protocol;

const HTTP_PATH: &str = "/v1/metrics";
const GRPC_PATH: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";

/// An `http` or `https` URL with a host. Parse errors do not quote the URL, since it may hold a
/// secret.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Endpoint(Uri);

impl TryFrom<String> for Endpoint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const MALFORMED: &str = "this is no URL; write one such as \"http://127.0.0.1:4318\" or \"https://collector:4317\"";
        let uri: Uri = text.trim().parse().map_err(|_| MALFORMED)?;
        let authority = uri.authority().ok_or(MALFORMED)?;
        if authority.as_str().contains('@') {
            return Err(
                "the URL holds a user or password; send them in an authorization header instead",
            );
        }
        // An empty port means the scheme's own.
        let authority = authority.as_str();
        let authority = authority.strip_suffix(':').unwrap_or(authority);
        // `path` supplies the `/` that a request needs before a query.
        let query = uri.query().map(|query| format!("?{query}"));
        let uri = Uri::builder()
            .scheme(uri.scheme().ok_or(MALFORMED)?.clone())
            .authority(authority)
            .path_and_query(format!("{}{}", uri.path(), query.unwrap_or_default()))
            .build()
            .map_err(|_| MALFORMED)?;
        let host = uri.host().unwrap_or_default();
        let is_valid = matches!(uri.scheme_str(), Some("http" | "https"))
            && !host.is_empty()
            && uri.port_u16().map_or(authority == host, |port| port > 0);
        is_valid.then_some(Self(uri)).ok_or(MALFORMED)
    }
}

impl Endpoint {
    pub fn default_for(protocol: Protocol) -> Self {
        Self(Uri::from_static(match protocol {
            Protocol::Http => "http://localhost:4318",
            Protocol::Grpc => "http://localhost:4317",
        }))
    }

    /// Turns a receiver's base URL into the URL at which it takes metrics.
    #[must_use]
    pub fn completed(&self, protocol: Protocol) -> Self {
        let path = match protocol {
            Protocol::Grpc => GRPC_PATH.into(),
            Protocol::Http => {
                let query = self
                    .0
                    .query()
                    .map(|query| format!("?{query}"))
                    .unwrap_or_default();
                // Vendors give out the whole URL, which users then set as the base.
                let path = self.0.path().trim_end_matches('/');
                format!(
                    "{}{HTTP_PATH}{query}",
                    path.strip_suffix(HTTP_PATH).unwrap_or(path)
                )
            }
        };
        let mut parts = self.0.clone().into_parts();
        parts.path_and_query = path.parse().ok().or(parts.path_and_query);
        Uri::from_parts(parts).map_or_else(|_| self.clone(), Self)
    }

    pub fn is_complete(&self) -> bool {
        self.0.path().ends_with(HTTP_PATH)
    }

    pub fn uri(&self) -> &Uri {
        &self.0
    }

    pub fn is_tls(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }

    /// The host, with the brackets of an IPv6 address.
    pub fn host(&self) -> &str {
        self.0.host().unwrap_or_default()
    }

    pub fn port(&self) -> u16 {
        self.0
            .port_u16()
            .unwrap_or(if self.is_tls() { 443 } else { 80 })
    }
}

/// Leaves out the path and query, in which some services take a token.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}://{}:{}",
            self.0.scheme_str().unwrap_or_default(),
            self.host(),
            self.port()
        )
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
