//! Lets a source list its series and their values in one place. The schema is made anew only when the list changes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{
    Computation, CounterId, Definition, Family, LabelText, Number, ReaderInfo, Row, Schema,
    SeriesList, formula, keyed_hash, keyed_hasher, render_label, series_id,
};

pub struct SampleTable {
    version: String,
    numbers: Vec<Option<Number>>,
    /// A hash of everything in the latest schema.
    layout: Option<u64>,
    new_schema: Option<Schema>,
}

impl SampleTable {
    pub fn new(version: &str) -> Self {
        Self {
            version: version.into(),
            numbers: Vec::new(),
            layout: None,
            new_schema: None,
        }
    }

    /// `list` may be called twice, and must add the same both times.
    pub fn fill(&mut self, list: impl Fn(&mut Samples)) {
        let mut samples = Samples::new(None);
        list(&mut samples);
        let layout = Some(samples.layout.finish());
        if std::mem::replace(&mut self.layout, layout) != layout {
            samples = Samples::new(Some(ListBuilder::default()));
            list(&mut samples);
        }
        self.numbers = samples.numbers;
        if let Some(ListBuilder { mut list, .. }) = samples.builder {
            list.closure_hash = Some(0);
            let info = ReaderInfo {
                version: Some(self.version.clone()),
                notes: samples.notes,
                ..ReaderInfo::default()
            };
            self.new_schema = Some(Schema {
                info,
                series: Arc::new(list),
                ..Schema::default()
            });
        }
    }

    /// Gives the result of `Reader::read` for the last `fill`.
    pub fn take(&mut self, row: &mut Row) -> Option<Arc<Schema>> {
        row.clear();
        row.numbers = std::mem::take(&mut self.numbers);
        self.new_schema.take().map(Arc::new)
    }

    pub fn forget_layout(&mut self) {
        self.layout = None;
    }
}

pub struct Samples {
    numbers: Vec<Option<Number>>,
    layout: DefaultHasher,
    generation: u32,
    notes: Vec<&'static str>,
    builder: Option<ListBuilder>,
}

#[derive(Default)]
struct ListBuilder {
    list: SeriesList,
    definitions: FxHashMap<Family, usize>,
    ids: FxHashSet<u64>,
}

#[derive(Clone, Copy)]
enum Treatment {
    Usual,
    Exact,
    Sampled,
}

type Labels<'a> = &'a [(&'a str, &'a str)];

impl Samples {
    fn new(builder: Option<ListBuilder>) -> Self {
        Self {
            numbers: Vec::new(),
            layout: keyed_hasher(),
            generation: 0,
            notes: Vec::new(),
            builder,
        }
    }

    /// Says that the totals from here on start again from zero whenever `key` changes.
    pub fn restart_with(&mut self, key: impl Hash) {
        self.generation = keyed_hash(key) as u32;
    }

    /// A series that only comes and goes should be added with `None`, which keeps the schema.
    pub fn add(&mut self, family: &Family, labels: Labels<'_>, value: impl Sample) {
        self.push(family, labels, value.number(), Treatment::Usual);
    }

    /// Adds a total that often starts again, and that no race can make fall.
    pub fn add_exact(&mut self, family: &Family, labels: Labels<'_>, value: impl Sample) {
        self.push(family, labels, value.number(), Treatment::Exact);
    }

    /// Adds a series for which the reader must be polled between scrapes.
    pub fn add_sampled(&mut self, family: &Family, labels: Labels<'_>, value: impl Sample) {
        self.push(family, labels, value.number(), Treatment::Sampled);
    }

    /// Tells the operator, in `list`, which setting of the server would give more series.
    pub fn note(&mut self, text: &'static str) {
        if !self.notes.contains(&text) {
            text.hash(&mut self.layout);
            self.notes.push(text);
        }
    }

    fn push(
        &mut self,
        family: &Family,
        labels: Labels<'_>,
        value: Option<Number>,
        treatment: Treatment,
    ) {
        (family.name(), family.kind(), labels, self.generation).hash(&mut self.layout);
        if let Some(ListBuilder {
            list,
            definitions,
            ids,
        }) = &mut self.builder
        {
            let mut text = String::new();
            labels
                .iter()
                .for_each(|(name, value)| render_label(&mut text, name, value));
            if ids.insert(series_id(family, LabelText(&text))) {
                let definition = *definitions
                    .entry(family.clone())
                    .or_insert_with(|| list.add_definition(define(family, treatment)));
                list.add_series(
                    definition,
                    LabelText(&text),
                    self.numbers.len(),
                    self.generation,
                );
            }
        }
        self.numbers.push(value);
    }
}

fn define(family: &Family, treatment: Treatment) -> Definition {
    let value = formula(|row| row.number(CounterId(0)));
    match treatment {
        Treatment::Usual => Definition::new(family, Computation::Formula(value)),
        Treatment::Exact => Definition::new(family, Computation::Exact(value)),
        Treatment::Sampled => Definition {
            watched: vec![CounterId(0)],
            ..Definition::new(family, Computation::Formula(value))
        },
    }
}

/// A value for a series, which is absent if this gives `None`.
pub trait Sample {
    fn number(self) -> Option<Number>;
}

impl Sample for u64 {
    /// No count gets to 2^63. Such a value is a gauge that has dipped below zero, or damage.
    fn number(self) -> Option<Number> {
        self.try_into().ok().map(Number::Int)
    }
}

impl Sample for u32 {
    fn number(self) -> Option<Number> {
        Some(Number::Int(self.into()))
    }
}

impl Sample for bool {
    fn number(self) -> Option<Number> {
        Some(Number::Int(self.into()))
    }
}

impl Sample for f64 {
    fn number(self) -> Option<Number> {
        self.is_finite().then_some(Number::Float(self))
    }
}

impl<T: Sample> Sample for Option<T> {
    fn number(self) -> Option<Number> {
        self?.number()
    }
}
