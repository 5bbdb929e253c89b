//! Answers `/metrics` and `/metrics?target=ID`.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

use super::app::{App, Failure, ScrapeBody, parameter};
use super::gzip::Gzip;
use super::negotiate;
use crate::export::prometheus::{self, Format, SamplesByFamily, TextEncoder};
use crate::model::Snapshot;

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
    let scope = id.clone().filter(|id| id != OWN_ID);
    let scrape = app.read(scope, timeout, move |app, deadline| {
        ticket.answer(|| {
            let snapshot = take_snapshot(app, id.as_deref(), deadline);
            snapshot
                .map(|it| prepare_body(app, it, format, gzip))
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

fn take_snapshot(app: &App, id: Option<&str>, deadline: Instant) -> Option<Snapshot> {
    if let Some(id) = id.filter(|&id| id != OWN_ID) {
        return app.collector.snapshot_of(id, Some(deadline));
    }
    let started = Instant::now();
    let mut snapshot = app.collector.snapshot(Some(deadline));
    app.self_metrics.add_to(&mut snapshot, started.elapsed());
    snapshot.targets.retain(|_| id.is_none());
    Some(snapshot)
}

fn prepare_body(
    app: &App,
    snapshot: Snapshot,
    format: Format,
    gzip: bool,
) -> io::Result<ScrapeBody> {
    let mut body = Vec::new();
    match (gzip, format) {
        (true, _) => {
            let encode = |output: &mut dyn io::Write| prometheus::encode(snapshot, format, output);
            // A scrape of one target must not wait while another's large body is compressed.
            body = match app.gzip.try_lock() {
                Some(mut shared) => shared.compress(encode)?,
                None => Gzip::default().compress(encode)?,
            }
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
            Self::Text(samples) => TextEncoder::new(samples, format == Format::OpenMetrics),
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
