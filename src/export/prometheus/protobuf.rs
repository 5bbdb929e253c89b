//! Encodes protobuf in chunks, with `prometheus-client`, so that a scrape can be streamed.
//!
//! Each family is one message that starts with its length. A large family is encoded a piece at a time,
//! twice: once to add up the length, and once to send it. Protobuf reads pieces that follow each other
//! as one message.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::prometheus_protobuf::{self, prometheus_data_model::MetricFamily};
use prometheus_client::encoding::{
    DescriptorEncoder, MetricEncoder, NativeHistogram, NativeHistogramBuckets, NoLabelSet,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::{self, Registry};
use prost::Message;

use super::by_family::{Cursor, SamplesByFamily, TargetSample};
use super::text::CHUNK_LENGTH;
use crate::model::{Distribution, Kind, LabelText, Number, StoredValue, Unit, Value};

pub struct ProtobufEncoder {
    by_family: Arc<SamplesByFamily>,
    block: usize,
    /// Where the block's next piece starts, once its length is written.
    cursor: Option<Cursor>,
}

impl ProtobufEncoder {
    pub fn new(by_family: Arc<SamplesByFamily>) -> Self {
        Self {
            by_family,
            block: 0,
            cursor: None,
        }
    }

    /// Returns the piece that starts at `start`, and where the next one starts if there is one. Only
    /// the first piece has the family's name, help and type.
    fn piece(&self, start: Option<Cursor>) -> (MetricFamily, Option<Cursor>) {
        let mut piece = Piece {
            by_family: Arc::clone(&self.by_family),
            block: self.block,
            start: start.unwrap_or_default(),
            samples: 0,
        };
        let (mut end, mut length) = (piece.start, 0);
        let has_ended = self.by_family.visit(self.block, &mut end, |it| {
            piece.samples += 1;
            length += estimated_length(&it);
            length < CHUNK_LENGTH
        });
        let mut registry = Registry::default();
        registry.register_collector(Box::new(piece));
        // Encoding fails only for a label or value of a type that we never give it.
        let family = prometheus_protobuf::encode(&registry)
            .ok()
            .and_then(|mut it| it.pop());
        let described = self.by_family.family(self.block);
        let family = match (family, start) {
            (Some(MetricFamily { metric, .. }), Some(_)) => MetricFamily {
                metric,
                ..MetricFamily::default()
            },
            // The crate gives every counter `_total`.
            (Some(family), None) if described.is_bare() => MetricFamily {
                name: described.name().into(),
                ..family
            },
            (family, _) => family.unwrap_or_default(),
        };
        (family, (!has_ended).then_some(end))
    }
}

impl Iterator for ProtobufEncoder {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        let mut chunk = Vec::new();
        while chunk.len() < CHUNK_LENGTH && self.block < self.by_family.block_count() {
            let (piece, next) = self.piece(self.cursor);
            if self.cursor.is_none() && !piece.metric.is_empty() {
                let (mut length, mut rest) = (piece.encoded_len(), next);
                while rest.is_some() {
                    let later;
                    (later, rest) = self.piece(rest);
                    length += later.encoded_len();
                }
                prost::encoding::encode_varint(length as u64, &mut chunk);
            }
            if !piece.metric.is_empty() {
                piece.encode_raw(&mut chunk);
            }
            self.block += usize::from(next.is_none());
            self.cursor = next;
        }
        (!chunk.is_empty()).then_some(chunk)
    }
}

fn estimated_length(sample: &TargetSample<'_>) -> usize {
    let of_buckets = match sample.value {
        StoredValue::Other(Value::Distribution(it)) => {
            16 * it.counts.len() + 4 * it.exponential.len()
        }
        _ => 0,
    };
    16 + sample.identity.bytes().len() + sample.labels.bytes().len() + of_buckets
}

/// Some samples of one family, as a collector for `prometheus-client`.
pub struct Piece {
    pub by_family: Arc<SamplesByFamily>,
    pub block: usize,
    pub start: Cursor,
    pub samples: usize,
}

impl fmt::Debug for Piece {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Piece").finish_non_exhaustive()
    }
}

