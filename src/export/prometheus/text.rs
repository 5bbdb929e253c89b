//! Encodes Prometheus text 0.0.4 and OpenMetrics in chunks, so that a scrape can be streamed.
//!
//! `prometheus-client` gives the same bytes, as a test shows. It takes five times as long, since it
//! renders every label and bound for every line, and it cannot stop halfway.

use std::ops::Range;
use std::sync::Arc;

use super::by_family::{Cursor, SamplesByFamily, TargetSample};
use crate::model::{
    Buckets, Family, Kind, LabelText, Number, StoredValue, Unit, Value, render_label,
};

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

/// Holds the parts of lines that repeat, so that a line is two or three copies and a number.
#[derive(Default)]
struct Writer {
    is_open_metrics: bool,
    /// The name of the block's samples.
    name: Vec<u8>,
    /// Whether that is a UTF-8 name.
    is_quoted: bool,
    /// The buckets of the block's last histogram, if it has had one.
    buckets: Option<Option<Buckets>>,
    /// For each of those buckets, the part of its line with `le`, and where that lies.
    bound_text: Vec<u8>,
    bound_ranges: Vec<Range<usize>>,
    /// The other part of the lines of one histogram's buckets.
    labels: Vec<u8>,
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
                ..Writer::default()
            },
        }
    }
}

impl Iterator for TextEncoder {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        let blocks = self.by_family.block_count();
        let mut text = (self.block <= blocks).then(|| Vec::with_capacity(CHUNK_LENGTH + 8192))?;
        while self.block < blocks {
            let family = self.by_family.family(self.block);
            let has_ended = self
                .by_family
                .visit(self.block, &mut self.cursor, |sample| {
                    if !self.is_described {
                        self.writer.describe(&mut text, family);
                        self.is_described = true;
                    }
                    let start = text.len();
                    self.writer.write(&mut text, family, sample);
                    if self.writer.is_quoted {
                        move_names_into_braces(&mut text, start, family.name().len());
                    }
                    text.len() < CHUNK_LENGTH
                });
            if !has_ended {
                return Some(text);
            }
            (self.block, self.cursor, self.is_described) =
                (self.block + 1, Cursor::default(), false);
        }
        self.block += 1;
        if self.writer.is_open_metrics {
            text.extend(b"# EOF\n");
        }
        Some(text)
    }
}

impl Writer {
    /// Writes a family's `HELP`, `TYPE` and `UNIT` lines. Its name and help never need escaping.
    fn describe(&mut self, text: &mut Vec<u8>, family: &Family) {
        (self.buckets, self.is_quoted) = (None, family.needs_quotes());
        let quote = if self.is_quoted { "\"" } else { "" };
        self.name.clear();
        append(&mut self.name, [family.name(), family.suffix()]);
        let (ending, kind) = match (family.kind(), self.is_open_metrics) {
            (Kind::Info, false) => ("_info", Kind::Gauge.as_str()),
            (kind, false) => (family.suffix(), kind.as_str()),
            // OpenMetrics allows no counter without `_total`.
            _ if family.is_bare() => ("", "unknown"),
            (kind, true) => ("", kind.as_str()),
        };
        let unit = family
            .stem_and_unit()
            .1
            .filter(|_| self.is_open_metrics)
            .map(Unit::suffix);
        text.extend_from_slice(b"# HELP ");
        let start = text.len();
        append(text, [quote, family.name(), ending, quote, " "]);
        let name = start..text.len();
        append(text, [family.help(), "\n# TYPE "]);
        text.extend_from_within(name.clone());
        append(text, [kind, "\n"]);
        if let Some(unit) = unit {
            text.extend_from_slice(b"# UNIT ");
            text.extend_from_within(name);
            append(text, [&unit[1..], "\n"]);
        }
    }

    #[inline]
    fn write(&mut self, text: &mut Vec<u8>, family: &Family, sample: TargetSample<'_>) {
        let labels = [sample.identity.0, sample.labels.0];
        match sample.value {
            StoredValue::Number(number) if family.kind() != Kind::Info => {
                text.extend_from_slice(&self.name);
                append_labels(text, labels);
                append_value(text, number);
            }
            StoredValue::Number(number) => self.write_other(text, family, labels, &number.into()),
            StoredValue::Other(value) => self.write_other(text, family, labels, value),
        }
    }

    #[inline(never)]
    fn write_other(
        &mut self,
        text: &mut Vec<u8>,
        family: &Family,
        labels: [&str; 2],
        value: &Value,
    ) {
        let name = family.name();
        match (family.kind(), value) {
            (Kind::Info, _) | (_, Value::State(_) | Value::Number(_)) => {
                let mut state = String::new();
                if let Some((name, value)) = value.state_beside(LabelText(labels[1])) {
                    render_label(&mut state, name, value);
                }
                append(text, [name, "_info"]);
                // `prometheus-client` puts a label that the value brings first in one format, and last in the other.
                match self.is_open_metrics {
                    true => append_labels(text, [&state, labels[0], labels[1]]),
                    false => append_labels(text, [labels[0], labels[1], &state]),
                }
                append_value(text, Number::Int(1));
            }
            (_, &Value::Observations { sum, count }) => {
                self.write_histogram(text, name, labels, None, &[count.unsigned_abs()], sum);
            }
            (_, Value::Distribution(it)) => {
                self.write_histogram(text, name, labels, Some(&it.buckets), &it.counts, it.sum);
            }
        }
    }

