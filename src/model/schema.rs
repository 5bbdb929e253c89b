use std::any::Any;
use std::sync::Arc;

use super::{
    Activity, Buckets, CounterId, Family, Kind, Labels, Lookup, Problem, Row, RuntimeName, Scale,
    SumCount, Value, names,
};

/// Computes a series from one read. `None` leaves the series out.
pub type Formula = Arc<dyn Fn(&Row) -> Option<Value> + Send + Sync>;

/// What a [`Computation::Stateful`] remembers, of a type that only the fold knows.
pub type FormulaState = Option<Box<dyn Any + Send>>;

pub type Stateful = Arc<dyn Fn(&mut FormulaState, &Row) -> Option<Value> + Send + Sync>;

pub type SumCountFormula = Arc<dyn Fn(&Row) -> Option<SumCount> + Send + Sync>;

/// How a series comes from rows.
#[derive(Clone)]
pub enum Computation {
    Formula(Formula),
    /// Served as it is, though it falls or is not finite: no race or truncation can have made it.
    Exact(Formula),
    /// A total that wraps at 32 bits.
    Wrapping(Formula),
    /// Computed from one read and from what the earlier ones left.
    Stateful(Stateful),
    /// A histogram, recovered from how a total and a count grow.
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
    /// `None` for the defaults.
    pub buckets: Option<Buckets>,
}

/// One series that a reader offers.
#[derive(Clone)]
pub struct SeriesDefinition {
    /// The same from one schema of a reader to the next, whatever rules call the series.
    pub id: u64,
    pub family: Family,
    pub labels: Labels,
    pub computation: Computation,
    pub scale: Scale,
    /// The sampler follows the series whenever one of these moves.
    pub watched: Vec<CounterId>,
    /// How many lines of a scrape it takes.
    pub lines: u32,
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
            lines: 1,
        };
        definition.id = definition.key();
        definition.lines = match (family.kind(), &definition.computation) {
            // With the default buckets, and its count of estimates.
            (_, Computation::SumCount(_)) => 24,
            (Kind::Histogram, _) => 3,
            _ => 1,
        };
        definition
    }

    /// Equal for two definitions that would be one series.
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

    /// For a histogram with that many bounds below `+Inf`.
    #[must_use]
    pub fn with_bounds(mut self, bounds: usize) -> Self {
        self.lines = u32::try_from(bounds + 3).unwrap_or(u32::MAX);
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
    /// As a total, it is their sum.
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
    /// Never its arguments.
    pub program: Option<String>,
    pub version: Option<String>,
    pub runtime: Option<RuntimeName>,
    /// In Unix time.
    pub started: Option<f64>,
    /// What it records of the values that the operator asked for.
    pub looked_up: Vec<(Lookup, String)>,
}

/// What a reader's rows mean. It is rebuilt only when the layout of the region changes.
#[derive(Default)]
pub struct Schema {
    pub info: ReaderInfo,
    /// Differs between two writers of one file, so that the second inherits nothing.
    pub life: i64,
    pub series: Vec<SeriesDefinition>,
    /// Empty unless there are rules.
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

    /// `step` must give the same result if it is shown one row twice.
    pub fn fold<S: Default + Send + 'static>(
        &mut self,
        family: &Family,
        labels: impl Into<Labels>,
        step: impl Fn(&mut S, &Row) -> Option<i64> + Send + Sync + 'static,
    ) -> &mut SeriesDefinition {
        let fold = move |formula_state: &mut FormulaState, row: &Row| {
            let state = formula_state.get_or_insert_with(|| Box::new(S::default()));
            step(state.downcast_mut()?, row).map(Value::from)
        };
        self.add(SeriesDefinition::new(
            family,
            labels,
            Computation::Stateful(Arc::new(fold)),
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
