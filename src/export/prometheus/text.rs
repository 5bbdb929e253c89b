//! Encodes Prometheus text 0.0.4 and OpenMetrics in chunks, so that a scrape can be streamed.
//!
//! `prometheus-client` gives the same bytes, as a test shows. It takes five times as long, since it
//! renders every label and bound for every line, and it cannot stop halfway.

use std::sync::Arc;

use super::by_family::{Cursor, SamplesByFamily, TargetSample};
use crate::model::{Buckets, Family, Kind, Number, Unit, Value, render_label};

/// A chunk ends with the first sample that takes it past this length.
pub const CHUNK_LENGTH: usize = 56 << 10;

pub struct TextEncoder {
    by_family: Arc<SamplesByFamily>,
    /// The index of the block being written. One more than their number means that the end is written.
    block: usize,
    cursor: Cursor,
    /// Whether the block's `HELP` is written. A family without any value has none.
    is_described: bool,
    writer: Writer,
}

struct Writer {
    is_open_metrics: bool,
    /// The buckets of the last histogram written, with each bound rendered as an `le` label.
    bounds: Option<(Buckets, Vec<String>)>,
}

impl TextEncoder {
    pub fn new(by_family: Arc<SamplesByFamily>, is_open_metrics: bool) -> Self {
        Self {
            by_family,
            block: 0,
            cursor: Cursor::default(),
            is_described: false,
            writer: Writer {
                is_open_metrics,
                bounds: None,
            },
        }
    }
}

impl Iterator for TextEncoder {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        let blocks = &self.by_family.blocks;
        let mut text =
            (self.block <= blocks.len()).then(|| String::with_capacity(CHUNK_LENGTH + 8192))?;
        while let Some(block) = blocks.get(self.block) {
            let family = &*block.family;
            let (name, kind) = (family.name(), family.kind());
            let has_ended = self.by_family.visit(block, &mut self.cursor, |sample| {
                if !self.is_described {
                    self.writer.describe(&mut text, family);
                    self.is_described = true;
                }
                self.writer.write(&mut text, name, kind, &sample);
                text.len() < CHUNK_LENGTH
            });
            if !has_ended {
                return Some(text.into());
            }
            (self.block, self.cursor, self.is_described) =
                (self.block + 1, Cursor::default(), false);
        }
        self.block += 1;
        if self.writer.is_open_metrics {
            text.push_str("# EOF\n");
        }
        Some(text.into())
    }
}

impl Writer {
    /// Writes a family's `HELP`, `TYPE` and `UNIT` lines. Its name and help never need escaping.
    fn describe(&self, text: &mut String, family: &Family) {
        let (ending, kind) = match (family.kind(), self.is_open_metrics) {
            (Kind::Info, false) => ("_info", Kind::Gauge),
            (Kind::Counter, false) => ("_total", Kind::Counter),
            (kind, _) => ("", kind),
        };
        let unit = family
            .stem_and_unit()
            .1
            .filter(|_| self.is_open_metrics)
            .map(Unit::suffix);
        let lines = [
            ("# HELP ", Some(family.help())),
            ("# TYPE ", Some(kind.as_str())),
            ("# UNIT ", unit.map(|it| &it[1..])),
        ];
        for (start, content) in lines {
            if let Some(content) = content {
                text.extend([start, family.name(), ending, " ", content, "\n"]);
            }
        }
    }

    #[inline]
    fn write(&mut self, text: &mut String, name: &str, kind: Kind, sample: &TargetSample<'_>) {
        let identity = sample.identity.map_or("", |it| &it.rendered_labels);
        let labels = [identity, sample.labels.0];
        match (kind, &*sample.value) {
            (Kind::Info, _) | (_, Value::State(_)) => {
                let mut state = String::new();
                if let Some((name, value)) = sample.value.state_beside(sample.labels) {
                    render_label(&mut state, name, value);
                }
                let labels = self.with_label(labels, &state);
                push_line(text, [name, "_info"], labels, Number::Int(1));
            }
            (_, &Value::Number(number)) => push_line(text, [name, kind.suffix()], labels, number),
            (_, &Value::Observations { sum, count }) => {
                self.write_histogram(text, name, labels, None, &[count.unsigned_abs()], sum);
            }
            (_, Value::Distribution(it)) => {
                self.write_histogram(text, name, labels, Some(&it.buckets), &it.counts, it.sum);
            }
        }
    }