    fn write_histogram(
        &mut self,
        text: &mut Vec<u8>,
        name: &str,
        labels: [&str; 2],
        buckets: Option<&Buckets>,
        counts: &[u64],
        sum: f64,
    ) {
        let is_open_metrics = self.is_open_metrics;
        let totals = |text: &mut Vec<u8>| {
            let count = Number::Int(counts.iter().sum::<u64>() as i64);
            for (ending, value) in [("_sum", Number::Float(sum)), ("_count", count)] {
                append(text, [name, ending]);
                append_labels(text, labels);
                append_value(text, value);
            }
        };
        // OpenMetrics forbids `_sum` and `_count` if observations can be negative.
        let lowest = buckets.and_then(|it| it.bounds().first());
        if is_open_metrics && sum >= 0.0 && lowest.is_none_or(|&bound| bound >= 0.0) {
            totals(text);
        }

        self.labels.clear();
        match is_open_metrics {
            true if labels == ["", ""] => self.labels.extend(b"} "),
            true => {
                append_labels(&mut self.labels, labels);
                self.labels[0] = b',';
            }
            false => append(&mut self.labels, [name, "_bucket{", labels[0], labels[1]]),
        }
        if self.buckets.as_ref().map(Option::as_ref) != Some(buckets) {
            self.render_bounds(name, buckets);
        }
        let mut below = 0;
        for (range, count) in self.bound_ranges.iter().zip(counts) {
            let part = &self.bound_text[range.clone()];
            let [first, second] = match is_open_metrics {
                true => [part, &self.labels[..]],
                false => [&self.labels[..], part],
            };
            text.extend_from_slice(first);
            text.extend_from_slice(second);
            below += count;
            append_value(text, Number::Int(below as i64));
        }
        if !is_open_metrics {
            totals(text);
        }
    }

    fn render_bounds(&mut self, name: &str, buckets: Option<&Buckets>) {
        let text = &mut self.bound_text;
        text.clear();
        self.bound_ranges.clear();
        let (before, after) = match self.is_open_metrics {
            true => ([name, "_bucket{le=\""], "\""),
            false => (["", "le=\""], "\"} "),
        };
        let bounds = buckets.into_iter().flat_map(Buckets::bounds).copied();
        for bound in bounds.map(Some).chain([None]) {
            let start = text.len();
            append(text, before);
            match bound {
                None => append(text, ["+Inf"]),
                // Prometheus 2 stores a bound as it is spelled, so each format must use its customary spelling.
                Some(it) if self.is_open_metrics => append(text, [dtoa::Buffer::new().format(it)]),
                Some(it) => append(text, [&format_as_go(it)]),
            }
            append(text, [after]);
            self.bound_ranges.push(start..text.len());
        }
        self.buckets = Some(buckets.cloned());
    }
}

/// Rewrites each line from `start` on from `a.b_sum{c="d"} 1` to `{"a.b_sum",c="d"} 1`. The family's name
/// can hold any character, and takes `name_length` bytes.
#[cold]
fn move_names_into_braces(text: &mut Vec<u8>, start: usize, name_length: usize) {
    for line in text.split_off(start).split_inclusive(|&it| it == b'\n') {
        let ending = line[name_length..]
            .iter()
            .take_while(|it| !b"{ ".contains(it));
        let (name, rest) = line.split_at(name_length + ending.count());
        let (joint, rest): (&[u8], _) = rest
            .strip_prefix(b"{")
            .map_or((b"\"}", rest), |it| (b"\",", it));
        text.extend([b"{\"", name, joint, rest].concat());
    }
}

#[inline(always)]
fn append<const N: usize>(text: &mut Vec<u8>, parts: [&str; N]) {
    for part in parts {
        if !part.is_empty() {
            text.extend_from_slice(part.as_bytes());
        }
    }
}

/// Appends all that stands between a name and a value. Each of `labels` is in the form of `LabelText`.
#[inline(always)]
fn append_labels<const N: usize>(text: &mut Vec<u8>, labels: [&str; N]) {
    text.push(b'{');
    append(text, labels);
    match text.pop() {
        Some(b',') => text.extend_from_slice(b"} "),
        _ => text.push(b' '),
    }
}

#[inline(always)]
fn append_value(text: &mut Vec<u8>, value: Number) {
    match value {
        Number::Int(digit @ 0..=9) => text.push(b'0' + digit as u8),
        Number::Int(value) => append(text, [itoa::Buffer::new().format(value)]),
        Number::Float(f64::INFINITY) => append(text, ["+Inf"]),
        Number::Float(f64::NEG_INFINITY) => append(text, ["-Inf"]),
        Number::Float(value) => append(text, [dtoa::Buffer::new().format(value)]),
    }
    text.push(b'\n');
}

/// Spells a number as Go's `%g` does.
fn format_as_go(bound: f64) -> String {
    let scientific = format!("{bound:e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    match exponent.parse::<i32>().unwrap_or(0) {
        -4..6 => (bound + 0.0).to_string(),
        exponent => format!("{digits}e{exponent:+03}"),
    }
}
