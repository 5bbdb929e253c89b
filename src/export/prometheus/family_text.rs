//! What the text formats write for a family in every scrape: its `HELP`, `TYPE` and `UNIT` lines, its
//! samples' name, and its buckets' bounds. It is rendered once, and kept with the index of families.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::line_parts::{Part, append, pad};
use crate::model::{Buckets, Family, Kind, Unit};

#[derive(Clone, Default)]
pub struct FamilyText {
    /// The name, and then the description.
    text: Vec<u8>,
    name_length: usize,
    /// For a histogram, the bounds of its first sample. Later ones nearly always have the same.
    pub bounds: BoundsText,
}

/// For each bucket of a histogram, the part of its line with `le`.
#[derive(Clone, Default)]
pub struct BoundsText {
    /// What it was rendered for, if it has been. The inner `None` is a histogram with only `+Inf`.
    buckets: Option<Option<Buckets>>,
    text: Vec<u8>,
    ranges: Vec<Range<usize>>,
}

/// For each block of an index, its text in the plain format and in OpenMetrics.
#[derive(Default)]
pub struct FamilyTexts {
    texts: Vec<[OnceLock<Box<FamilyText>>; 2]>,
    bytes: AtomicUsize,
    max_bytes: usize,
}

impl FamilyTexts {
    pub fn within(max_bytes: usize, blocks: usize) -> Self {
        let bytes = blocks * size_of::<[OnceLock<Box<FamilyText>>; 2]>();
        if bytes > max_bytes {
            return Self::default();
        }
        Self {
            texts: vec![Default::default(); blocks],
            bytes: bytes.into(),
            max_bytes,
        }
    }

    pub fn get(&self, block: usize, is_open_metrics: bool) -> Option<&FamilyText> {
        Some(self.texts.get(block)?[usize::from(is_open_metrics)].get()?)
    }

    /// Keeps a copy of `text` if there is room for it.
    pub fn offer(&self, block: usize, is_open_metrics: bool, text: &FamilyText) {
        let grow = |bytes| Some(bytes + text.heap_bytes()).filter(|&it| it <= self.max_bytes);
        if self.bytes.fetch_update(Relaxed, Relaxed, grow).is_ok() {
            self.texts[block][usize::from(is_open_metrics)].get_or_init(|| Box::new(text.clone()));
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }
}

impl FamilyText {
    /// `buckets` are those of its first sample. A family's name and help never need escaping.
    pub fn render(&mut self, family: &Family, buckets: Option<&Buckets>, is_open_metrics: bool) {
        let text = &mut self.text;
        text.clear();
        append(text, [family.name(), family.suffix()]);
        self.name_length = text.len();
        let quote = if family.needs_quotes() { "\"" } else { "" };
        let (ending, kind) = match (family.kind(), is_open_metrics) {
            (Kind::Info, false) => ("_info", Kind::Gauge.as_str()),
            (kind, false) => (family.suffix(), kind.as_str()),
            // OpenMetrics allows no counter without `_total`.
            _ if family.is_bare() => ("", "unknown"),
            (kind, true) => ("", kind.as_str()),
        };
        let unit = family.stem_and_unit().1.filter(|_| is_open_metrics);
        append(text, ["# HELP "]);
        let start = text.len();
        append(text, [quote, family.name(), ending, quote, " "]);
        let name = start..text.len();
        append(text, [family.help(), "\n# TYPE "]);
        text.extend_from_within(name.clone());
        append(text, [kind, "\n"]);
        if let Some(unit) = unit.map(Unit::suffix) {
            append(text, ["# UNIT "]);
            text.extend_from_within(name);
            append(text, [&unit[1..], "\n"]);
        }
        match family.kind() {
            Kind::Histogram => {
                self.bounds
                    .render(Part::from(family.name()), buckets, is_open_metrics)
            }
            _ => self.bounds.clear(),
        }
    }

    /// The name of its samples, or for a histogram how those begin.
    pub fn name(&self) -> Part<'_> {
        Part::of(&self.text, 0..self.name_length)
    }

    /// Its `HELP`, `TYPE` and `UNIT` lines.
    pub fn description(&self) -> &[u8] {
        &self.text[self.name_length..]
    }

    fn heap_bytes(&self) -> usize {
        // The allocator adds up to 24 bytes to the box and to each of its three vectors.
        const OVERHEAD: usize = 4 * 24;
        // Each bound has a range here, and a number in the buckets that this keeps alive.
        let of_bounds = self.bounds.text.len() + 24 * self.bounds.ranges.len();
        size_of::<Self>() + OVERHEAD + self.text.len() + of_bounds
    }
}

impl BoundsText {
    #[inline]
    pub fn is_for(&self, buckets: Option<&Buckets>) -> bool {
        self.buckets.as_ref().map(Option::as_ref) == Some(buckets)
    }

    #[inline]
    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        self.ranges
            .iter()
            .map(|it| Part::of(&self.text, it.clone()))
    }

    pub fn clear(&mut self) {
        self.buckets = None;
        self.text.clear();
        self.ranges.clear();
    }

    pub fn render(&mut self, name: Part<'_>, buckets: Option<&Buckets>, is_open_metrics: bool) {
        self.clear();
        let text = &mut self.text;
        let bounds = buckets.into_iter().flat_map(Buckets::bounds).copied();
        for bound in bounds.map(Some).chain([None]) {
            let start = text.len();
            if is_open_metrics {
                name.append_to(text);
                append(text, ["_bucket{"]);
            }
            append(text, ["le=\""]);
            match bound {
                None => append(text, ["+Inf"]),
                // Prometheus 2 stores a bound as it is spelled, so each format must use its customary spelling.
                Some(it) if is_open_metrics => append(text, [dtoa::Buffer::new().format(it)]),
                Some(it) => append(text, [&format_as_go(it)]),
            }
            append(text, [if is_open_metrics { "\"" } else { "\"} " }]);
            self.ranges.push(start..text.len());
        }
        pad(text);
        self.buckets = Some(buckets.cloned());
    }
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
