//! Encodes one `ExportMetricsServiceRequest`, a data point at a time, up to a size.

use std::ops::Range;

use prost::encoding;

use super::points::PointKind;
use super::protobuf::{FIELD_OVERHEAD, OpenMessage, put_bytes};
use super::settings::Temporality;

/// The largest request, which is 1 MiB with gRPC's prefix. Receivers commonly refuse over 4 MiB.
pub const MAX_REQUEST: usize = (1 << 20) - 5;

// These are the field numbers of `metrics_service.proto`, `metrics.proto` and `common.proto`.
const RESOURCE_METRICS: u32 = 1;
const RESOURCE: u32 = 1;
const SCOPE_METRICS: u32 = 2;
const SCOPE: u32 = 1;
const SCOPE_NAME: u32 = 1;
const SCOPE_VERSION: u32 = 2;
const METRICS: u32 = 2;
const DATA_POINTS: u32 = 1;
const AGGREGATION_TEMPORALITY: u32 = 2;
const IS_MONOTONIC: u32 = 3;

const NAME: &str = env!("CARGO_PKG_NAME");
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The most bytes that a resource, and a metric, take besides what the caller has encoded.
const RESOURCE_OVERHEAD: usize = 6 * FIELD_OVERHEAD + NAME.len() + VERSION.len();
const METRIC_OVERHEAD: usize = 4 * FIELD_OVERHEAD;

/// An encoded data point, with what a request must say before it.
pub struct Point<'a> {
    /// The encoded `Resource`.
    pub resource: &'a [u8],
    /// The encoded fields of the `Metric`, without its data.
    pub header: &'a [u8],
    pub kind: PointKind,
    pub bytes: &'a [u8],
}

pub struct Request {
    buffer: Vec<u8>,
    max_bytes: usize,
    temporality: Temporality,
    /// The `ResourceMetrics` and the `ScopeMetrics` that points are being added to.
    resource: Option<[OpenMessage; 2]>,
    metric: Option<OpenMetric>,
    points: u64,
}

struct OpenMetric {
    /// The `Metric` and its data.
    messages: [OpenMessage; 2],
    /// Where its header is in the buffer.
    header: Range<usize>,
    kind: PointKind,
}

impl Request {
    pub fn new(max_bytes: usize, temporality: Temporality) -> Self {
        Self {
            buffer: Vec::new(),
            max_bytes,
            temporality,
            resource: None,
            metric: None,
            points: 0,
        }
    }

    /// An empty request has room for any point. So a point that is too large by itself goes alone,
    /// and a receiver that refuses it refuses nothing else.
    pub fn has_room_for(&self, point: &Point<'_>) -> bool {
        let mut bytes = METRIC_OVERHEAD + point.header.len() + FIELD_OVERHEAD + point.bytes.len();
        if self.resource.is_none() {
            bytes += RESOURCE_OVERHEAD + point.resource.len();
        }
        self.points == 0 || self.buffer.len() + bytes <= self.max_bytes
    }

    /// Adds the point to the open resource, or else opens the point's.
    pub fn add(&mut self, point: &Point<'_>) {
        if self.resource.is_none() {
            self.open_resource(point.resource);
        }
        let is_its_metric = |it: &OpenMetric| {
            it.kind == point.kind && self.buffer[it.header.clone()] == *point.header
        };
        if !self.metric.as_ref().is_some_and(is_its_metric) {
            self.close_metric();
            self.open_metric(point.header, point.kind);
        }
        put_bytes(DATA_POINTS, point.bytes, &mut self.buffer);
        self.points += 1;
    }

    /// This must be called between the points of two resources.
    pub fn close_resource(&mut self) {
        self.close_metric();
        for message in self.resource.take().into_iter().flatten().rev() {
            message.close(&mut self.buffer);
        }
    }

    /// Returns the message and the number of its points, and begins the next request.
    pub fn take(&mut self) -> (Vec<u8>, u64) {
        self.close_resource();
        let points = std::mem::take(&mut self.points);
        (std::mem::take(&mut self.buffer), points)
    }

    fn open_resource(&mut self, resource: &[u8]) {
        let buffer = &mut self.buffer;
        if buffer.is_empty() {
            // Growing by steps would copy the request, and pages that stay unused cost nothing.
            buffer.reserve_exact(self.max_bytes + FIELD_OVERHEAD);
        }
        let resource_metrics = OpenMessage::new(RESOURCE_METRICS, buffer);
        put_bytes(RESOURCE, resource, buffer);
        self.resource = Some([resource_metrics, OpenMessage::new(SCOPE_METRICS, buffer)]);
        let scope = OpenMessage::new(SCOPE, buffer);
        put_bytes(SCOPE_NAME, NAME.as_bytes(), buffer);
        put_bytes(SCOPE_VERSION, VERSION.as_bytes(), buffer);
        scope.close(buffer);
    }

    fn open_metric(&mut self, header: &[u8], kind: PointKind) {
        const DELTA: i32 = 1;
        const CUMULATIVE: i32 = 2;
        let buffer = &mut self.buffer;
        let metric = OpenMessage::new(METRICS, buffer);
        buffer.extend_from_slice(header);
        self.metric = Some(OpenMetric {
            header: buffer.len() - header.len()..buffer.len(),
            messages: [metric, OpenMessage::new(kind.data_field(), buffer)],
            kind,
        });
        if kind != PointKind::Gauge {
            let is_delta = kind.is_delta(self.temporality);
            let temporality = if is_delta { DELTA } else { CUMULATIVE };
            encoding::int32::encode(AGGREGATION_TEMPORALITY, &temporality, buffer);
        }
        if kind == PointKind::Counter {
            encoding::bool::encode(IS_MONOTONIC, &true, buffer);
        }
    }

    fn close_metric(&mut self) {
        if let Some(metric) = self.metric.take() {
            let [metric, data] = metric.messages;
            data.close(&mut self.buffer);
            metric.close(&mut self.buffer);
        }
    }
}
