//! Encodes Prometheus text 0.0.4 and OpenMetrics in chunks, so that a scrape can be streamed.
//!
//! `prometheus-client` gives the same bytes, as a test shows. It takes five times as long, since it
//! renders every label and bound for every line, and it cannot stop halfway.

use std::sync::Arc;

use super::by_family::{Block, Sample, SamplesByFamily};
use crate::model::{Buckets, Family, Kind, Label, Number, Unit, Value};

/// A chunk ends with the first sample that takes it past this length.
const CHUNK_LENGTH: usize = 48 << 10;

pub struct TextEncoder {
    by_family: Arc<SamplesByFamily>,
    /// The index of the next block, and of the next sample in that block.
    position: (usize, usize),
    writer: Writer,
}

struct Writer {
    is_open_metrics: bool,
    /// The rendered identity of each owner. `labels` holds those of the current sample. In both,
    /// each label ends in a comma.
    identities: Vec<String>,
    labels: String,
    /// The buckets of the last histogram written, with each bound rendered as an `le` label.
    bounds: Option<(Buckets, Vec<String>)>,
}

impl TextEncoder {
    pub fn new(by_family: Arc<SamplesByFamily>, is_open_metrics: bool) -> Self {
        let identity = |owner| {
            let mut text = String::new();
            push_labels(&mut text, by_family.identity(owner));
            text
        };
        let writer = Writer {
            is_open_metrics,
            identities: (0..by_family.owners.len() as u32).map(identity).collect(),
            labels: String::new(),
            bounds: None,
        };
        Self {
            by_family,
            position: (0, 0),
            writer,
        }
    }

    pub fn is_done(&self) -> bool {
        self.position.0 > self.by_family.blocks.len()
    }
}

impl Iterator for TextEncoder {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        let mut text = (!self.is_done()).then(|| String::with_capacity(CHUNK_LENGTH + 8192))?;
        while let Some(Block { family, samples }) = self.by_family.blocks.get(self.position.0) {
            for sample in &samples[self.position.1..] {
                if text.len() >= CHUNK_LENGTH {
                    return Some(text);
                }
                if self.position.1 == 0 {
                    self.writer.describe(&mut text, family);
                }
                self.writer
                    .write(&mut text, family, sample, self.by_family.labels(sample));
                self.position.1 += 1;
            }
            self.position = (self.position.0 + 1, 0);
        }
        self.position.0 += 1;
        Some(
            text + if self.writer.is_open_metrics {
                "# EOF\n"
            } else {
                ""
            },
        )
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

    fn write(&mut self, text: &mut String, family: &Family, sample: &Sample, own: &[Label]) {
        self.labels.clear();
        push_labels(
            &mut self.labels,
            sample
                .value
                .state_beside(own)
                .filter(|_| self.is_open_metrics),
        );
        self.labels
            .push_str(&self.identities[sample.owner as usize]);
        push_labels(&mut self.labels, own);
        push_labels(
            &mut self.labels,
            sample
                .value
                .state_beside(own)
                .filter(|_| !self.is_open_metrics),
        );
        let (name, one) = (family.name(), Number::Int(1));
        match (family.kind(), &sample.value) {
            (Kind::Info, _) | (_, Value::State(_)) => {
                push_line(text, [name, "_info"], [&self.labels, ""], one)
            }
            (Kind::Counter, &Value::Number(total)) => {
                push_line(text, [name, "_total"], [&self.labels, ""], total)
            }
            (_, &Value::Number(number)) => push_line(text, [name, ""], [&self.labels, ""], number),
            (_, &Value::Observations { sum, count }) => {
                self.write_histogram(text, name, None, &[count.unsigned_abs()], sum)
            }
            (_, Value::Distribution(it)) => {
                self.write_histogram(text, name, Some(&it.buckets), &it.counts, it.sum)
            }
        }
    }

    fn write_histogram(
        &mut self,
        text: &mut String,
        name: &str,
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
        let labels = self.labels.as_str();
        let totals = |text: &mut String| {
            push_line(text, [name, "_sum"], [labels, ""], Number::Float(sum));
            push_line(
                text,
                [name, "_count"],
                [labels, ""],
                Number::Int(counts.iter().sum::<u64>() as i64),
            );
        };
        // OpenMetrics forbids `_sum` and `_count` if observations can be negative.
        let lowest = buckets.and_then(|it| it.bounds().first());
        if is_open_metrics && sum >= 0.0 && lowest.is_none_or(|&bound| bound >= 0.0) {
            totals(text);
        }
        let mut below = 0;
        for (bound, count) in bounds
            .iter()
            .map(String::as_str)
            .chain(["le=\"+Inf\","])
            .zip(counts)
        {
            below += count;
            let labels = if is_open_metrics {
                [bound, labels]
            } else {
                [labels, bound]
            };
            push_line(text, [name, "_bucket"], labels, Number::Int(below as i64));
        }
        if !is_open_metrics {
            totals(text);
        }
    }
}

fn push_line(text: &mut String, name: [&str; 2], labels: [&str; 2], value: Number) {
    text.push_str(name[0]);
    text.push_str(name[1]);
    if !(labels[0].is_empty() && labels[1].is_empty()) {
        text.push('{');
        text.push_str(labels[0]);
        text.push_str(labels[1]);
        text.pop();
        text.push('}');
    }
    text.push(' ');
    match value {
        Number::Int(value) => text.push_str(itoa::Buffer::new().format(value)),
        Number::Float(f64::INFINITY) => text.push_str("+Inf"),
        Number::Float(f64::NEG_INFINITY) => text.push_str("-Inf"),
        Number::Float(value) => text.push_str(dtoa::Buffer::new().format(value)),
    }
    text.push('\n');
}

fn push_labels<'a>(text: &mut String, labels: impl IntoIterator<Item = &'a Label>) {
    for (name, value) in labels {
        text.push_str(name);
        text.push_str("=\"");
        match value
            .bytes()
            .any(|byte| matches!(byte, b'\\' | b'"' | b'\n'))
        {
            true => text.push_str(
                &value
                    .replace('\\', "\\\\")
                    .replace('"', "\\\"")
                    .replace('\n', "\\n"),
            ),
            false => text.push_str(value),
        }
        text.push_str("\",");
    }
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
