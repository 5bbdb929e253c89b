//! The table of routes, and the handlers of all but `/metrics`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use tokio::sync::watch;

use super::app::{App, Failure, parameter};
use super::connection::Disconnect;
use super::page::{self, ListOptions};
use super::scrape;
use crate::export::report::Report;
use crate::export::service_discovery;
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
        .route("/", get(list_page))
        .route("/target", get(target_page))
        .route(
            "/live.js",
            get(([(header::CONTENT_TYPE, "text/javascript")], page::SCRIPT)),
        )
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

/// Answers with what `describe` gives. It may read all the targets, until the time that it gets.
async fn show_json<T: serde::Serialize>(
    app: Arc<App>,
    client: Disconnect,
    describe: impl FnOnce(&App, Instant) -> T + Send + 'static,
) -> Result<Response, Failure> {
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    let work = |app: &App, deadline| Ok(serde_json::to_vec(&describe(app, deadline))?);
    let json = Arc::clone(&app).read(None, TIMEOUT, work).await?;
    Ok((headers, app.whole_body(json, client)).into_response())
}

fn show_page(app: &App, client: Disconnect, status: StatusCode, html: String) -> Response {
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; \
             base-uri 'none'; frame-ancestors 'none'",
        ),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (status, headers, app.whole_body(html.into(), client)).into_response()
}

fn report(app: &App, deadline: Instant) -> Report {
    Report::new(app.collector.assess(Some(deadline)), &app.self_metrics)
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

async fn list_page(
    State(app): State<Arc<App>>,
    Extension(client): Extension<Disconnect>,
    uri: Uri,
) -> Result<Response, Failure> {
    let [filter, sort, number] =
        ["q", "sort", "page"].map(|it| parameter(&uri, it).unwrap_or_default());
    let html = Arc::clone(&app).read(None, TIMEOUT, move |app, deadline| {
        let options = ListOptions {
            filter: &filter,
            sort: &sort,
            page: number.parse().unwrap_or(1),
        };
        Ok(page::render_list(&report(app, deadline), options))
    });
    Ok(show_page(&app, client, StatusCode::OK, html.await?))
}

async fn target_page(
    State(app): State<Arc<App>>,
    Extension(client): Extension<Disconnect>,
    uri: Uri,
) -> Result<Response, Failure> {
    let id = parameter(&uri, "id").unwrap_or_default();
    let rendered = Arc::clone(&app).read(Some(id.clone()), TIMEOUT, move |app, deadline| {
        let (assessment, plots) = app.collector.assess_one(&id, Some(deadline));
        Ok(page::render_target(
            &Report::new(assessment, &app.self_metrics),
            &id,
            &plots,
        ))
    });
    let (is_known, html) = rendered.await?;
    let status = if is_known {
        StatusCode::OK
    } else {
        StatusCode::NOT_FOUND
    };
    Ok(show_page(&app, client, status, html))
}

async fn targets(
    State(app): State<Arc<App>>,
    Extension(client): Extension<Disconnect>,
) -> Result<Response, Failure> {
    show_json(app, client, report).await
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
    show_json(app, client, move |app, deadline| {
        let snapshot = app.collector.snapshot(Some(deadline));
        service_discovery::groups(&snapshot, &address, connection_info.is_tls)
    })
    .await
}
