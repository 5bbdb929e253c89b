//! Sends one request: directly or through a proxy, with or without TLS, as HTTP/1.1 or gRPC.

use std::error::Error;
use std::io::{Read, Write};
use std::sync::Arc;

use axum::body::Bytes;
use axum::http::{HeaderMap, HeaderValue, Request, Uri, header};
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::client::conn::{http1, http2};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tower_service::Service;

use super::protocol::Protocol;
use super::reply::{self, Outcome};
use super::settings::{Compression, Options};
use crate::tls::{PemFiles, Renewable};

const MAX_REPLY: usize = 4 << 20;
const USER_AGENT: &str = concat!("shm_exporter/", env!("CARGO_PKG_VERSION"), " (Rust)");

type BoxError = Box<dyn Error + Send + Sync>;

pub struct Transport {
    pub options: Options,
    tls: Option<Renewable<ClientConfig>>,
    proxy: Option<Intercept>,
    connection: Option<Connection>,
}

struct Connection {
    sender: Sender,
    /// Holds the task that drives the connection. Dropping it ends the task, even if the receiver
    /// hangs.
    _driver: tokio::task::JoinSet<()>,
}

enum Sender {
    Http(http1::SendRequest<Full<Bytes>>),
    Grpc(http2::SendRequest<Full<Bytes>>),
}

impl Transport {
    /// Checks the certificates and the proxy, but does not connect. An error starts with the name
    /// of the setting.
    pub fn new(options: Options) -> Result<Self, String> {
        let build: fn(&PemFiles) -> _ = match options.protocol {
            Protocol::Http => PemFiles::client,
            Protocol::Grpc => |files| {
                let mut config = files.client()?;
                config.alpn_protocols = vec![b"h2".into()];
                Ok(config)
            },
        };
        // Certificate files are checked even without https, since the scheme may be the mistake.
        let has_files = options.tls != PemFiles::default();
        let tls = (options.endpoint.is_tls() || has_files)
            .then(|| Renewable::new(options.tls.clone(), build));
        let tls = tls.transpose().map_err(|error| error.to_string())?;
        if has_files && !options.endpoint.is_tls() {
            tracing::warn!("the certificates for OTLP go unused, since its endpoint is not https");
        }
        let mut transport = Self {
            tls: tls.filter(|_| options.endpoint.is_tls()),
            options,
            proxy: None,
            connection: None,
        };
        transport.proxy = transport.find_proxy()?;
        Ok(transport)
    }

