//! Sends one push: splits the metrics into requests, and retries each until the deadline. It runs
//! on the OTLP thread.

use std::collections::HashMap;
use std::time::Duration;

use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::metrics::v1::{ResourceMetrics, ScopeMetrics};
use opentelemetry_proto::tonic::resource::v1::Resource;
use tokio::time::Instant;

use super::metrics::Built;
use super::reply::Outcome;
use super::streams::Streams;
use super::transport::Transport;
use crate::model::names;
use crate::targets::PushRecord;

/// The size at which a request is sent. Receivers commonly refuse more than 4 MiB.
const MAX_REQUEST: usize = 1 << 20;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// Caps the delay that a receiver asks for, so that one bad reply cannot stop pushes for good.
const LONGEST_DELAY: Duration = Duration::from_secs(15 * 60);

/// The state that is kept from one push to the next.
#[derive(Default)]
pub struct PushState {
    /// The state of each resource, by its target's fingerprint.
    pub resources: HashMap<String, ResourceState>,
    /// The receiver has asked for no requests before this time.
    pub not_before: Option<Instant>,
    /// The number of the current push, counted from 1.
    pub push_number: u64,
}

#[derive(Default)]
pub struct ResourceState {
    pub streams: Streams,
    /// The number of the last push in which the receiver accepted or refused this resource.
    pub last_push: u64,
    /// The start time of the configuration under which the resource was last read. A total that
    /// appears while this is unchanged is really new, and not just renamed.
    pub configured: f64,
}

pub struct Push<'a> {
    pub transport: &'a mut Transport,
    pub push_state: &'a mut PushState,
    /// No request is retried after this time.
    pub last_retry: Instant,
    /// When the present configuration took effect, in Unix time.
    pub configured: f64,
    pub record: &'a mut PushRecord,
    pub batch: Batch,
    /// Set when a request runs out of retries. The remaining resources wait for the next push.
    pub is_abandoned: bool,
}

/// An `ExportMetricsServiceRequest` that is being filled.
#[derive(Default)]
pub struct Batch {
    message: Vec<u8>,
    points: u64,
    /// The totals of each resource whose last metrics are in this request, by fingerprint.
    streams: Vec<(String, Streams)>,
}

impl Push<'_> {
    pub async fn add(&mut self, fingerprint: &str, resource: Resource, built: Built) {
        let resource_state = self
            .push_state
            .resources
            .entry(fingerprint.into())
            .or_default();
        resource_state.streams.extend(built.baselines);
        resource_state.configured = self.configured;
        let mut metrics = built.metrics.into_iter().zip(built.points).peekable();
        while metrics.peek().is_some() && !self.is_abandoned {
            let (mut part, mut length, mut points) = (Vec::new(), 0, 0);
            while let Some((metric, count)) = metrics.next_if(|_| length < MAX_REQUEST) {
                (length, points) = (
                    length + prost::Message::encoded_len(&metric),
                    points + count,
                );
                part.push(metric);
            }
            if self.batch.message.len() + length > MAX_REQUEST {
                self.flush().await;
            }
            let scope = InstrumentationScope {
                name: env!("CARGO_PKG_NAME").into(),
                version: env!("CARGO_PKG_VERSION").into(),
                ..InstrumentationScope::default()
            };
            let part = ResourceMetrics {
                resource: Some(resource.clone()),
                scope_metrics: vec![ScopeMetrics {
                    scope: Some(scope),
                    metrics: part,
                    schema_url: String::new(),
                }],
                schema_url: String::new(),
            };
            // The request's one field is repeated, so each resource can be encoded and dropped.
            prost::encoding::message::encode(1, &part, &mut self.batch.message);
            self.batch.points += points;
        }
        self.batch.streams.push((fingerprint.into(), built.streams));
    }

    pub async fn flush(&mut self) {
        let Batch {
            message,
            points,
            streams,
        } = std::mem::take(&mut self.batch);
        let is_accepted =
            !self.is_abandoned && (message.is_empty() || self.deliver(message, points).await);
        if self.is_abandoned {
            return;
        }
        for (fingerprint, streams) in streams {
            let resource_state = self.push_state.resources.entry(fingerprint).or_default();
            resource_state.last_push = self.push_state.push_number;
            if is_accepted {
                resource_state.streams.extend(streams);
            }
        }
    }

    /// Sends one request, with retries. Returns true if the receiver accepted it.
    async fn deliver(&mut self, message: Vec<u8>, points: u64) -> bool {
        let body = self.transport.encode_body(message);
        let mut backoff = FIRST_BACKOFF;
        loop {
            let (reason, delay) = match self.transport.send(body.clone()).await {
                Outcome::Accepted { rejected, warning } => {
                    self.record.points += points;
                    self.record.rejected_points += rejected.min(points);
                    if let Some(warning) = warning.filter(|_| !self.record.has_failed) {
                        self.record_error(&warning);
                    }
                    return true;
                }
                Outcome::Refused(reason) => {
                    self.fail(&reason);
                    return false;
                }
                Outcome::Retry(reason, delay) => (reason, delay),
            };
            self.push_state.not_before =
                delay.map(|delay| Instant::now() + delay.min(LONGEST_DELAY));
            let jittered = Instant::now() + backoff.mul_f64(0.75 + fastrand::f64() / 2.0);
            let next = self
                .push_state
                .not_before
                .map_or(jittered, |asked| asked.max(jittered));
            if next > self.last_retry {
                self.fail(&reason);
                self.is_abandoned = true;
                return false;
            }
            tracing::debug!(reason = self.scrub(&reason), "a request will be sent again");
            tokio::time::sleep_until(next).await;
            self.record.retries += 1;
            backoff = LONGEST_BACKOFF.min(backoff * 2);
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
        let options = &self.transport.options;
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