    /// `prometheus-client` puts a label that the value brings first in one format, and last in the other.
    fn with_label<'a>(&self, [identity, own]: [&'a str; 2], label: &'a str) -> [&'a str; 3] {
        match self.is_open_metrics {
            true => [label, identity, own],
            false => [identity, own, label],
        }
    }

    fn write_histogram(
        &mut self,
        text: &mut String,
        name: &str,
        labels: [&str; 2],
        buckets: Option<&Buckets>,
        counts: &[u64],
        sum: f64,
    ) {
        let is_open_metrics = self.is_open_metrics;
        if let Some(buckets) = buckets
            && self
                .bounds
                .as_ref()
                .is_none_or(|(known, _)| known != buckets)
        {
            let format_bound = |&bound| bound_label(bound, is_open_metrics);
            let labels = buckets.bounds().iter().map(format_bound).collect();
            self.bounds = Some((buckets.clone(), labels));
        }
        let bounds = match (buckets, &self.bounds) {
            (Some(_), Some((_, labels))) => &labels[..],
            _ => &[],
        };
        let totals = |text: &mut String| {
            let count = counts.iter().sum::<u64>() as i64;
            push_line(text, [name, "_sum"], labels, Number::Float(sum));
            push_line(text, [name, "_count"], labels, Number::Int(count));
        };
        // OpenMetrics forbids `_sum` and `_count` if observations can be negative.
        let lowest = buckets.and_then(|it| it.bounds().first());
        if is_open_metrics && sum >= 0.0 && lowest.is_none_or(|&bound| bound >= 0.0) {
            totals(text);
        }
        let (bounds, mut below) = (bounds.iter().map(String::as_str), 0);
        for (bound, count) in bounds.chain(["le=\"+Inf\","]).zip(counts) {
            below += count;
            let labels = self.with_label(labels, bound);
            push_line(text, [name, "_bucket"], labels, Number::Int(below as i64));
        }
        if !is_open_metrics {
            totals(text);
        }
    }
}

/// Each of `labels` is in the form of `LabelText`.
#[inline]
fn push_line<const N: usize>(text: &mut String, name: [&str; 2], labels: [&str; N], value: Number) {
    text.push_str(name[0]);
    text.push_str(name[1]);
    if labels.iter().all(|it| it.is_empty()) {
        text.push(' ');
    } else {
        text.push('{');
        for part in labels {
            text.push_str(part);
        }
        text.truncate(text.len() - 1);
        text.push_str("} ");
    }
    match value {
        Number::Int(value) => text.push_str(itoa::Buffer::new().format(value)),
        Number::Float(f64::INFINITY) => text.push_str("+Inf"),
        Number::Float(f64::NEG_INFINITY) => text.push_str("-Inf"),
        Number::Float(value) => text.push_str(dtoa::Buffer::new().format(value)),
    }
    text.push('\n');
}

/// Renders an `le` label. Prometheus 2 stores a bound as it is spelled, so each format must use its
/// customary spelling. For text 0.0.4 that is Go's `%g`.
fn bound_label(bound: f64, is_open_metrics: bool) -> String {
    if is_open_metrics {
        return ["le=\"", dtoa::Buffer::new().format(bound), "\","].concat();
    }
    let scientific = format!("{bound:e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    match exponent.parse::<i32>().unwrap_or(0) {
        -4..6 => format!("le=\"{}\",", bound + 0.0),
        exponent => format!("le=\"{digits}e{exponent:+03}\","),
    }
}
