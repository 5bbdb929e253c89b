//! Sends one request: directly or through a proxy, with or without TLS, as HTTP/1.1 or gRPC.

use std::error::Error;
use std::io::{Read, Write};
use std::sync::Arc;

use axum::body::Bytes;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Request, Uri, header};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::client::conn::{http1, http2};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tower_service::Service;

use super::environment::Environment;
use super::protocol::Protocol;
use super::proxy;
use super::reply::{self, Outcome};
use super::settings::{Compression, Options};
use crate::tls::{PemFiles, Renewable};

const MAX_REPLY: usize = 4 << 20;
const USER_AGENT: &str = concat!("shm_exporter/", env!("CARGO_PKG_VERSION"), " (Rust)");

type BoxError = Box<dyn Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("the answer is over the limit of 4 MiB")]
struct ReplyTooLarge;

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
        let env = Environment(&|name| std::env::var(name).ok());
        transport.proxy = proxy::find(&transport.destination(), &env)?;
        Ok(transport)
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
        let mut outcome = match tokio::time::timeout(timeout, self.exchange(body)).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(failure)) => outcome_of(&*failure, self.options.protocol),
            Err(_) => Outcome::Retry(format!("no answer within {timeout:?}"), None),
        };
        if let Some(reason) = outcome.reason_mut() {
            self.mask_encoded_secrets(reason);
        }
        outcome
    }

    /// A reply may quote a secret in the form that it has only on the wire.
    fn mask_encoded_secrets(&self, text: &mut String) {
        let proxy_login = self.proxy.iter().filter_map(|proxy| {
            let value = proxy.basic_auth()?.to_str().ok()?;
            Some(value.trim_start_matches("Basic ").to_owned())
        });
        let encoded = self.binary_headers().map(|(_, value)| value);
        for secret in encoded.chain(proxy_login).filter(|it| !it.is_empty()) {
            *text = text.replace(&secret, "***");
        }
    }

    /// The headers that gRPC takes for binary, with their values in base64.
    fn binary_headers(&self) -> impl Iterator<Item = (&HeaderName, String)> {
        let is_grpc = self.options.protocol == Protocol::Grpc;
        let headers = self.options.headers.iter();
        headers
            .filter(move |(name, _)| is_grpc && name.as_str().ends_with("-bin"))
            .map(|(name, value)| (name, STANDARD_NO_PAD.encode(value)))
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
        let is_grpc = self.options.protocol == Protocol::Grpc;
        // An error from a proxy in front of a gRPC server has a body without gRPC's prefix.
        let message = if is_grpc && head.headers.contains_key("grpc-status") {
            decompress(body.get(5..).unwrap_or_default(), body.first() == Some(&1))?
        } else {
            let encoding = head.headers.get(header::CONTENT_ENCODING);
            let is_gzip = encoding.is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"gzip"));
            decompress(&body, is_gzip)?
        };
        let interpret = if is_grpc {
            reply::of_grpc
        } else {
            reply::of_http
        };
        Ok(interpret(head.status, &head.headers, message.as_deref()))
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
        for (name, encoded) in self.binary_headers() {
            let mut value = HeaderValue::try_from(encoded)?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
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

/// Interprets an exchange that brought no whole reply.
fn outcome_of(failure: &(dyn Error + 'static), protocol: Protocol) -> Outcome {
    if failure.is::<LengthLimitError>() || failure.is::<ReplyTooLarge>() {
        return Outcome::Refused(ReplyTooLarge.to_string());
    }
    let causes = || std::iter::successors(Some(failure), |&error| error.source());
    let reset = causes()
        .filter_map(|cause| cause.downcast_ref::<h2::Error>())
        .find_map(|error| error.reason().filter(|_| error.is_reset()));
    let texts: Vec<_> = causes().map(ToString::to_string).collect();
    let text = match causes().any(|it| is_other_protocol(it, protocol)) {
        true => format!("{} ({})", protocol.advice_on_mismatch(), texts.join(": ")),
        false => texts.join(": "),
    };
    reset.map_or(Outcome::Retry(text, None), reply::of_reset)
}

/// Whether an error shows that the receiver answered in the other version of HTTP.
fn is_other_protocol(error: &(dyn Error + 'static), ours: Protocol) -> bool {
    match ours {
        // A gRPC server sends its settings unasked, and hyper has no test for that error.
        Protocol::Http => error
            .downcast_ref::<hyper::Error>()
            .is_some_and(|it| it.is_parse() || it.to_string().contains("unexpected message")),
        // The text "HTT" reads as the length of a frame of 4.7 MB.
        Protocol::Grpc => error
            .downcast_ref::<h2::Error>()
            .is_some_and(|it| it.is_library() && it.reason() == Some(h2::Reason::FRAME_SIZE_ERROR)),
    }
}

/// Returns `None` for a body that is not the gzip that it claims to be.
fn decompress(bytes: &[u8], is_gzip: bool) -> Result<Option<Vec<u8>>, ReplyTooLarge> {
    if !is_gzip || bytes.is_empty() {
        return Ok(Some(bytes.into()));
    }
    let mut plain = Vec::new();
    let outcome = MultiGzDecoder::new(bytes)
        .take(MAX_REPLY as u64 + 1)
        .read_to_end(&mut plain);
    match plain.len() > MAX_REPLY {
        true => Err(ReplyTooLarge),
        false => Ok(outcome.ok().map(|_| plain)),
    }
}
