//! Accepts connections up to a limit, and applies access control to each request. It runs on the
//! main thread.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

use super::access_control::AccessControl;
use super::connection::{Phase, Progress, TrackedStream};
use super::routes::{ConnectionInfo, OPEN_ROUTES};

const MAX_CONNECTIONS: usize = 256;
/// The size limit for a request's line and headers together.
const MAX_HEAD: usize = 16 << 10;
/// How long requests under way may take after the signal to stop.
const DRAIN: Duration = Duration::from_secs(2);

#[derive(Clone)]
struct Connection {
    router: Router,
    access: watch::Receiver<Arc<AccessControl>>,
    /// The access control that was in force when the connection was accepted.
    initial_access: Arc<AccessControl>,
    peer: SocketAddr,
    connection_info: ConnectionInfo,
    progress: Arc<Progress>,
}

/// Serves until `stop` is true, and then waits up to `DRAIN` for the requests under way.
pub async fn serve(
    listener: TcpListener,
    router: Router,
    access: watch::Receiver<Arc<AccessControl>>,
    mut stop: watch::Receiver<bool>,
) {
    let mut connections: Vec<(JoinHandle<_>, Arc<Progress>)> = Vec::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = stop.changed() => break,
        };
        let Ok((local, (stream, peer))) = accepted.and_then(|it| Ok((it.0.local_addr()?, it)))
        else {
            // File descriptors may have run out, so wait instead of spinning.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        connections.retain(|(task, _)| !task.is_finished());
        if connections.len() >= MAX_CONNECTIONS && !evict_one(&mut connections) {
            continue;
        }
        let initial_access = Arc::clone(&access.borrow());
        let is_tls = initial_access.tls.is_some();
        let progress = Arc::new(Progress::new());
        let connection = Connection {
            router: router.clone(),
            connection_info: ConnectionInfo { local, is_tls },
            access: access.clone(),
            initial_access,
            peer,
            progress: Arc::clone(&progress),
        };
        connections.push((tokio::spawn(connection.run(stream, stop.clone())), progress));
    }
    drop(listener);
    let drain = async {
        for (task, _) in connections {
            drop(task.await);
        }
    };
    let _ = tokio::time::timeout(DRAIN, drain).await;
}

/// Closes one connection to make room, since refusing new ones would let idle clients lock a
/// scraper out. Unauthorized connections go first, and then the one that has waited longest.
/// Returns false if every connection is serving an authorized request.
fn evict_one(connections: &mut Vec<(JoinHandle<()>, Arc<Progress>)>) -> bool {
    let states = connections
        .iter()
        .map(|(_, progress)| progress.state())
        .enumerate();
    let candidates = states
        .filter(|(_, it)| !it.is_authorized || matches!(it.phase, Phase::Idle | Phase::Receiving));
    let Some((index, _)) = candidates.min_by_key(|(_, it)| (it.is_authorized, it.since)) else {
        return false;
    };
    let (task, _) = connections.swap_remove(index);
    task.abort();
    true
}

impl Connection {
    async fn run(self, stream: TcpStream, stop: watch::Receiver<bool>) {
        let exchange = async {
            stream.set_nodelay(true)?;
            let tls = self
                .initial_access
                .tls
                .as_ref()
                .map(|tls| tls.lock().current());
            match tls {
                Some(config) => {
                    self.serve_http(TlsAcceptor::from(config).accept(stream).await?, stop)
                        .await
                }
                None => self.serve_http(stream, stop).await,
            }
        };
        match self.progress.limit(exchange).await {
            Some(Ok(())) => {}
            Some(Err(error)) => tracing::debug!(peer = %self.peer, %error, "a connection failed"),
            None => tracing::debug!(peer = %self.peer, "cut off a slow or idle client"),
        }
    }

    async fn serve_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        mut stop: watch::Receiver<bool>,
    ) -> io::Result<()> {
        let stream = TokioIo::new(TrackedStream(stream, Arc::clone(&self.progress)));
        let service = hyper::service::service_fn(|request| self.clone().respond(request));
        let connection = http1::Builder::new()
            .max_buf_size(MAX_HEAD)
            .serve_connection(stream, service);
        let mut connection = std::pin::pin!(connection);
        tokio::select! {
            outcome = &mut connection => return outcome.map_err(io::Error::other),
            _ = stop.changed() => connection.as_mut().graceful_shutdown(),
        }
        connection.await.map_err(io::Error::other)
    }

    async fn respond(mut self, mut request: Request<Incoming>) -> Result<Response, Infallible> {
        self.progress.enter(Phase::Working);
        let access = Arc::clone(&self.access.borrow());
        let is_open = OPEN_ROUTES.contains(&request.uri().path());
        let is_outdated = access.files != self.initial_access.files;
        let is_admitted = match &access.passwords {
            _ if is_outdated => false,
            Some(passwords) if !is_open => {
                passwords
                    .authenticate(request.headers(), self.peer.ip())
                    .await
            }
            _ => true,
        };
        let response = if is_admitted {
            if !is_open {
                self.progress.mark_authorized();
            }
            request.extensions_mut().insert(self.connection_info);
            self.router.call(request).await?
        } else if is_outdated {
            let message = "The TLS settings have changed. Connect again.\n";
            (
                StatusCode::MISDIRECTED_REQUEST,
                [(header::CONNECTION, "close")],
                message,
            )
                .into_response()
        } else {
            let headers = [
                (
                    header::WWW_AUTHENTICATE,
                    "Basic realm=\"shm_exporter\", charset=\"UTF-8\"",
                ),
                (header::CONNECTION, "close"),
            ];
            (
                StatusCode::UNAUTHORIZED,
                headers,
                "A user and password are needed.\n",
            )
                .into_response()
        };
        let send_guard = self.progress.start_sending();
        let hold = move |error| {
            let _until_the_body_is_dropped = &send_guard;
            error
        };
        Ok(response.map(|body| Body::new(body.map_err(hold))))
    }
}
