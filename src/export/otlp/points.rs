//! Encodes one value as an OTLP data point.

use opentelemetry_proto::tonic::metrics::v1::exponential_histogram_data_point::Buckets;
use prost::encoding::{double, fixed64, message, sfixed64, sint32};

use super::protobuf::put_renumbered;
use super::settings::Temporality;
use crate::model::{Distribution, Number, Value};

/// The specification's default for the most buckets in an exponential histogram.
const MAX_BUCKETS: i32 = 160;

// These are the field numbers of the three kinds of data point in `metrics.proto`.
const START_TIME: u32 = 2;
const TIME: u32 = 3;
const AS_DOUBLE: u32 = 4;
const AS_INT: u32 = 6;
const COUNT: u32 = 4;
const SUM: u32 = 5;
const BUCKET_COUNTS: u32 = 6;
const EXPLICIT_BOUNDS: u32 = 7;
const SCALE: u32 = 6;
const ZERO_COUNT: u32 = 7;
const POSITIVE: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointKind {
    Gauge,
    UpDown,
    Counter,
    Histogram,
    Exponential,
}

impl PointKind {
    pub fn is_total(self) -> bool {
        !matches!(self, Self::Gauge | Self::UpDown)
    }

    pub fn is_delta(self, temporality: Temporality) -> bool {
        match temporality {
            Temporality::Cumulative => false,
            Temporality::Delta => self.is_total(),
            Temporality::LowMemory => matches!(self, Self::Histogram | Self::Exponential),
        }
    }

    /// The field of a `Metric` that holds such points.
    pub fn data_field(self) -> u32 {
        match self {
            Self::Gauge => 5,
            Self::UpDown | Self::Counter => 7,
            Self::Histogram => 9,
            Self::Exponential => 10,
        }
    }

    /// The field of such a point that holds its attributes.
    pub fn attributes_field(self) -> u32 {
        match self {
            Self::Gauge | Self::UpDown | Self::Counter => 7,
            Self::Histogram => 9,
            Self::Exponential => 1,
        }
    }
}

/// A value, and the span in Unix time that it covers.
#[derive(Clone, Debug, PartialEq)]
pub struct Measurement {
    pub start: f64,
    pub time: f64,
    pub value: Value,
    /// Whether a histogram's sum is less than it was at an earlier point with this start.
    pub has_sum_fallen: bool,
}

/// `attributes` are encoded already. For an exponential histogram, they have the field number of
/// one with explicit buckets.
pub fn encode(kind: PointKind, attributes: &[u8], point: &Measurement, buffer: &mut Vec<u8>) {
    match kind {
        PointKind::Exponential => put_renumbered(kind.attributes_field(), attributes, buffer),
        _ => buffer.extend_from_slice(attributes),
    }
    let time = nanoseconds(point.time);
    fixed64::encode(START_TIME, &nanoseconds(point.start).min(time), buffer);
    fixed64::encode(TIME, &time, buffer);
    match (kind, &point.value) {
        (PointKind::Histogram, &Value::Observations { sum, count }) => {
            put_count_and_sum(point, count.unsigned_abs(), sum, &[], buffer);
            fixed64::encode_packed(BUCKET_COUNTS, &[count.unsigned_abs()], buffer);
        }
        (PointKind::Histogram, Value::Distribution(it)) => {
            put_count_and_sum(point, it.count(), it.sum, it.buckets.bounds(), buffer);
            fixed64::encode_packed(BUCKET_COUNTS, &it.counts, buffer);
            double::encode_packed(EXPLICIT_BOUNDS, it.buckets.bounds(), buffer);
        }
        (PointKind::Exponential, Value::Distribution(it)) => {
            let (scale, positive) = dense_buckets(it);
            put_count_and_sum(point, it.count(), it.sum, &[], buffer);
            sint32::encode(SCALE, &scale, buffer);
            fixed64::encode(ZERO_COUNT, &it.zeros, buffer);
            message::encode(POSITIVE, &positive, buffer);
        }
        (PointKind::Histogram | PointKind::Exponential, _) => {
            debug_assert!(false, "a histogram's value is no plain number");
        }
        (_, Value::Number(Number::Int(value))) => sfixed64::encode(AS_INT, value, buffer),
        (_, Value::Number(Number::Float(value))) => double::encode(AS_DOUBLE, value, buffer),
        _ => sfixed64::encode(AS_INT, &1, buffer),
    }
}

/// Receivers assume that a sum only grows, so `metrics.proto` asks to leave it out where
/// observations can be negative.
fn put_count_and_sum(
    point: &Measurement,
    count: u64,
    sum: f64,
    bounds: &[f64],
    buffer: &mut Vec<u8>,
) {
    if count > 0 {
        fixed64::encode(COUNT, &count, buffer);
    }
    let has_negative_bound = bounds.first().is_some_and(|&it| it < 0.0);
    if sum.is_finite() && sum >= 0.0 && !point.has_sum_fallen && !has_negative_bound {
        double::encode(SUM, &sum, buffer);
    }
}

/// Converts a time, rounding to the microsecond, which is about the precision that an `f64` has for
/// current dates.
fn nanoseconds(unix_seconds: f64) -> u64 {
    ((unix_seconds * 1e6).round() as u64).saturating_mul(1000)
}

/// Returns the finest scale at which the buckets fit in `MAX_BUCKETS`, and the buckets at that
/// scale. OTLP numbers a bucket by its lower bound, so each index is one less than ours.
fn dense_buckets(histogram: &Distribution) -> (i32, Buckets) {
    let buckets = || {
        histogram
            .exponential
            .iter()
            .map(|(index, &count)| (index - 1, count))
    };
    let (Some((lowest, _)), Some((highest, _))) = (buckets().next(), buckets().next_back()) else {
        return (Distribution::SCALE, Buckets::default());
    };
    let shift = (0..)
        .take_while(|shift| (highest >> shift) - (lowest >> shift) >= MAX_BUCKETS)
        .count() as i32;
    let offset = lowest >> shift;
    let mut bucket_counts = vec![0; ((highest >> shift) - offset + 1) as usize];
    for (index, count) in buckets() {
        bucket_counts[((index >> shift) - offset) as usize] += count;
    }
    (
        Distribution::SCALE - shift,
        Buckets {
            offset,
            bucket_counts,
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_lies_in_its_bucket_at_any_scale() {
        for (values, expected_scale) in [
            ([0.5, 1.0, 3.0], 3),
            ([1e-6, 0.3, 300.0], 2),
            ([1e-7, 1.0, 1e18], 0),
        ] {
            let mut histogram = Distribution::new(crate::model::Buckets::trusted(&[]));
            values.iter().for_each(|&value| histogram.observe(value, 1));
            let (scale, buckets) = dense_buckets(&histogram);
            let bound = |index: i32| (f64::from(index) / f64::from(scale).exp2()).exp2();
            let filled = (buckets.offset..)
                .zip(&buckets.bucket_counts)
                .filter(|it| *it.1 > 0);
            let holds = filled
                .zip(values)
                .filter(|&((index, _), value)| bound(index) < value && value <= bound(index + 1));
            assert_eq!((scale, holds.count()), (expected_scale, 3));
        }
    }
}
