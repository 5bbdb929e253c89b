//! A definition says how the values of one or more series are computed from a row.

use std::any::Any;
use std::sync::Arc;

use super::{Buckets, CounterId, Family, Row, Scale, SumCount, Utf8Label, Value};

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

/// What some series of one family have in common. They differ in their labels, and in where their
/// counters begin in a row. Every [`CounterId`] here counts from there.
#[derive(Clone)]
pub struct Definition {
    pub family: Family,
    pub computation: Computation,
    pub scale: Scale,
    /// The sampler follows a series whenever one of these moves.
    pub watched: Vec<CounterId>,
    /// For a histogram that the program keeps itself, how many bounds it has below `+Inf`.
    pub bounds: u32,
    /// How many counters each series has to itself. With 0, its counters are shared with other
    /// series, and come before all counters that are not.
    pub own_counters: u32,
    /// What rules can match it by, besides its name.
    pub raw: Option<Arc<RawCounter>>,
    /// Whether it is served only if a rule exports it.
    pub is_spare: bool,
    /// Whether its value, when it has one, replaces that of the same series from an earlier reader. An
    /// info series replaces that of its family, whatever their labels.
    pub overrides: bool,
    /// The label names of its series as their program spelled them, where that takes UTF-8 names.
    pub utf8_labels: Box<[Utf8Label]>,
}

/// A number as its runtime names it, for rules to match. A string is never one.
#[derive(Hash)]
pub struct RawCounter {
    pub name: String,
    /// If a rule makes the counter a total, that is the sum of these cells.
    pub cells: Vec<CounterId>,
}

impl Definition {
    pub fn new(family: &Family, computation: Computation) -> Self {
        Self {
            family: family.clone(),
            computation,
            scale: Scale::ONE,
            watched: Vec::new(),
            bounds: 0,
            own_counters: 0,
            raw: None,
            is_spare: false,
            overrides: false,
            utf8_labels: Box::default(),
        }
    }

    /// The same computation for another family. Rules match only the original by its raw counter.
    pub fn alias(&self, family: &Family) -> Self {
        Self {
            family: family.clone(),
            raw: None,
            ..self.clone()
        }
    }

    pub fn watch(&mut self, cells: impl IntoIterator<Item = CounterId>) -> &mut Self {
        self.watched.extend(cells);
        self
    }

    pub fn set_raw(&mut self, name: impl Into<String>, cells: &[CounterId]) -> &mut Self {
        let (name, cells) = (name.into(), cells.into());
        self.raw = Some(Arc::new(RawCounter { name, cells }));
        self
    }

    /// An estimate that includes its closure, and the names that its family reserves.
    pub fn heap_bytes(&self) -> usize {
        let of_text =
            6 * self.family.name().len() + self.family.help().len() + self.family.origin().len();
        let of_program = if self.family.origin().is_empty() {
            0
        } else {
            600 + of_text
        };
        let of_labels: usize = self.utf8_labels.iter().map(|it| it.heap_bytes()).sum();
        size_of::<Self>() + 96 + of_labels + of_program + 8 * self.bounds as usize
    }
}

pub fn formula<V: Into<Value>>(
    compute: impl Fn(&Row) -> Option<V> + Send + Sync + 'static,
) -> Formula {
    Arc::new(move |row| compute(row).map(Into::into))
}
