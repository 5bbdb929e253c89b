//! A schema says what a reader's rows mean: which series they give, and how each is computed.

use std::any::Any;
use std::sync::Arc;

use super::{
    Activity, Buckets, CounterId, Family, Labels, Lookup, Problem, Row, RuntimeName, Scale,
    SumCount, Value, names,
};

/// Computes a series from one read. `None` leaves the series out.
pub type Formula = Arc<dyn Fn(&Row) -> Option<Value> + Send + Sync>;

/// What a [`Computation::Stateful`] remembers, in a type that only its formula knows.
pub type FormulaState = Option<Box<dyn Any + Send>>;

pub type Stateful = Arc<dyn Fn(&mut FormulaState, &Row) -> Option<Value> + Send + Sync>;

pub type SumCountFormula = Arc<dyn Fn(&Row) -> Option<SumCount> + Send + Sync>;

/// How a series comes from rows.
#[derive(Clone)]
pub enum Computation {
    Formula(Formula),
    /// The value is served even if it falls or is not finite, since no race can have made it.
    Exact(Formula),
    /// A total that wraps at 32 bits.
    Wrapping(Formula),
    /// Computed from one read and from what the earlier ones left.
    Stateful(Stateful),
    /// A histogram that is estimated from how a total and a count grow.
    SumCount(SumCountSpec),
}

#[derive(Clone)]
pub struct SumCountSpec {
    pub probe: SumCountFormula,
    pub is_time: bool,
    /// Whether an operation can add nothing to the total.
    pub may_be_zero: bool,
    /// Whether sum and count must equal the region's, with what came before we attached.
    pub is_whole_life: bool,
    /// With `None`, the buckets are those of `[sampler]`.
    pub buckets: Option<Buckets>,
}

/// One series that a reader offers.
#[derive(Clone)]
pub struct SeriesDefinition {
    /// The id stays the same from one schema of a reader to the next, whatever rules call the series.
    pub id: u64,
    pub family: Family,
    pub labels: Labels,
    pub computation: Computation,
    pub scale: Scale,
    /// The sampler follows the series whenever one of these moves.
    pub watched: Vec<CounterId>,
    /// For a histogram that the program keeps itself, how many bounds it has below `+Inf`.
    pub bounds: u32,
}

impl SeriesDefinition {
    pub fn new(family: &Family, labels: impl Into<Labels>, computation: Computation) -> Self {
        let mut definition = Self {
            id: 0,
            family: family.clone(),
            labels: labels.into(),
            computation,
            scale: Scale::ONE,
            watched: Vec::new(),
            bounds: 0,
        };
        definition.id = definition.key();
        definition
    }

    /// Returns a hash that is equal for two definitions that would be one series.
    pub fn key(&self) -> u64 {
        let name = self.family.full_name();
        let mut labels: Vec<_> = self
            .labels
            .iter()
            .map(|(name, value)| [&**name, &**value])
            .collect();
        labels.sort_unstable();
        names::stable_hash(
            [[self.family.origin(), &name]]
                .into_iter()
                .chain(labels)
                .flatten(),
        )
    }

    #[must_use]
    pub fn with_bounds(mut self, bounds: usize) -> Self {
        self.bounds = u32::try_from(bounds).unwrap_or(u32::MAX);
        self
    }

    pub fn watch(&mut self, cells: impl IntoIterator<Item = CounterId>) -> &mut Self {
        self.watched.extend(cells);
        self
    }
}

/// A number as its runtime names it, for rules to match. A string is never one.
pub struct RawCounter {
    pub name: String,
    /// If a rule makes the counter a total, that is the sum of these cells.
    pub cells: Vec<CounterId>,
    pub series: RawSeries,
}

pub enum RawSeries {
    /// The series at this index of the schema is this counter and no other.
    Own(usize),
    /// What the counter becomes if a rule exports it.
    Spare(Box<SeriesDefinition>),
}

/// What a region tells about its writer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReaderInfo {
    /// The name of the program, which never holds its arguments.
    pub program: Option<String>,
    pub version: Option<String>,
    pub runtime: Option<RuntimeName>,
    /// When the writer started, in Unix time.
    pub started: Option<f64>,
    /// The results of the operator's lookups that the region records.
    pub looked_up: Vec<(Lookup, String)>,
}

/// What a reader's rows mean. It is rebuilt only when the layout of the region changes.
#[derive(Default)]
pub struct Schema {
    pub info: ReaderInfo,
    /// This differs between two writers of one file, so that the second inherits nothing.
    pub life: i64,
    pub series: Vec<SeriesDefinition>,
    /// The counters that rules can match. It is empty unless there are rules.
    pub raw: Vec<RawCounter>,
    pub activity: Option<Activity>,
    /// What is missing from `series`, and why.
    pub problems: Vec<Problem>,
}

impl Schema {
    pub fn define<V: Into<Value>>(
        &mut self,
        family: &Family,
        labels: impl Into<Labels>,
        compute: impl Fn(&Row) -> Option<V> + Send + Sync + 'static,
    ) -> &mut SeriesDefinition {
        self.add(SeriesDefinition::new(
            family,
            labels,
            Computation::Formula(formula(compute)),
        ))
    }

    /// Defines a series with a state of its own. `step` must give the same result if it is shown one row twice.
    pub fn define_stateful<S: Default + Send + 'static>(
        &mut self,
        family: &Family,
        labels: impl Into<Labels>,
        step: impl Fn(&mut S, &Row) -> Option<i64> + Send + Sync + 'static,
    ) -> &mut SeriesDefinition {
        let stateful = move |formula_state: &mut FormulaState, row: &Row| {
            let state = formula_state.get_or_insert_with(|| Box::new(S::default()));
            step(state.downcast_mut()?, row).map(Value::from)
        };
        self.add(SeriesDefinition::new(
            family,
            labels,
            Computation::Stateful(Arc::new(stateful)),
        ))
    }

    pub fn add(&mut self, definition: SeriesDefinition) -> &mut SeriesDefinition {
        let index = self.series.len();
        self.series.push(definition);
        &mut self.series[index]
    }
}

pub fn formula<V: Into<Value>>(
    compute: impl Fn(&Row) -> Option<V> + Send + Sync + 'static,
) -> Formula {
    Arc::new(move |row| compute(row).map(Into::into))
}
