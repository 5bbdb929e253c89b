//! Converts one value to an OTLP data point.

use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::metrics::v1::exponential_histogram_data_point::Buckets;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, ExponentialHistogram, ExponentialHistogramDataPoint, Gauge, Histogram,
    HistogramDataPoint, NumberDataPoint, Sum, number_data_point,
};

use super::streams::Stream;
use crate::model::{Distribution, Number, Value};

/// The specification's default for the most buckets in an exponential histogram.
const MAX_BUCKETS: i32 = 160;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PointKind {
    Gauge,
    UpDown,
    Counter,
    Histogram,
    Exponential,
}

impl PointKind {
    pub fn empty(self, is_delta: bool) -> Data {
        let aggregation_temporality = match is_delta {
            true => AggregationTemporality::Delta,
            false => AggregationTemporality::Cumulative,
        }
        .into();
        match self {
            Self::Gauge => Data::Gauge(Gauge::default()),
            Self::UpDown | Self::Counter => Data::Sum(Sum {
                aggregation_temporality,
                is_monotonic: self == Self::Counter,
                ..Sum::default()
            }),
            Self::Histogram => Data::Histogram(Histogram {
                aggregation_temporality,
                ..Histogram::default()
            }),
            Self::Exponential => Data::ExponentialHistogram(ExponentialHistogram {
                aggregation_temporality,
                ..ExponentialHistogram::default()
            }),
        }
    }
}

pub fn append(data: &mut Data, attributes: Vec<KeyValue>, stream: &Stream) {
    let time_unix_nano = nanoseconds(stream.time);
    let start_time_unix_nano = nanoseconds(stream.start).min(time_unix_nano);
    let histogram = |attributes, sum, bucket_counts: Vec<u64>, bounds: &[f64]| HistogramDataPoint {
        attributes,
        start_time_unix_nano,
        time_unix_nano,
        count: bucket_counts.iter().sum(),
        sum: Some(sum),
        bucket_counts,
        explicit_bounds: bounds.into(),
        ..HistogramDataPoint::default()
    };
    match (data, &stream.value) {
        (Data::Gauge(Gauge { data_points }) | Data::Sum(Sum { data_points, .. }), value) => {
            let value = match *value {
                Value::Number(Number::Int(value)) => number_data_point::Value::AsInt(value),
                Value::Number(Number::Float(value)) => number_data_point::Value::AsDouble(value),
                _ => number_data_point::Value::AsInt(1),
            };
            data_points.push(NumberDataPoint {
                attributes,
                start_time_unix_nano,
                time_unix_nano,
                value: Some(value),
                ..NumberDataPoint::default()
            });
        }
        (Data::Histogram(it), &Value::Observations { sum, count }) => {
            it.data_points
                .push(histogram(attributes, sum, vec![count.unsigned_abs()], &[]));
        }
        (Data::Histogram(it), Value::Distribution(value)) => {
            it.data_points.push(histogram(
                attributes,
                value.sum,
                value.counts.clone(),
                value.buckets.bounds(),
            ));
        }
        (Data::ExponentialHistogram(it), Value::Distribution(value)) => {
            let (scale, positive) = dense_buckets(value);
            it.data_points.push(ExponentialHistogramDataPoint {
                attributes,
                start_time_unix_nano,
                time_unix_nano,
                count: value.count(),
                sum: Some(value.sum),
                scale,
                zero_count: value.zeros,
                positive: Some(positive),
                ..ExponentialHistogramDataPoint::default()
            });
        }
        _ => debug_assert!(false, "a shape is chosen by its value"),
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
