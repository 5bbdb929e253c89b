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
use rustix::event::{PollFd, PollFlags, Timespec};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

use super::access_control::AccessControl;
use super::auth::Verdict;
use super::connection::{Disconnect, Phase, Progress, TrackedStream, reset_if_unfinished};
use super::eviction;
use super::routes::{ConnectionInfo, OPEN_ROUTES};
use crate::model::Limits;
use crate::os::FdBudget;

/// The size limit for a request's line and headers together.
const MAX_HEAD: usize = 16 << 10;
/// The buffers of a connection with TLS that is not being answered.
const BYTES_PER_CONNECTION: usize = 48 << 10;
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
    disconnect: Disconnect,
}

/// What the accept loop keeps of a connection.
struct ConnectionTask {
    task: JoinHandle<()>,
    progress: Arc<Progress>,
    disconnect: Disconnect,
}

/// How many connections may be open at a time.
fn connection_limit(limits: Limits) -> usize {
    let affordable = limits.memory_for_connections() / BYTES_PER_CONNECTION;
    FdBudget::now().connections().min(affordable)
}

/// Serves until `stop` is true, and then waits up to `DRAIN` for the requests under way.
pub async fn serve(
    listener: TcpListener,
    router: Router,
    limits: impl Fn() -> Limits,
    access: watch::Receiver<Arc<AccessControl>>,
    mut stop: watch::Receiver<bool>,
) {
    let mut connections: Vec<ConnectionTask> = Vec::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = stop.changed() => break,
        };
        connections.retain(|it| !it.task.is_finished());
        let (local, (stream, peer)) = match accepted.and_then(|it| Ok((it.0.local_addr()?, it))) {
            Ok(accepted) => accepted,
            Err(error) => {
                // Without a free descriptor `accept` fails even if nobody is waiting.
                let needs_room = is_exhaustion(&error) && has_pending_connection(&listener);
                if !(needs_room && evict_one(&mut connections).await) {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                continue;
            }
        };
        while connections.len() >= connection_limit(limits()) && evict_one(&mut connections).await {
        }
        let initial_access = Arc::clone(&access.borrow());
        let is_tls = initial_access.tls.is_some();
        let (progress, disconnect) = (Arc::new(Progress::new()), Disconnect::default());
        let connection = Connection {
            router: router.clone(),
            connection_info: ConnectionInfo { local, is_tls },
            access: access.clone(),
            initial_access,
            peer,
            progress: Arc::clone(&progress),
            disconnect: disconnect.clone(),
        };
        connections.push(ConnectionTask {
            task: tokio::spawn(connection.run(stream, stop.clone())),
            progress,
            disconnect,
        });
    }
    drop(listener);
    let drain = async {
        for connection in connections {
            drop(connection.task.await);
        }
    };
    let _ = tokio::time::timeout(DRAIN, drain).await;
}

fn is_exhaustion(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::EMFILE | libc::ENFILE | libc::ENOBUFS | libc::ENOMEM)
    )
}

fn has_pending_connection(listener: &TcpListener) -> bool {
    let mut descriptors = [PollFd::new(listener, PollFlags::IN)];
    rustix::event::poll(&mut descriptors, Some(&Timespec::default())) == Ok(1)
}

/// Closes one connection, and returns once its descriptor is free. Returns false if there is none.
async fn evict_one(connections: &mut Vec<ConnectionTask>) -> bool {
    let states: Vec<_> = connections.iter().map(|it| it.progress.state()).collect();
    let Some(index) = eviction::choose(&states, Instant::now()) else {
        return false;
    };
    let evicted = connections.swap_remove(index);
    evicted.disconnect.now();
    drop(evicted.task.await);
    true
}

impl Connection {
    async fn run(self, mut socket: TcpStream, stop: watch::Receiver<bool>) {
        let stream = &mut socket;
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
        let outcome = tokio::select! {
            biased;
            () = self.disconnect.requested() => None,
            outcome = self.progress.limit(exchange) => outcome,
        };
        match outcome {
            Some(Ok(())) => return,
            Some(Err(error)) => tracing::debug!(peer = %self.peer, %error, "a connection failed"),
            None => tracing::debug!(peer = %self.peer, "cut off a slow or idle client"),
        }
        reset_if_unfinished(&socket, &self.progress);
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
            .half_close(true)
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
        let verdict = match &access.passwords {
            _ if is_outdated => Verdict::Refused,
            Some(passwords) if !is_open => {
                passwords
                    .authenticate(request.headers(), self.peer.ip())
                    .await
            }
            _ => Verdict::Admitted,
        };
        let response = if verdict == Verdict::Admitted {
            if !is_open {
                self.progress.mark_authorized();
            }
            request.extensions_mut().insert(self.connection_info);
            request.extensions_mut().insert(self.disconnect.clone());
            self.router.call(request).await?
        } else if is_outdated {
            let message = "The TLS settings have changed. Connect again.\n";
            (
                StatusCode::MISDIRECTED_REQUEST,
                [(header::CONNECTION, "close")],
                message,
            )
                .into_response()
        } else if verdict == Verdict::Displaced {
            let message = "Too many passwords from this address wait to be checked. Try again.\n";
            let headers = [(header::RETRY_AFTER, "1"), (header::CONNECTION, "close")];
            (StatusCode::TOO_MANY_REQUESTS, headers, message).into_response()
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

#[cfg(test)]
mod tests {
    use axum::Extension;
    use axum::routing::get;
    use futures_util::{StreamExt, stream};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::sync::mpsc;

    use super::*;
    use crate::http::Settings;

    /// Asks `router` for `/` by HTTP/1.0, where only a reset shows that an answer is incomplete.
    async fn ask(router: Router) -> TcpStream {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async {
            let access = AccessControl::new(&Settings::default()).unwrap();
            let (access, stop) = (watch::channel(Arc::new(access)), watch::channel(false));
            serve(
                listener,
                router,
                Limits::default,
                access.0.subscribe(),
                stop.0.subscribe(),
            )
            .await;
        });
        let mut client = TcpStream::connect(address).await.unwrap();
        client.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
        client
    }

    async fn assert_reset(mut client: TcpStream) {
        let error = client.read_to_end(&mut Vec::new()).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
    }

    #[tokio::test]
    async fn a_body_that_fails_resets_its_connection() {
        let answer = || async {
            let chunks = stream::iter([Ok(vec![0; 100_000]), Err(io::Error::other("cut off"))]);
            Body::from_stream(chunks.chain(stream::pending()))
        };
        assert_reset(ask(Router::new().route("/", get(answer))).await).await;
    }

    #[tokio::test]
    async fn a_handler_can_disconnect_a_client_that_reads_nothing() {
        let (sender, mut handles) = mpsc::unbounded_channel();
        let answer = move |Extension(disconnect): Extension<Disconnect>| {
            // This channel closes when the body is dropped.
            let (in_body, body_exists) = mpsc::unbounded_channel::<()>();
            sender.send((disconnect, body_exists)).unwrap();
            let chunks = stream::repeat_with(move || {
                let _held = &in_body;
                io::Result::Ok(vec![0; 100_000])
            });
            async { Body::from_stream(chunks) }
        };
        let mut client = ask(Router::new().route("/", get(answer))).await;
        client.read_u8().await.unwrap();
        let (disconnect, mut body_exists) = handles.recv().await.unwrap();
        tokio::time::pause();
        let started = Instant::now();
        disconnect.now();
        body_exists.recv().await;
        // The paused clock would have jumped to the limit on sending, had the server waited for it.
        assert_eq!(Instant::now(), started);
        assert_reset(client).await;
    }
}