impl Collector for Piece {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let family = self.by_family.family(self.block);
        let (stem, unit) = family.stem_and_unit();
        let unit = unit.map(|unit| match unit {
            Unit::Seconds => registry::Unit::Seconds,
            Unit::Bytes => registry::Unit::Bytes,
            // The crate's own `Ratios` would put the plural in the name.
            Unit::Ratio => registry::Unit::Other("ratio".into()),
        });
        let metric_type = match family.kind() {
            Kind::Gauge => MetricType::Gauge,
            Kind::Counter => MetricType::Counter,
            Kind::Histogram => MetricType::Histogram,
            Kind::Info => MetricType::Info,
        };
        let mut encoder =
            encoder.encode_descriptor(stem, family.help(), unit.as_ref(), metric_type)?;
        let (mut left, mut outcome) = (self.samples, Ok(()));
        self.by_family
            .visit(self.block, &mut { self.start }, |sample| {
                let (identity, own) = (sample.identity.label_text(), sample.labels.label_text());
                let labels = Vec::from_iter(identity.iter().chain(own.iter()));
                let is_native = self.by_family.native_histograms;
                let value = match sample.value {
                    StoredValue::Number(number) => &number.into(),
                    StoredValue::Other(value) => value,
                };
                outcome = encoder
                    .encode_family(&labels)
                    .and_then(|it| encode_value(it, family.kind(), value, own, is_native));
                left -= 1;
                outcome.is_ok() && left > 0
            });
        outcome
    }
}

fn encode_value(
    mut encoder: MetricEncoder<'_>,
    kind: Kind,
    value: &Value,
    labels: LabelText<'_>,
    is_native: bool,
) -> fmt::Result {
    match (kind, value) {
        (Kind::Info, _) | (_, Value::State(_)) => {
            let state = value.state_beside(labels);
            encoder.encode_info(&state.map_or(&[][..], std::slice::from_ref))
        }
        (_, Value::Distribution(histogram)) => encode_histogram(encoder, histogram, is_native),
        (_, &Value::Observations { sum, count }) => {
            let count = count.unsigned_abs();
            encoder.encode_histogram::<NoLabelSet>(sum, count, &[(f64::INFINITY, count)], None)
        }
        (Kind::Counter, Value::Number(Number::Int(value))) => {
            encoder.encode_counter::<NoLabelSet, _, f64>(&value.unsigned_abs(), None)
        }
        (Kind::Counter, Value::Number(Number::Float(value))) => {
            encoder.encode_counter::<NoLabelSet, _, f64>(value, None)
        }
        (_, Value::Number(Number::Int(value))) => encoder.encode_gauge(value),
        (_, Value::Number(Number::Float(value))) => encoder.encode_gauge(value),
    }
}

fn encode_histogram(
    mut encoder: MetricEncoder<'_>,
    histogram: &Distribution,
    is_native: bool,
) -> fmt::Result {
    let bounds = histogram
        .buckets
        .bounds()
        .iter()
        .copied()
        .chain([f64::INFINITY]);
    let buckets: Vec<_> = bounds.zip(histogram.counts.iter().copied()).collect();
    let (sum, count) = (histogram.sum, histogram.count());
    if !(is_native && histogram.has_exponential) {
        return encoder.encode_histogram::<NoLabelSet>(sum, count, &buckets, None);
    }
    let (mut spans, mut deltas) = (Vec::<(i32, u32)>::new(), Vec::new());
    let (mut next_index, mut last_count) = (0, 0);
    for (&index, &count) in &histogram.exponential {
        match spans.last_mut() {
            Some((_, length)) if index == next_index => *length += 1,
            _ => spans.push((index - next_index, 1)),
        }
        deltas.push(count as i64 - last_count);
        (next_index, last_count) = (index + 1, count as i64);
    }
    let native = NativeHistogram {
        schema: Distribution::SCALE,
        // This is the Go client's default. A threshold above 0 also marks an empty histogram as
        // native.
        zero_threshold: 2_f64.powi(-128),
        zero_count: histogram.zeros,
        negative: NativeHistogramBuckets {
            spans: &[],
            deltas: &[],
        },
        positive: NativeHistogramBuckets {
            spans: &spans,
            deltas: &deltas,
        },
        created: None,
    };
    encoder.encode_histogram_with_native::<NoLabelSet>(sum, count, &buckets, None, native)
}
