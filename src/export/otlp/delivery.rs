//! Sends the requests of one push, and retries each until the deadline.

use std::pin::Pin;
use std::time::Duration;

use axum::body::Bytes;
use tokio::time::Instant;

use super::reply::Outcome;
use super::settings::Options;
use super::transport::Transport;
use crate::model::names;
use crate::targets::PushRecord;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// Caps the delay that a receiver asks for, so that one bad reply cannot stop pushes for good.
const LONGEST_DELAY: Duration = Duration::from_secs(15 * 60);

/// The methods of [`Transport`] that a push needs. Tests put a receiver in its place.
pub trait Client {
    fn encode_body(&self, message: Vec<u8>) -> Bytes;
    async fn send(&mut self, body: Bytes) -> Outcome;
}

impl Client for Transport {
    fn encode_body(&self, message: Vec<u8>) -> Bytes {
        Transport::encode_body(self, message)
    }

    async fn send(&mut self, body: Bytes) -> Outcome {
        Transport::send(self, body).await
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Delivered {
    Accepted,
    /// The receiver will never take this request, but may take the next.
    Refused,
    /// The push has no time left for this request or any other.
    OutOfTime,
}

pub struct Delivery<'a, C> {
    pub client: &'a mut C,
    pub options: &'a Options,
    /// No request is retried after this time.
    pub last_retry: Instant,
    /// When this is ready, even a request that is under way is given up.
    pub cut_off: Pin<&'a mut dyn Future<Output = ()>>,
    /// The receiver has asked for no requests before this time.
    pub not_before: &'a mut Option<Instant>,
    pub record: &'a mut PushRecord,
}

impl<C: Client> Delivery<'_, C> {
    /// Sends one request, with retries. It must not be called again once it is out of time.
    pub async fn deliver(&mut self, message: Vec<u8>, points: u64) -> Delivered {
        let body = self.client.encode_body(message);
        let (mut backoff, mut retry_at) = (FIRST_BACKOFF, None);
        loop {
            let attempt = async {
                if let Some(time) = retry_at {
                    tokio::time::sleep_until(time).await;
                    self.record.retries += 1;
                }
                self.client.send(body.clone()).await
            };
            // The cut-off comes first, so that no request is begun whose answer would be ignored.
            let outcome = tokio::select! {
                biased;
                () = &mut self.cut_off => {
                    self.fail("the push ran out of time");
                    return Delivered::OutOfTime;
                }
                outcome = attempt => outcome,
            };
            let (reason, delay) = match outcome {
                Outcome::Accepted { rejected, warning } => {
                    self.record.points += points;
                    self.record.rejected_points += rejected.min(points);
                    if let Some(warning) = warning.filter(|_| !self.record.has_failed) {
                        self.record_error(&warning);
                    }
                    return Delivered::Accepted;
                }
                Outcome::Refused(reason) => {
                    self.fail(&reason);
                    return Delivered::Refused;
                }
                Outcome::Retry(reason, delay) => (reason, delay),
            };
            *self.not_before = delay.map(|delay| Instant::now() + delay.min(LONGEST_DELAY));
            let jittered = Instant::now() + backoff.mul_f64(0.75 + fastrand::f64() / 2.0);
            let next = self
                .not_before
                .map_or(jittered, |asked| asked.max(jittered));
            if next > self.last_retry {
                self.fail(&reason);
                return Delivered::OutOfTime;
            }
            tracing::debug!(reason = self.scrub(&reason), "a request will be sent again");
            (retry_at, backoff) = (Some(next), LONGEST_BACKOFF.min(backoff * 2));
        }
    }

    fn fail(&mut self, reason: &str) {
        self.record.has_failed = true;
        self.record_error(reason);
    }

    fn record_error(&mut self, text: &str) {
        self.record.error = Some(self.scrub(text));
    }

    /// Masks header values and the parts of the endpoint's path and query in `text`, since a
    /// receiver may quote the token that it refuses.
    fn scrub(&self, text: &str) -> String {
        const SHORTEST_SECRET: usize = 4;
        let options = self.options;
        let values = options
            .headers
            .values()
            .map(|it| String::from_utf8_lossy(it.as_bytes()));
        let path = options
            .endpoint
            .uri()
            .path_and_query()
            .map_or("", |it| it.as_str());
        let mut text = text.to_owned();
        for value in values.chain([path.into()]) {
            let parts = value.split([' ', '&', '=', ',', '/', '?']);
            for secret in parts.filter(|&it| it.len() >= SHORTEST_SECRET && it != "metrics") {
                text = text.replace(secret, "***");
            }
        }
        names::printable(names::shorten(&text))
    }
}
