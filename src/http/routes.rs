//! The table of routes, and the handlers of all but `/metrics`.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use tokio::sync::watch;

use super::app::{App, Failure, parameter};
use super::connection::Disconnect;
use super::{scrape, status_page};
use crate::export::{report, service_discovery};
use crate::model::Snapshot;
use crate::targets::{Collector, SelfMetrics};

/// These need no password.
pub const OPEN_ROUTES: [&str; 2] = ["/-/healthy", "/-/ready"];

/// The timeout of the routes whose clients state none.
const TIMEOUT: Duration = Duration::from_secs(10);

/// How a request reached us.
#[derive(Clone, Copy)]
pub struct ConnectionInfo {
    pub local: SocketAddr,
    pub is_tls: bool,
}

pub fn router(
    collector: Arc<Collector>,
    self_metrics: Arc<SelfMetrics>,
    ready: watch::Receiver<bool>,
) -> Router {
    let app = App::new(collector, self_metrics, ready);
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

/// Reads all the targets, and answers with what `render` makes of the snapshot.
async fn show(
    app: Arc<App>,
    client: Disconnect,
    render: impl FnOnce(&App, Snapshot) -> io::Result<Vec<u8>> + Send + 'static,
) -> Result<Body, Failure> {
    let work = |app: &App, deadline| render(app, app.collector.snapshot(Some(deadline)));
    let whole = Arc::clone(&app).read(None, TIMEOUT, work).await?;
    Ok(app.whole_body(whole, client))
}

async fn show_json<T: serde::Serialize>(
    app: Arc<App>,
    client: Disconnect,
    describe: impl FnOnce(&App, Snapshot) -> T + Send + 'static,
) -> Result<Response, Failure> {
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    let body = show(app, client, |app, snapshot| {
        Ok(serde_json::to_vec(&describe(app, snapshot))?)
    });
    Ok((headers, body.await?).into_response())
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

async fn status_page(
    State(app): State<Arc<App>>,
    Extension(client): Extension<Disconnect>,
    uri: Uri,
) -> Result<Response, Failure> {
    let filter = parameter(&uri, "q").unwrap_or_default();
    let html = show(app, client, move |app, snapshot| {
        let report = report::Report::new(&snapshot, &app.self_metrics);
        Ok(status_page::render(&report, &filter).into())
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

async fn targets(
    State(app): State<Arc<App>>,
    Extension(client): Extension<Disconnect>,
) -> Result<Response, Failure> {
    show_json(app, client, |app, snapshot| {
        report::Report::new(&snapshot, &app.self_metrics)
    })
    .await
}

async fn discovery(
    State(app): State<Arc<App>>,
    Extension(client): Extension<Disconnect>,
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
    show_json(app, client, move |_, snapshot| {
        service_discovery::groups(&snapshot, &address, connection_info.is_tls)
    })
    .await
}
