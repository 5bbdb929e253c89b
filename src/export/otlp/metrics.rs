//! Works out what a table's series have in every point: the semconv mapping, the header of each
//! metric, the encoded attributes and the stream's key. Targets that share a table share this work.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::points::PointKind;
use super::protobuf::{AnyValue, put_attribute, put_bytes};
use crate::model::{
    Convention, Family, Form, Kind, LabelText, Number, Section, SeriesTable, Translation, Unit,
    Value, keyed_hash,
};

/// A table is prepared in chunks of about this many bytes, so that a large one takes little memory.
const CHUNK_BYTES: usize = 64 << 10;
const MAX_CACHED_BYTES: usize = 512 << 10;

/// Consecutive series of a table, prepared for encoding.
#[derive(Default)]
pub struct Chunk<'a> {
    pub metrics: Vec<Metric<'a>>,
    series: Vec<Series>,
    /// The headers and attributes.
    bytes: Vec<u8>,
    /// The position in the table at which the next chunk begins.
    pub next: Option<u32>,
}

/// The series of one family, in one of the forms in which they are pushed.
pub struct Metric<'a> {
    /// The index of the family's group in the table.
    pub group: usize,
    pub kind: PointKind,
    /// `None` means the family's Prometheus name and labels.
    pub translation: Option<&'a Translation>,
    header: Range<usize>,
    series: Range<usize>,
}

pub struct Series {
    pub position: u32,
    /// For a total, a hash of its name and labels.
    pub stream_key: u64,
    attributes: Range<usize>,
}

impl<'a> Chunk<'a> {
    fn new(table: &SeriesTable, conventions: &[&'a Convention], first: u32) -> Self {
        let mut chunk = Self::default();
        let first_group = table.groups.partition_point(|it| it.series.end <= first);
        for (index, group) in table.groups.iter().enumerate().skip(first_group) {
            let start = group.series.start.max(first);
            let mut room = CHUNK_BYTES.saturating_sub(chunk.heap_bytes());
            let fits = |&position: &u32| {
                let had_room = room > 0;
                room = room.saturating_sub(size_of::<Series>() + table.labels(position).0.len());
                had_room
            };
            let end = start + (start..group.series.end).take_while(fits).count() as u32;
            if start < end {
                for translation in forms(&group.family, conventions) {
                    chunk.add(table, index, start..end, translation);
                }
            }
            if end < group.series.end {
                chunk.next = Some(end);
                break;
            }
        }
        // A request joins neighbours with equal headers, as two families can be one instrument.
        let instrument = |it: &Metric<'_>| it.translation.map(|it| it.instrument.name);
        chunk.metrics.sort_by_key(instrument);
        chunk
    }

    pub fn header(&self, metric: &Metric<'_>) -> &[u8] {
        &self.bytes[metric.header.clone()]
    }

    pub fn series(&self, metric: &Metric<'_>) -> &[Series] {
        &self.series[metric.series.clone()]
    }

    pub fn attributes(&self, series: &Series) -> &[u8] {
        &self.bytes[series.attributes.clone()]
    }

    fn heap_bytes(&self) -> usize {
        size_of_val(&*self.metrics) + size_of_val(&*self.series) + self.bytes.len()
    }

    fn add(
        &mut self,
        table: &SeriesTable,
        group: usize,
        positions: Range<u32>,
        translation: Option<&'a Translation>,
    ) {
        let family = &table.groups[group].family;
        let name = translation.map_or_else(
            || family.full_name().into(),
            |it| Cow::from(it.instrument.name),
        );
        let header_start = self.bytes.len();
        put_header(&name, family, translation, &mut self.bytes);
        let metric = Metric {
            group,
            kind: match family.kind() {
                Kind::Histogram => PointKind::Histogram,
                Kind::Counter => PointKind::Counter,
                Kind::Gauge if translation.is_none_or(|it| it.stays_gauge) => PointKind::Gauge,
                Kind::Gauge | Kind::Info => PointKind::UpDown,
            },
            translation,
            header: header_start..self.bytes.len(),
            series: self.series.len()..self.series.len() + positions.len(),
        };
        for position in positions {
            let (labels, start) = (table.labels(position), self.bytes.len());
            metric.put_attributes(labels, &mut self.bytes);
            self.series.push(Series {
                position,
                stream_key: match metric.kind.is_total() {
                    true => keyed_hash((&name, labels.unordered_hash())),
                    false => 0,
                },
                attributes: start..self.bytes.len(),
            });
        }
        self.metrics.push(metric);
    }
}

impl Metric<'_> {
    /// Appends the attributes that stand for one label.
    pub fn put_label(&self, name: &str, value: &str, buffer: &mut Vec<u8>) {
        let field = self.kind.attributes_field();
        let mut put = |key, value: &str| put_attribute(field, key, AnyValue::Text(value), buffer);
        match self.translation.and_then(|it| (it.relabel)(name, value)) {
            Some(pairs) => pairs.iter().for_each(|(key, value)| put(key, value)),
            None => put(name, value),
        }
    }

    fn put_attributes(&self, labels: LabelText<'_>, buffer: &mut Vec<u8>) {
        for (name, value) in labels.iter() {
            self.put_label(name, &value, buffer);
        }
        if let Some((key, value)) = self.translation.and_then(|it| it.text_attribute) {
            put_attribute(
                self.kind.attributes_field(),
                key,
                AnyValue::Text(value),
                buffer,
            );
        }
        if let Some((key, value)) = self.translation.and_then(|it| it.bool_attribute) {
            put_attribute(
                self.kind.attributes_field(),
                key,
                AnyValue::Bool(value),
                buffer,
            );
        }
    }

