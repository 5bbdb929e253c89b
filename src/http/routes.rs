//! The routes, and the small ones among them.

use std::io;
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use super::coalescing::Coalescer;
use super::gzip::Gzip;
use super::{scrape, status_page};
use crate::export::{report, service_discovery};
use crate::model::Snapshot;
use crate::targets::{Collector, SelfMetrics};

/// These need no password.
pub const OPEN_ROUTES: [&str; 2] = ["/-/healthy", "/-/ready"];

/// For the routes whose clients state no timeout.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Reading stops after this share of a timeout, which leaves time to encode.
const READING_SHARE: f64 = 0.7;
/// After this share the client gets an error, which tells it more than silence does.
const ANSWER_SHARE: f64 = 0.9;

/// How a request reached us.
#[derive(Clone, Copy)]
pub struct ConnectionInfo {
    pub local: SocketAddr,
    pub is_tls: bool,
}

pub struct App {
    pub collector: Arc<Collector>,
    pub self_metrics: Arc<SelfMetrics>,
    pub gzip: Mutex<Gzip>,
    pub answers: Coalescer<scrape::ScrapeRequest, Option<scrape::ScrapeBody>>,
    /// True once the first pass of discovery is done.
    ready: watch::Receiver<bool>,
    /// One reading at a time, so that none queues a thread behind one that is stuck.
    turn: Arc<Semaphore>,
}

pub type Failure = (StatusCode, String);

pub fn router(
    collector: Arc<Collector>,
    self_metrics: Arc<SelfMetrics>,
    ready: watch::Receiver<bool>,
) -> Router {
    let app = App {
        collector,
        self_metrics,
        gzip: Mutex::default(),
        answers: Coalescer::default(),
        ready,
        turn: Arc::new(Semaphore::new(1)),
    };
    Router::new()
        .route("/", get(status_page))
        .route("/api/targets", get(targets))
        .route("/sd", get(discovery))
        .route("/metrics", get(scrape::metrics))
        .route(OPEN_ROUTES[0], get("Healthy.\n"))
        .route(OPEN_ROUTES[1], get(readiness))
        .fallback((
            StatusCode::NOT_FOUND,
            "Not found. The metrics are at /metrics.\n",
        ))
        .with_state(Arc::new(app))
}

impl App {
    /// Runs `work` off the server's thread, unless it is quick. It gets the time at which to stop reading targets.
    pub async fn read<T: Send + 'static>(
        self: Arc<Self>,
        timeout: Duration,
        work: impl FnOnce(&Self, Instant) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let deadline = Instant::now() + timeout.mul_f64(READING_SHARE);
        let attempt = async {
            // An answer before the first pass would tell Prometheus that every target has gone.
            self.ready
                .clone()
                .wait_for(|&ready| ready)
                .await
                .map_err(io::Error::other)?;
            let turn = Arc::clone(&self.turn)
                .acquire_owned()
                .await
                .map_err(io::Error::other)?;
            if Instant::now() >= deadline {
                return Err(io::Error::other("other requests used up its time"));
            }
            // Handing over to a thread would cost a sidecar a quarter of its scrape.
            if self.collector.is_quick() {
                let work = AssertUnwindSafe(|| work(&self, deadline));
                return catch_unwind(work)
                    .unwrap_or_else(|_| Err(io::Error::other("it met a bug")));
            }
            let work = tokio::task::spawn_blocking(move || {
                let _turn = turn;
                work(&self, deadline)
            });
            work.await?
        };
        match tokio::time::timeout(timeout.mul_f64(ANSWER_SHARE), attempt).await {
            Ok(Ok(outcome)) => Ok(outcome),
            Ok(Err(error)) => Err((
                StatusCode::INTERNAL_SERVER_ERROR,
                format!("the request failed: {error}\n"),
            )),
            Err(_) => Err((
                StatusCode::SERVICE_UNAVAILABLE,
                format!("the request did not finish within its timeout of {timeout:?}; raise it\n"),
            )),
        }
    }

    async fn show<T: Send + 'static>(
        self: Arc<Self>,
        show: impl FnOnce(&Self, Snapshot) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        self.read(TIMEOUT, |app, deadline| {
            Ok(show(app, app.collector.snapshot(Some(deadline))))
        })
        .await
    }
}

/// The first value of a parameter in the query.
pub fn parameter(uri: &Uri, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(uri.query()?.as_bytes());
    Some(pairs.find(|(other, _)| other == name)?.1.into())
}

async fn readiness(State(app): State<Arc<App>>) -> (StatusCode, &'static str) {
    match *app.ready.borrow() {
        true => (StatusCode::OK, "Ready.\n"),
        false => (
            StatusCode::SERVICE_UNAVAILABLE,
            "The first pass of discovery is not done.\n",
        ),
    }
}

async fn status_page(State(app): State<Arc<App>>, uri: Uri) -> Result<Response, Failure> {
    let filter = parameter(&uri, "q").unwrap_or_default();
    let html = app.show(move |app, snapshot| {
        status_page::render(&report::Report::new(&snapshot, &app.self_metrics), &filter)
    });
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
        ),
        (header::CACHE_CONTROL, "no-store"),
    ];
    Ok((headers, html.await?).into_response())
}

async fn targets(State(app): State<Arc<App>>) -> Result<Response, Failure> {
    app.show(|app, snapshot| json(&report::Report::new(&snapshot, &app.self_metrics)))
        .await
}

async fn discovery(
    State(app): State<Arc<App>>,
    Extension(connection_info): Extension<ConnectionInfo>,
    request: HeaderMap,
) -> Result<Response, Failure> {
    // Whatever address the asker used is one that it can reach, through any NAT.
    let asked = request
        .get(header::HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let local = SocketAddr::new(
        connection_info.local.ip().to_canonical(),
        connection_info.local.port(),
    );
    let address = asked
        .filter(|it| !it.as_str().contains('@'))
        .map_or(local.to_string(), |it| it.to_string());
    app.show(move |_, snapshot| {
        json(&service_discovery::groups(
            &snapshot,
            &address,
            connection_info.is_tls,
        ))
    })
    .await
}

fn json(value: &impl serde::Serialize) -> Response {
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    match serde_json::to_vec(value) {
        Ok(body) => (headers, body).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
