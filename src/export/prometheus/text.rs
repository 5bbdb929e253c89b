//! Encodes Prometheus text 0.0.4 and OpenMetrics in chunks, so that a scrape can be streamed.
//!
//! `prometheus-client` gives the same bytes, as a test shows. It takes five times as long, since it
//! renders every label and bound for every line, and it cannot stop halfway.

use std::sync::Arc;

use super::by_family::{Cursor, SamplesByFamily, TargetSample};
use super::family_text::{BoundsText, FamilyText};
use super::line_parts::{Part, append, append_labels, append_value, pad};
use crate::model::{Buckets, Kind, Number, StoredValue, Value, render_label};

/// A chunk ends with the first sample that takes it past this length.
pub const CHUNK_LENGTH: usize = 56 << 10;

pub struct TextEncoder {
    by_family: Arc<SamplesByFamily>,
    /// The index of the block being written. One more than their number means that the end is written.
    block: usize,
    cursor: Cursor,
    /// Whether the block's `HELP` is written. A family without any value has none.
    is_described: bool,
    /// The block's text, if the index has not kept it.
    own_text: FamilyText,
    writer: Writer,
}

/// Holds the parts of lines that repeat, so that a line is two or three copies and a number.
#[derive(Default)]
struct Writer {
    is_open_metrics: bool,
    /// The bounds of the block's last histogram whose buckets were not those of its first.
    other_bounds: BoundsText,
    /// What the lines of one histogram's buckets have besides their bounds and counts.
    labels: Vec<u8>,
    /// The label that the value of one info series brings.
    state: String,
}

impl TextEncoder {
    pub fn new(by_family: Arc<SamplesByFamily>, is_open_metrics: bool) -> Self {
        Self {
            by_family,
            block: 0,
            cursor: Cursor::default(),
            is_described: false,
            own_text: FamilyText::default(),
            writer: Writer {
                is_open_metrics,
                ..Writer::default()
            },
        }
    }

    /// Writes the block's description, unless it has no sample. Returns whether it has one.
    fn describe(&mut self, text: &mut Vec<u8>) -> bool {
        let (block, is_open_metrics) = (self.block, self.writer.is_open_metrics);
        let mut first = None;
        self.by_family.visit(block, &mut Cursor::default(), |it| {
            first = Some(it.value);
            false
        });
        let Some(first) = first else {
            return false;
        };
        let texts = self.by_family.texts();
        let family_text = texts.get(block, is_open_metrics).unwrap_or_else(|| {
            let (family, own) = (self.by_family.family(block), &mut self.own_text);
            own.render(family, buckets_of(first), is_open_metrics);
            texts.offer(block, is_open_metrics, own);
            own
        });
        text.extend_from_slice(family_text.description());
        self.writer.other_bounds.clear();
        true
    }

    /// Writes the block's samples until the chunk is full. Returns whether the block's end was reached.
    fn write_samples(&mut self, text: &mut Vec<u8>) -> bool {
        let (family, texts) = (self.by_family.family(self.block), self.by_family.texts());
        let kept = texts.get(self.block, self.writer.is_open_metrics);
        let family_text = kept.unwrap_or(&self.own_text);
        let (name, kind, writer) = (family_text.name(), family.kind(), &mut self.writer);
        self.by_family
            .visit(self.block, &mut self.cursor, |sample| {
                let start = text.len();
                match (kind, sample.value) {
                    (Kind::Info, _) | (_, StoredValue::Other(Value::State(_))) => {
                        writer.write_info(text, family.name(), sample)
                    }
                    (_, StoredValue::Number(number)) => {
                        name.append_to(text);
                        append_labels(text, [sample.identity, sample.labels]);
                        append_value(text, number);
                    }
                    (_, StoredValue::Other(value)) => {
                        writer.write_histogram(text, family_text, sample, value)
                    }
                }
                if family.needs_quotes() {
                    move_names_into_braces(text, start, family.name().len());
                }
                text.len() < CHUNK_LENGTH
            })
    }
}

