//! Streams answers, and keeps the memory that slow clients make them hold within a share of
//! `limits.memory`. Past that share, the client that has gone longest without reading is cut off.

use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use axum::body::Body;
use parking_lot::Mutex;

use super::connection::Disconnect;
use crate::export::prometheus::Chunks;

/// A client that has taken nothing for this long is cut off as soon as a new answer needs room.
const STALLED_AFTER: Duration = Duration::from_millis(250);
/// The longest that a new answer waits for clients that are still reading.
const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// The chunks that the encoder and the connection hold for one answer.
const BUFFER_BYTES: usize = 192 << 10;

#[derive(Default)]
pub struct Answers(Mutex<Vec<Weak<Mutex<Answer>>>>);

struct Answer {
    /// This is `None` once the client has been cut off.
    chunks: Option<Chunks>,
    bytes: usize,
    last_read: Instant,
    client: Disconnect,
}

impl Answers {
    /// Waits until the answers under way hold at most `limit`. Call it before making another.
    pub async fn make_room(&self, limit: usize) {
        let started = Instant::now();
        while !self.cut_off_slowest(limit, STALLED_AFTER) && started.elapsed() < LONGEST_WAIT {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        self.cut_off_slowest(limit, Duration::ZERO);
    }

    /// `bytes` is the memory that `chunks` keeps in use.
    pub fn body(
        &self,
        mut chunks: Chunks,
        bytes: impl FnOnce() -> usize,
        limit: usize,
        client: Disconnect,
    ) -> Body {
        let first = chunks.next().unwrap_or_default();
        let Some(second) = chunks.next() else {
            return first.into();
        };
        // Several requests can have found room at the same time.
        self.cut_off_slowest(limit, Duration::ZERO);
        let answer = Arc::new(Mutex::new(Answer {
            chunks: Some(Box::new([first, second].into_iter().chain(chunks))),
            bytes: bytes() + BUFFER_BYTES,
            last_read: Instant::now(),
            client,
        }));
        self.0.lock().push(Arc::downgrade(&answer));
        Body::from_stream(futures_util::stream::iter(std::iter::from_fn(move || {
            let mut answer = answer.lock();
            answer.last_read = Instant::now();
            match &mut answer.chunks {
                Some(chunks) => chunks.next().map(Ok),
                None => Some(Err(io::Error::other(
                    "the client was too slow, and its memory was needed",
                ))),
            }
        })))
    }

    /// Cuts off clients that have read nothing for `idle`, until the answers hold at most `limit`.
    /// Returns whether they do.
    fn cut_off_slowest(&self, limit: usize, idle: Duration) -> bool {
        let mut all = self.0.lock();
        all.retain(|it| it.upgrade().is_some_and(|it| it.lock().chunks.is_some()));
        let mut answers = Vec::from_iter(all.iter().filter_map(Weak::upgrade));
        let mut total: usize = answers.iter().map(|it| it.lock().bytes).sum();
        answers.sort_by_cached_key(|it| it.lock().last_read);
        for answer in answers {
            let mut answer = answer.lock();
            if total > limit && answer.last_read.elapsed() >= idle {
                answer.chunks = None;
                answer.client.now();
                total -= answer.bytes;
            }
        }
        total <= limit
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    #[tokio::test]
    async fn the_client_that_has_read_least_lately_gives_way_and_its_answer_is_freed() {
        const SIZE: usize = 10 << 20;
        let (answers, snapshot) = (Answers::default(), Arc::new(()));
        let answer = || {
            let snapshot = Arc::clone(&snapshot);
            let chunks = (0..9).map(move |_| vec![0; Arc::strong_count(&snapshot)]);
            answers.body(Box::new(chunks), || SIZE, 2 * SIZE, Disconnect::default())
        };
        let (mut reading, stalled) = (answer(), answer());
        reading.frame().await.unwrap().unwrap();
        let newest = answer();
        assert_eq!(Arc::strong_count(&snapshot), 3);
        assert!(stalled.collect().await.is_err());
        assert!(reading.collect().await.is_ok() && newest.collect().await.is_ok());
    }
}
