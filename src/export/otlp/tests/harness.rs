//! A daemon's side of pushes, and a receiver that decodes them with OTLP's generated types.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{Metric, metric::Data, number_data_point};
use prost::Message;
use tokio::time::{Instant, sleep};

use crate::export::otlp::delivery::{Client, Delivery};
use crate::export::otlp::history::History;
use crate::export::otlp::push::{self, Content};
use crate::export::otlp::reply::Outcome;
use crate::export::otlp::request::MAX_REQUEST;
use crate::export::otlp::resource::Resources;
use crate::export::otlp::settings::Options;
use crate::model::{
    Family, Identity, Section, Snapshot, State, TargetInfo, TargetSnapshot, Value, label,
};
use crate::targets::PushRecord;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Accept,
    Refuse,
    Retry,
    Hang,
}

/// A decoded data point. Times are in whole seconds.
#[derive(Clone, Debug, Default)]
pub struct Received {
    pub service: String,
    pub instance: String,
    pub name: String,
    /// The value of the attribute `series`.
    pub series: String,
    pub is_delta: bool,
    pub start: u64,
    pub time: u64,
    /// For a histogram, its count.
    pub value: u64,
    pub sum: Option<f64>,
    pub buckets: Vec<u64>,
}

#[derive(Default)]
pub struct Receiver {
    /// The next answers. After them, it accepts everything.
    pub answers: VecDeque<Answer>,
    /// A request with a point of one of these times is put off instead of refused.
    pub never_refused: Vec<u64>,
    pub accepted: Vec<Received>,
    /// The length of each request, and the number of its points.
    pub requests: Vec<(usize, usize)>,
}

impl Client for Receiver {
    fn encode_body(&self, message: Vec<u8>) -> Bytes {
        message.into()
    }

    async fn send(&mut self, body: Bytes) -> Outcome {
        let request = ExportMetricsServiceRequest::decode(&*body).unwrap();
        // Decoding would drop a field with a wrong number, and merge one that is there twice.
        assert_eq!(request.encoded_len(), body.len());
        let mut points = Vec::new();
        for resource in &request.resource_metrics {
            let attributes = &resource.resource.as_ref().unwrap().attributes;
            let metrics = resource.scope_metrics.iter().flat_map(|it| &it.metrics);
            points.extend(metrics.flat_map(|it| decode(attributes, it)));
        }
        self.requests.push((body.len(), points.len()));
        let may_refuse = points
            .iter()
            .all(|it| !self.never_refused.contains(&it.time));
        match self.answers.pop_front().unwrap_or(Answer::Accept) {
            Answer::Accept => {
                self.accepted.extend(points);
                Outcome::Accepted {
                    rejected: 0,
                    warning: None,
                }
            }
            Answer::Refuse if may_refuse => Outcome::Refused("no".into()),
            Answer::Refuse | Answer::Retry => Outcome::Retry("later".into(), None),
            Answer::Hang => std::future::pending().await,
        }
    }
}

fn text(attributes: &[KeyValue], key: &str) -> String {
    let attribute = attributes.iter().find(|it| it.key == key).unwrap();
    match attribute.value.clone().unwrap().value {
        Some(any_value::Value::StringValue(text)) => text,
        other => panic!("{other:?}"),
    }
}

fn decode(resource: &[KeyValue], metric: &Metric) -> Vec<Received> {
    let point = |attributes: &[KeyValue], temporality, start: u64, time: u64| Received {
        service: text(resource, "service.name"),
        instance: text(resource, "service.instance.id"),
        name: metric.name.clone(),
        series: text(attributes, "series"),
        is_delta: temporality == 1,
        start: start / 1_000_000_000,
        time: time / 1_000_000_000,
        ..Received::default()
    };
    match metric.data.as_ref().unwrap() {
        Data::Sum(data) => Vec::from_iter(data.data_points.iter().map(|it| Received {
            value: match it.value.unwrap() {
                number_data_point::Value::AsInt(value) => value.try_into().unwrap(),
                number_data_point::Value::AsDouble(value) => value as u64,
            },
            ..point(
                &it.attributes,
                data.aggregation_temporality,
                it.start_time_unix_nano,
                it.time_unix_nano,
            )
        })),
        Data::Histogram(data) => Vec::from_iter(data.data_points.iter().map(|it| Received {
            value: it.count,
            sum: it.sum,
            buckets: it.bucket_counts.clone(),
            ..point(
                &it.attributes,
                data.aggregation_temporality,
                it.start_time_unix_nano,
                it.time_unix_nano,
            )
        })),
        other => panic!("{other:?}"),
    }
}