impl Iterator for TextEncoder {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        let blocks = self.by_family.block_count();
        let mut text = (self.block <= blocks).then(|| Vec::with_capacity(CHUNK_LENGTH + 8192))?;
        while self.block < blocks {
            self.is_described = self.is_described || self.describe(&mut text);
            let has_ended = !self.is_described || self.write_samples(&mut text);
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
    #[inline(never)]
    fn write_info(&mut self, text: &mut Vec<u8>, name: &str, sample: TargetSample<'_>) {
        self.state.clear();
        if let StoredValue::Other(value) = sample.value
            && let Some((name, value)) = value.state_beside(sample.labels.label_text())
        {
            render_label(&mut self.state, name, value);
        }
        append(text, [name, "_info"]);
        let state = Part::from(&*self.state);
        // `prometheus-client` puts a label that the value brings first in one format, and last in the other.
        match self.is_open_metrics {
            true => append_labels(text, [state, sample.identity, sample.labels]),
            false => append_labels(text, [sample.identity, sample.labels, state]),
        }
        append_value(text, Number::Int(1));
    }

    #[inline(never)]
    fn write_histogram(
        &mut self,
        text: &mut Vec<u8>,
        family: &FamilyText,
        sample: TargetSample<'_>,
        value: &Value,
    ) {
        let (counts, sum) = match value {
            Value::Distribution(it) => (&it.counts[..], it.sum),
            Value::Observations { sum, count } => (&[count.unsigned_abs()][..], *sum),
            Value::Number(_) | Value::State(_) => return,
        };
        let (name, buckets) = (family.name(), buckets_of(sample.value));
        let (is_open_metrics, labels) = (self.is_open_metrics, [sample.identity, sample.labels]);
        let totals = |text: &mut Vec<u8>| {
            name.append_to(text);
            append(text, ["_sum"]);
            append_labels(text, labels);
            append_value(text, Number::Float(sum));
            name.append_to(text);
            append(text, ["_count"]);
            append_labels(text, labels);
            append_value(text, Number::Int(counts.iter().sum::<u64>() as i64));
        };
        // OpenMetrics forbids `_sum` and `_count` if observations can be negative.
        let lowest = buckets.and_then(|it| it.bounds().first());
        if is_open_metrics && sum >= 0.0 && lowest.is_none_or(|&bound| bound >= 0.0) {
            totals(text);
        }

        self.labels.clear();
        if is_open_metrics {
            self.labels.push(b',');
            labels.iter().for_each(|it| it.append_to(&mut self.labels));
            self.labels.pop();
            append(&mut self.labels, ["} "]);
        } else {
            name.append_to(&mut self.labels);
            append(&mut self.labels, ["_bucket{"]);
            labels.iter().for_each(|it| it.append_to(&mut self.labels));
        }
        let range = pad(&mut self.labels);
        let of_series = Part::of(&self.labels, range);
        let mut bounds = &family.bounds;
        if !bounds.is_for(buckets) {
            if !self.other_bounds.is_for(buckets) {
                self.other_bounds.render(name, buckets, is_open_metrics);
            }
            bounds = &self.other_bounds;
        }
        let mut below = 0;
        for (bound, count) in bounds.parts().zip(counts) {
            let [first, second] = match is_open_metrics {
                true => [bound, of_series],
                false => [of_series, bound],
            };
            first.append_to(text);
            second.append_to(text);
            below += count;
            append_value(text, Number::Int(below as i64));
        }
        if !is_open_metrics {
            totals(text);
        }
    }
}

/// A histogram without buckets has only `+Inf`.
fn buckets_of(value: StoredValue<'_>) -> Option<&Buckets> {
    match value {
        StoredValue::Other(Value::Distribution(it)) => Some(&it.buckets),
        _ => None,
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
