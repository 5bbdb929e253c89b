//! Presents the samples as a `prometheus-client` collector, so that the crate can encode them as
//! protobuf.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, MetricEncoder, NativeHistogram, NativeHistogramBuckets, NoLabelSet,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::{self, Registry};

use super::by_family::{Block, SamplesByFamily};
use crate::model::{Distribution, Kind, Label, Number, Unit, Value};

pub fn registry(by_family: Arc<SamplesByFamily>) -> Registry {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Exposition(by_family)));
    registry
}

struct Exposition(Arc<SamplesByFamily>);

impl fmt::Debug for Exposition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Exposition").finish_non_exhaustive()
    }
}

impl Collector for Exposition {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let by_family = &*self.0;
        for Block { family, samples } in &by_family.blocks {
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
            let mut block =
                encoder.encode_descriptor(stem, family.help(), unit.as_ref(), metric_type)?;
            for sample in samples {
                let labels = (by_family.identity(sample.owner), by_family.labels(sample));
                let encoder = block.encode_family(&labels)?;
                encode_value(
                    encoder,
                    family.kind(),
                    &sample.value,
                    labels.1,
                    by_family.native_histograms,
                )?;
            }
        }
        Ok(())
    }
}

fn encode_value(
    mut encoder: MetricEncoder<'_>,
    kind: Kind,
    value: &Value,
    labels: &[Label],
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
