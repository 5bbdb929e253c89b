//! Answers `/metrics` and `/metrics?target=ID`.

use std::sync::Arc;
use std::time::Instant;

use axum::Extension;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

use super::app::{App, Failure, parameter};
use super::connection::Disconnect;
use super::{gzip, negotiate};
use crate::export::prometheus::{self, SamplesByFamily};
use crate::model::{Snapshot, TargetSnapshot};

/// Stands for the daemon's own series and the services'. No target's ID starts with the mark of a slot.
const OWN_ID: &str = "~exporter";

pub async fn metrics(
    State(app): State<Arc<App>>,
    Extension(client): Extension<Disconnect>,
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
    let is_utf8 = app.collector.offers_utf8_names() && negotiate::accepts_utf8_names(&request);
    let ticket = app.scrapes.join((id.clone(), timeout, is_utf8));
    let scope = id.clone().filter(|id| id != OWN_ID);
    let scrape = Arc::clone(&app).read(scope, timeout, move |app, deadline| {
        ticket.answer(|| {
            let mut snapshot = take_snapshot(app, id.as_deref(), deadline);
            for snapshot in snapshot.iter_mut().filter(|_| is_utf8) {
                snapshot
                    .targets
                    .iter_mut()
                    .for_each(TargetSnapshot::use_utf8_names);
            }
            let max_bytes = app.collector.limits().memory_for_index();
            let samples = snapshot.map(|it| match id {
                None => SamplesByFamily::with_cache(it, &app.index_cache, max_bytes),
                Some(_) => SamplesByFamily::new(it),
            });
            Ok(samples.map(Arc::new))
        })
    });
    let samples = scrape.await.inspect_err(|(_, message)| {
        self_metrics.count_scrape_failure();
        tracing::warn!("a scrape failed: {}", message.trim_end());
    });
    let samples = samples?.ok_or((
        StatusCode::NOT_FOUND,
        "No target has this ID. /sd lists them.\n".into(),
    ))?;
    let utf8_type = is_utf8.then(|| format.content_type_with_utf8_names());
    let headers = [
        (
            header::CONTENT_TYPE,
            utf8_type.as_deref().unwrap_or(format.content_type()),
        ),
        (header::VARY, "Accept, Accept-Encoding"),
    ];
    let encoding = gzip.then_some([(header::CONTENT_ENCODING, "gzip")]);
    let mut chunks = prometheus::chunks(Arc::clone(&samples), format);
    if gzip {
        chunks = gzip::compress(chunks);
    }
    let bytes = || samples.heap_bytes() + usize::from(gzip) * gzip::COMPRESSOR_BYTES;
    Ok((headers, encoding, app.body(chunks, bytes, client)).into_response())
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