    fn find_proxy(&self) -> Result<Option<Intercept>, String> {
        let variable = |name: &'static str| {
            let mut values = [name, &name.to_lowercase()]
                .map(std::env::var)
                .into_iter()
                .flatten();
            Some((name, values.find(|it| !it.is_empty())?))
        };
        let name = if self.is_tunnelled() {
            "HTTPS_PROXY"
        } else {
            "HTTP_PROXY"
        };
        let Some((name, url)) = variable(name).or_else(|| variable("ALL_PROXY")) else {
            return Ok(None);
        };
        let (endpoint, no_proxy) = (
            &self.options.endpoint,
            variable("NO_PROXY").unwrap_or_default().1,
        );
        let port = format!(":{}", endpoint.port());
        let hosts = no_proxy
            .split(',')
            .map(|it| it.trim().trim_end_matches(&port));
        // The matcher ignores ports, and its `*` does not match IP addresses.
        let hosts: Vec<_> = hosts
            .map(|it| if it == "*" { "*,0.0.0.0/0,::/0" } else { it })
            .collect();
        let intercept = |url: &str| {
            Matcher::builder()
                .all(url)
                .no(hosts.join(","))
                .build()
                .intercept(&self.destination())
        };
        if intercept("http://proxy").is_none() {
            return Ok(None);
        }
        let proxy = intercept(&url).filter(|proxy| proxy.uri().scheme_str() == Some("http"));
        proxy.map(Some).ok_or(format!(
            "{name}: this is no http:// URL; correct it, or list the endpoint in NO_PROXY"
        ))
    }

    /// Closes the connection, so that the next request picks up DNS changes and renewed
    /// certificates.
    pub fn disconnect(&mut self) {
        self.connection = None;
    }

    /// Compresses and frames an encoded `ExportMetricsServiceRequest` as the options require.
    pub fn encode_body(&self, mut message: Vec<u8>) -> Bytes {
        let is_gzip = self.options.compression == Compression::Gzip;
        if is_gzip {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            message = encoder
                .write_all(&message)
                .and_then(|()| encoder.finish())
                .expect("a Vec takes any write");
        }
        if self.options.protocol == Protocol::Grpc {
            let length = (message.len() as u32).to_be_bytes();
            message.splice(..0, [u8::from(is_gzip)].into_iter().chain(length));
        }
        message.into()
    }

    pub async fn send(&mut self, body: Bytes) -> Outcome {
        let timeout = self.options.timeout;
        let failure = match tokio::time::timeout(timeout, self.exchange(body)).await {
            Ok(Ok(outcome)) => return outcome,
            Ok(Err(failure)) => failure,
            Err(_) => format!("no answer within {timeout:?}").into(),
        };
        if failure.is::<LengthLimitError>() {
            return Outcome::Refused("the answer is over the limit of 4 MiB".into());
        }
        let causes = std::iter::successors(Some(&*failure as &dyn Error), |&error| error.source());
        Outcome::Retry(
            causes
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(": "),
            None,
        )
    }

    /// Sends the request and reads the reply. The connection is kept only if both complete.
    async fn exchange(&mut self, body: Bytes) -> Result<Outcome, BoxError> {
        let mut open = self.connection.take();
        if let Some(connection) = &mut open
            && connection.ready().await.is_err()
        {
            open = None;
        }
        let mut connection = match open {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        let request = self.request(body)?;
        let response = match &mut connection.sender {
            Sender::Http(sender) => sender.send_request(request).await?,
            Sender::Grpc(sender) => sender.send_request(request).await?,
        };
        let (mut head, body) = response.into_parts();
        let body = Limited::new(body, MAX_REPLY).collect().await?;
        head.headers
            .extend(body.trailers().cloned().unwrap_or_default());
        self.connection = Some(connection);
        let body = body.to_bytes();
        Ok(match self.options.protocol {
            Protocol::Http => {
                let is_gzip = head
                    .headers
                    .get(header::CONTENT_ENCODING)
                    .is_some_and(|it| it == "gzip");
                reply::of_http(head.status, &head.headers, &decompress(&body, is_gzip))
            }
            Protocol::Grpc => {
                let message =
                    decompress(body.get(5..).unwrap_or_default(), body.first() == Some(&1));
                reply::of_grpc(head.status, &head.headers, &message)
            }
        })
    }

    /// Whether a proxy is used with CONNECT. As in gRPC's own libraries, gRPC goes through
    /// `HTTPS_PROXY` even without TLS.
    fn is_tunnelled(&self) -> bool {
        self.options.endpoint.is_tls() || self.options.protocol == Protocol::Grpc
    }

    fn destination(&self) -> Uri {
        let (endpoint, scheme) = (
            &self.options.endpoint,
            if self.is_tunnelled() { "https" } else { "http" },
        );
        let address = format!("{scheme}://{}:{}", endpoint.host(), endpoint.port());
        address.parse().unwrap_or_else(|_| endpoint.uri().clone())
    }

    async fn connect(&mut self) -> Result<Connection, BoxError> {
        let mut dialer = HttpConnector::new();
        dialer.enforce_http(false);
        dialer.set_nodelay(true);
        let stream = match &self.proxy {
            Some(proxy) if self.is_tunnelled() => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), dialer);
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                tunnel.call(self.destination()).await?
            }
            Some(proxy) => dialer.call(proxy.uri().clone()).await?,
            None => dialer.call(self.destination()).await?,
        };
        let Some(config) = self.tls.as_mut().map(Renewable::current) else {
            return Connection::open(stream.into_inner(), self.options.protocol).await;
        };
        let name = ServerName::try_from(
            self.options
                .endpoint
                .host()
                .trim_matches(['[', ']'])
                .to_owned(),
        )?;
        let stream = TlsConnector::from(Arc::clone(&config))
            .connect(name, stream.into_inner())
            .await?;
        Connection::open(stream, self.options.protocol).await
    }

    fn request(&self, body: Bytes) -> Result<Request<Full<Bytes>>, BoxError> {
        let Options {
            endpoint,
            protocol,
            compression,
            timeout,
            ..
        } = &self.options;
        let mut uri = endpoint.uri().clone();
        let mut headers = HeaderMap::new();
        let mut set = |name: &'static str, value: &str| {
            HeaderValue::try_from(value).map(|value| headers.insert(name, value))
        };
        set("user-agent", USER_AGENT)?;
        let encoding = match protocol {
            Protocol::Http => {
                set("host", uri.authority().map_or("", |it| it.as_str()))?;
                set("content-type", "application/x-protobuf")?;
                "content-encoding"
            }
            Protocol::Grpc => {
                set("content-type", "application/grpc")?;
                set("te", "trailers")?;
                set("grpc-timeout", &format!("{}m", timeout.as_millis()))?;
                "grpc-encoding"
            }
        };
        if *compression == Compression::Gzip {
            set(encoding, "gzip")?;
        }
        match self.proxy.as_ref().filter(|_| !self.is_tunnelled()) {
            Some(proxy) => headers.extend(
                proxy
                    .basic_auth()
                    .map(|it| (header::PROXY_AUTHORIZATION, it.clone())),
            ),
            None if *protocol == Protocol::Http => {
                uri = uri.path_and_query().map_or("/", |it| it.as_str()).parse()?
            }
            None => {}
        }
        headers.extend(self.options.headers.clone());
        let mut request = Request::post(uri).body(Full::new(body))?;
        *request.headers_mut() = headers;
        Ok(request)
    }
}

impl Connection {
    async fn open(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        protocol: Protocol,
    ) -> Result<Self, BoxError> {
        let (stream, mut driver) = (TokioIo::new(stream), tokio::task::JoinSet::new());
        // The connection's error can be dropped, since the request that it fails reports it too.
        let sender = match protocol {
            Protocol::Http => {
                let (sender, connection) = http1::handshake(stream).await?;
                driver.spawn(async { drop(connection.await) });
                Sender::Http(sender)
            }
            Protocol::Grpc => {
                let (sender, connection) = http2::handshake(TokioExecutor::new(), stream).await?;
                driver.spawn(async { drop(connection.await) });
                Sender::Grpc(sender)
            }
        };
        Ok(Self {
            sender,
            _driver: driver,
        })
    }

    async fn ready(&mut self) -> hyper::Result<()> {
        match &mut self.sender {
            Sender::Http(sender) => sender.ready().await,
            Sender::Grpc(sender) => sender.ready().await,
        }
    }
}

/// A body that cannot be decompressed is treated as empty, so that the status alone decides the
/// outcome.
fn decompress(bytes: &[u8], is_gzip: bool) -> Vec<u8> {
    if !is_gzip {
        return bytes.into();
    }
    let mut plain = Vec::new();
    GzDecoder::new(bytes)
        .take(MAX_REPLY as u64)
        .read_to_end(&mut plain)
        .map_or(Vec::new(), |_| plain)
}