    /// Applies the translation's subtraction, which takes a value from `sections`. A negative result
    /// means "no limit", which the conventions express by omitting the point.
    pub fn translate(
        &self,
        value: Value,
        labels: LabelText<'_>,
        sections: &[Section],
    ) -> Option<Value> {
        if self.translation.is_some_and(|it| !(it.selects)(labels)) {
            return None;
        }
        let (Some(translation), &Value::Number(Number::Int(mut number))) =
            (self.translation, &value)
        else {
            return Some(value);
        };
        let groups_of = |family: &'static Family| {
            sections.iter().filter_map(move |section| {
                let mut groups = section.table.groups.iter();
                Some((
                    section,
                    groups.find(|it| it.family.name() == family.name())?,
                ))
            })
        };
        if translation
            .superseded_by
            .is_some_and(|it| groups_of(it).next().is_some())
        {
            return None;
        }
        if let Some(family) = translation.subtrahend {
            // A rule may have added labels to only one of the two.
            let agrees = |other: LabelText<'_>| {
                other
                    .iter()
                    .all(|(name, value)| labels.get(name).is_none_or(|it| it == value))
            };
            let subtrahend = groups_of(family).find_map(|(section, group)| {
                let mut series = group
                    .series
                    .clone()
                    .filter(|&it| agrees(section.table.labels(it)));
                series.find_map(|it| section.value(group, it))
            });
            let Value::Number(Number::Int(subtrahend)) = *subtrahend? else {
                return None;
            };
            number = number.checked_sub(subtrahend)?;
        }
        (number >= 0).then(|| number.into())
    }
}

/// Lists the forms in which a family is pushed. `None` means its Prometheus name and labels.
fn forms<'a>(family: &Family, conventions: &[&'a Convention]) -> Vec<Option<&'a Translation>> {
    let applies =
        |it: &&&Convention| it.family.name() == family.name() && it.family.kind() == family.kind();
    let mut conventions = conventions.iter().filter(applies).peekable();
    if conventions.peek().is_none() {
        return vec![None];
    }
    let forms = conventions.filter_map(|convention| match &convention.form {
        Form::Omitted => None,
        Form::Unchanged => Some(None),
        Form::Translated(translation) => Some(Some(translation)),
    });
    forms.collect()
}

/// Appends the fields of a `Metric`, without its data.
fn put_header(
    name: &str,
    family: &Family,
    translation: Option<&Translation>,
    buffer: &mut Vec<u8>,
) {
    const NAME: u32 = 1;
    const DESCRIPTION: u32 = 2;
    const UNIT: u32 = 3;
    const METADATA: u32 = 12;
    let (unit, description) = match (translation, family.stem_and_unit().1) {
        (Some(Translation { instrument, .. }), _) => (instrument.unit, instrument.description),
        (None, Some(Unit::Seconds)) => ("s", family.help()),
        (None, Some(Unit::Bytes)) => ("By", family.help()),
        (None, Some(Unit::Ratio)) => ("1", family.help()),
        (None, None) => ("", family.help()),
    };
    for (field, text) in [(NAME, name), (DESCRIPTION, description), (UNIT, unit)] {
        if !text.is_empty() {
            put_bytes(field, text.as_bytes(), buffer);
        }
    }
    if translation.is_none() {
        let kind = AnyValue::Text(family.kind().as_str());
        put_attribute(METADATA, "prometheus.type", kind, buffer);
    }
}

/// Keeps, for one push, the chunks of the tables that targets still to come will need. It knows a
/// table by its address, which the snapshot keeps from being reused.
#[derive(Default)]
pub struct ChunkCache<'a> {
    uses_left: FxHashMap<*const SeriesTable, usize>,
    /// The key is a table, the target's sources, which decide the conventions, and a position.
    chunks: FxHashMap<(*const SeriesTable, &'a str, u32), Rc<Chunk<'a>>>,
    bytes: usize,
}

impl<'a> ChunkCache<'a> {
    pub fn new(sections: impl Iterator<Item = &'a Section>) -> Self {
        let mut cache = Self::default();
        for section in sections {
            *cache
                .uses_left
                .entry(Arc::as_ptr(&section.table))
                .or_default() += 1;
        }
        cache
    }

    /// Returns the chunk that begins at the position `first`.
    pub fn get(
        &mut self,
        table: &SeriesTable,
        sources: &'a str,
        conventions: &[&'a Convention],
        first: u32,
    ) -> Rc<Chunk<'a>> {
        let key = (std::ptr::from_ref(table), sources, first);
        let uses_left = self.uses_left.entry(key.0).or_default();
        *uses_left = uses_left.saturating_sub(usize::from(first == 0));
        if let Some(chunk) = self.chunks.get(&key).map(Rc::clone) {
            if *uses_left == 0 {
                self.chunks.remove(&key);
                self.bytes -= chunk.heap_bytes();
            }
            return chunk;
        }
        let chunk = Rc::new(Chunk::new(table, conventions, first));
        if *uses_left > 0 && self.bytes + chunk.heap_bytes() <= MAX_CACHED_BYTES {
            self.bytes += chunk.heap_bytes();
            self.chunks.insert(key, Rc::clone(&chunk));
        }
        chunk
    }
}