/// Times are Unix times in whole seconds.
pub struct Daemon {
    pub now: u64,
    pub configured: u64,
    pub max_request: usize,
    pub memory_limit: usize,
    pub ended: Vec<TargetSnapshot>,
    pub history: History,
    pub receiver: Receiver,
    options: Options,
    resources: Resources,
    runtime: tokio::runtime::Runtime,
}

impl Daemon {
    /// It starts at the time 1000, with a push of nothing.
    pub fn new(temporality: &str) -> Self {
        let settings = toml::from_str(&format!("temporality = '{temporality}'")).unwrap();
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let mut daemon = Self {
            now: 1000,
            configured: 1000,
            max_request: MAX_REQUEST,
            memory_limit: 1 << 30,
            ended: Vec::new(),
            history: History::default(),
            receiver: Receiver::default(),
            options: Options::resolve(Some(&settings), &|_| None)
                .unwrap()
                .unwrap(),
            resources: Resources::new(),
            runtime: runtime.enable_time().start_paused(true).build().unwrap(),
        };
        daemon.push(Vec::new());
        daemon
    }

    /// Moves the clock, and returns the new time.
    pub fn tick(&mut self) -> u64 {
        self.now += 1;
        self.now
    }

    /// Reads a target that has these series, each with a family, a label and a value.
    pub fn read<'a>(
        &mut self,
        info: &TargetInfo,
        series: impl IntoIterator<Item = (&'a Arc<Family>, String, Value)>,
    ) -> TargetSnapshot {
        let series = series.into_iter();
        let samples =
            series.map(|(family, name, value)| (family, vec![label("series", name)], Some(value)));
        TargetSnapshot {
            identity: Arc::new(Identity::new(info.name.clone(), Vec::new(), info.clone())),
            state: State::Up,
            problems: Arc::default(),
            sections: smallvec::smallvec![Section::of_samples(samples)],
            time: self.tick() as f64,
            read_time: Duration::ZERO,
            memory_bytes: 0,
            has_needless_renames: false,
        }
    }

    /// Returns the points that the receiver accepted. The jitter of retries is seeded, so that a
    /// test always makes the same requests.
    pub fn push(&mut self, targets: Vec<TargetSnapshot>) -> Vec<Received> {
        let mut snapshot = Snapshot {
            targets,
            ..Snapshot::default()
        };
        snapshot.memory.limit = self.memory_limit;
        fastrand::seed(self.tick());
        let content = Content {
            snapshot: &snapshot,
            resources: &self.resources,
            daemon: &TargetInfo::default(),
            time: self.now as f64,
            configured: self.configured as f64,
            max_request: self.max_request,
        };
        self.receiver.requests.clear();
        self.runtime.block_on(async {
            let cut_off = pin!(sleep(Duration::from_secs(30)));
            let delivery = Delivery {
                client: &mut self.receiver,
                options: &self.options,
                last_retry: Instant::now() + Duration::from_secs(2),
                cut_off,
                not_before: &mut None,
                record: &mut PushRecord::default(),
            };
            push::send(&content, &mut self.ended, &mut self.history, delivery).await;
        });
        self.receiver.answers.clear();
        std::mem::take(&mut self.receiver.accepted)
    }
}

/// Describes a pool.
pub fn pool(name: &str, started: u64) -> TargetInfo {
    TargetInfo {
        name: name.into(),
        fingerprint: name.into(),
        started: Some(started as f64),
        ..TargetInfo::default()
    }
}
