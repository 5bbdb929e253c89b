//! `/metrics`, and `/metrics?target=ID`.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

use super::negotiate;
use super::routes::{App, Failure, parameter};
use crate::export::prometheus::{self, Format, SamplesByFamily, TextEncoder};
use crate::model::Snapshot;

/// The target's ID if there is one, the format, whether to compress, and the timeout.
pub type ScrapeRequest = (Option<String>, Format, bool, Duration);

#[derive(Clone)]
pub enum ScrapeBody {
    Whole(Bytes),
    /// Plain text is five times the size of its page, so it is written as the client takes it.
    Text(Arc<SamplesByFamily>),
}

/// Stands for the daemon's own series. No target's ID starts with the mark of a slot.
const OWN_ID: &str = "~exporter";

pub async fn metrics(
    State(app): State<Arc<App>>,
    uri: Uri,
    request: HeaderMap,
) -> Result<Response, Failure> {
    let self_metrics = Arc::clone(&app.self_metrics);
    self_metrics.count_scrape();
    let (format, gzip) = (
        negotiate::format(&request),
        negotiate::accepts_gzip(&request),
    );
    let id = parameter(&uri, "target");
    let timeout = negotiate::timeout(&request);
    let ticket = app.answers.join((id.clone(), format, gzip, timeout));
    let scrape = app.read(timeout, move |app, deadline| {
        ticket.answer(|| {
            let snapshot = take(app, id.as_deref(), deadline);
            snapshot
                .map(|it| prepare(app, it, format, gzip))
                .transpose()
        })
    });
    let body = scrape.await.inspect_err(|(_, message)| {
        self_metrics.count_scrape_failure();
        tracing::warn!("a scrape failed: {}", message.trim_end());
    });
    let body = body?.ok_or((
        StatusCode::NOT_FOUND,
        "No target has this ID. /sd lists them.\n".into(),
    ))?;
    let headers = [
        (header::CONTENT_TYPE, format.content_type()),
        (header::VARY, "Accept, Accept-Encoding"),
    ];
    let encoding = gzip.then_some([(header::CONTENT_ENCODING, "gzip")]);
    Ok((headers, encoding, body.into_body(format)).into_response())
}

fn take(app: &App, id: Option<&str>, deadline: Instant) -> Option<Snapshot> {
    if let Some(id) = id.filter(|&id| id != OWN_ID) {
        return app.collector.snapshot_of(id);
    }
    let started = Instant::now();
    let mut snapshot = app.collector.snapshot(Some(deadline));
    app.self_metrics.add_to(&mut snapshot, started.elapsed());
    snapshot.targets.retain(|_| id.is_none());
    Some(snapshot)
}

fn prepare(app: &App, snapshot: Snapshot, format: Format, gzip: bool) -> io::Result<ScrapeBody> {
    let mut body = Vec::new();
    match (gzip, format) {
        (true, _) => {
            body = app
                .gzip
                .lock()
                .compress(|output| prometheus::encode(snapshot, format, output))?
        }
        (false, Format::Protobuf) => prometheus::encode(snapshot, format, &mut body)?,
        (false, _) => return Ok(ScrapeBody::Text(Arc::new(SamplesByFamily::new(snapshot)))),
    }
    Ok(ScrapeBody::Whole(body.into()))
}

impl ScrapeBody {
    fn into_body(self, format: Format) -> Body {
        let mut encoder = match self {
            Self::Whole(bytes) => return bytes.into(),
            Self::Text(page) => TextEncoder::new(page, format == Format::OpenMetrics),
        };
        let first = encoder.next().unwrap_or_default();
        if encoder.is_done() {
            return first.into();
        }
        let encoder = std::iter::once(first)
            .chain(encoder)
            .map(Ok::<_, Infallible>);
        Body::from_stream(futures_util::stream::iter(encoder))
    }
}
