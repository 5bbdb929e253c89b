//! What the routes share, and how a request gets from the server's thread to the targets.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::{StatusCode, Uri};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::answers::Answers;
use super::coalescing::Coalescer;
use super::connection::Disconnect;
use crate::export::prometheus::{Chunks, IndexCache, SamplesByFamily};
use crate::os::panics;
use crate::targets::{Collector, SelfMetrics};

/// Reading stops after this share of a timeout, which leaves time to encode.
const READING_SHARE: f64 = 0.7;
/// After this share the client gets an error, which tells it more than silence does.
const ANSWER_SHARE: f64 = 0.9;

/// The target's ID if there is one, the timeout, and whether it gets UTF-8 names.
pub type ScrapeRequest = (Option<String>, Duration, bool);

pub type Failure = (StatusCode, String);

type Turn = tokio::sync::Mutex<()>;

pub struct App {
    pub collector: Arc<Collector>,
    pub self_metrics: Arc<SelfMetrics>,
    pub scrapes: Coalescer<ScrapeRequest, Option<Arc<SamplesByFamily>>>,
    /// For scrapes of all targets.
    pub index_cache: IndexCache,
    answers: Answers,
    /// It turns true once the first pass of discovery is done.
    pub ready: watch::Receiver<bool>,
    /// Requests for one target take turns, and so do those for all targets. So a slow target holds
    /// only one thread, and delays no request for another.
    turns: Mutex<HashMap<Option<String>, Weak<Turn>>>,
}

impl App {
    pub fn new(
        collector: Arc<Collector>,
        self_metrics: Arc<SelfMetrics>,
        ready: watch::Receiver<bool>,
    ) -> Self {
        Self {
            collector,
            self_metrics,
            scrapes: Coalescer::default(),
            index_cache: IndexCache::default(),
            answers: Answers::default(),
            ready,
            turns: Mutex::default(),
        }
    }

    /// Runs `work`, which reads the target `id` or else all targets. It runs off the server's thread
    /// unless it is quick, and gets the time at which to stop reading.
    pub async fn read<T: Send + 'static>(
        self: Arc<Self>,
        id: Option<String>,
        timeout: Duration,
        work: impl FnOnce(&Self, Instant) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let deadline = Instant::now() + timeout.mul_f64(READING_SHARE);
        let attempt = async {
            // An answer before the first pass would tell Prometheus that every target has gone.
            let mut ready = self.ready.clone();
            ready
                .wait_for(|&ready| ready)
                .await
                .map_err(io::Error::other)?;
            let turn = self.turn(&id).lock_owned().await;
            self.answers
                .make_room(self.collector.limits().memory_for_answers())
                .await;
            if Instant::now() >= deadline {
                return Err(io::Error::other("other requests used up its time"));
            }
            let is_quick = self.collector.is_quick(id.as_deref());
            let work = move || {
                let _turn = turn;
                let outcome = panics::catch(|| work(&self, deadline));
                outcome.unwrap_or_else(|panic| Err(io::Error::other(panic.to_string())))
            };
            // Handing over to a thread would cost a sidecar a quarter of its scrape.
            match is_quick {
                true => work(),
                false => tokio::task::spawn_blocking(work).await?,
            }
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

    /// `bytes` is the memory that `chunks` keeps in use until the client has read them.
    pub fn body(&self, chunks: Chunks, bytes: impl FnOnce() -> usize, client: Disconnect) -> Body {
        let limit = self.collector.limits().memory_for_answers();
        self.answers.body(chunks, bytes, limit, client)
    }

    /// For a body that is made whole, such as the status page.
    pub fn whole_body(&self, whole: Vec<u8>, client: Disconnect) -> Body {
        const CHUNK: usize = 64 << 10;
        let length = whole.len();
        let chunks = (0..length)
            .step_by(CHUNK)
            .map(move |at| whole[at..length.min(at + CHUNK)].into());
        self.body(Box::new(chunks), || length, client)
    }

    fn turn(&self, id: &Option<String>) -> Arc<Turn> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        turns.get(id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turn = Arc::default();
            turns.insert(id.clone(), Arc::downgrade(&turn));
            turn
        })
    }
}

/// The first value of a parameter in the query.
pub fn parameter(uri: &Uri, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(uri.query()?.as_bytes());
    Some(pairs.find(|(other, _)| other == name)?.1.into())
}
