//! Merges values as the library's `MultiProcessCollector` does, and names the series.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;

use super::file_name::{Class, Mode};
use super::key::{Key, Metric, Role, kind};
use super::keys::Keys;
use crate::memory::AllocationGuard;
use crate::model::{
    Buckets, Computation, CounterId, Definition, Distribution, Family, LabelText, Number, Problem,
    Reason, Row, Schema, Value, formula, names,
};

/// The relative error that adding in another order can make.
pub const ROUNDING: f64 = 1e-12;
/// The library's own help text, for releases that store none.
const DEFAULT_HELP: &str = "Multiprocess metric";

/// The merged value of one key, with its timestamp.
#[derive(Clone, Copy, Default)]
pub struct Merged(Option<(f64, f64)>);

impl Merged {
    pub fn add(&mut self, class: Class, value: f64, stamp: f64) {
        self.0 = Some(match (self.0, class) {
            (None, _) | (_, Class::Gauge(Mode::All)) => (value, stamp),
            (Some((least, _)), Class::Gauge(Mode::Min)) => (least.min(value), 0.0),
            (Some((most, _)), Class::Gauge(Mode::Max)) => (most.max(value), 0.0),
            (Some((_, latest)), Class::Gauge(Mode::MostRecent)) if stamp > latest => (value, stamp),
            (Some(latest), Class::Gauge(Mode::MostRecent)) => latest,
            (Some((sum, _)), _) => (sum + value, 0.0),
        });
    }

    /// Restores the previous value if this one is lower by less than the relative `error`.
    pub fn undo_rounding_fall(&mut self, previous: Option<&Self>, error: f64) {
        if let (Some((now, _)), Some(&Self(Some((before, _))))) = (&mut self.0, previous)
            && (0.0..before.abs() * error).contains(&(before - *now))
        {
            *now = before;
        }
    }
}

/// Says which counter of a row each key goes into. Keys that differ only in their spelling or help
/// share one.
///
/// A counter or gauge has one counter, and a summary its sum and count. A histogram has its sum, and for
/// each bound the plain (Python) and the cumulative (Ruby) count.
#[derive(Default)]
pub struct Columns {
    /// By the key's index. A key that belongs to no series, or is newer than the schema, has none.
    of_key: Vec<Option<NonZeroU32>>,
    classes: Vec<Class>,
}

impl Columns {
    pub fn of(&self, key: &Key) -> Option<usize> {
        Some((*self.of_key.get(key.index as usize)?)?.get() as usize - 1)
    }

    /// `merged` has the value of each key, by its index.
    pub fn fill(&self, merged: &[Merged], row: &mut Row) {
        let mut columns = vec![Merged::default(); self.classes.len()];
        for (merged, column) in merged.iter().zip(&self.of_key) {
            if let (Some((value, stamp)), Some(column)) = (merged.0, column) {
                let column = column.get() as usize - 1;
                columns[column].add(self.classes[column], value, stamp);
            }
        }
        row.clear();
        row.numbers
            .extend(columns.iter().map(|it| Some(Number::Float(it.0?.0))));
    }

    /// Gives one series its counters, and returns the position of the first.
    fn add(&mut self, keys: &[&Key], bounds: &[f64], count: usize) -> usize {
        let first = self.classes.len();
        self.classes.resize(first + count, keys[0].metric.class);
        for key in keys {
            let column = match key.role {
                Role::Value | Role::Sum => 0,
                Role::Count if key.metric.class == Class::Summary => 1,
                // A histogram's count is the sum of its buckets.
                Role::Count => continue,
                Role::Bucket {
                    bound,
                    is_cumulative,
                } => 1 + 2 * bounds.partition_point(|&it| it < bound) + usize::from(is_cumulative),
            };
            self.of_key[key.index as usize] = NonZeroU32::new((first + column + 1) as u32);
        }
        first
    }
}

pub fn schema(keys: &Keys, guard: &mut AllocationGuard) -> Result<(Schema, Columns), Problem> {
    let (mut schema, mut columns) = (Schema::default(), Columns::default());
    guard.allow(16 * keys.end)?;
    columns.of_key.resize(keys.end, None);
    let mut keys: Vec<_> = keys.iter().collect();
    // Ruby serves a counter as it was declared, so it can stand beside another metric of the same stem.
    let has_total = |it: &Metric| it.class == Class::Counter && it.ruby_ending != Some("");
    let stems = HashSet::<_>::from_iter(
        keys.iter()
            .map(|it| (&it.metric.name, has_total(&it.metric))),
    );
    let declared_ending = |metric: &Metric| {
        let is_shared = || {
            [true, false]
                .iter()
                .all(|&it| stems.contains(&(&metric.name, it)))
        };
        metric.ruby_ending.filter(|_| is_shared())
    };
    let identity = |key: &Key| (key.metric.class, declared_ending(&key.metric));
    keys.sort_unstable_by_key(|key| (&key.metric.name, identity(key), &key.labels));
    let mut previous = None;
    for keys in keys.chunk_by(|a, b| a.metric.name == b.metric.name && identity(a) == identity(b)) {
        let (name, class) = (&keys[0].metric.name, keys[0].metric.class);
        let helps = keys.iter().map(|key| key.metric.help.as_str());
        let help = helps
            .filter(|help| !help.is_empty())
            .min()
            .unwrap_or(DEFAULT_HELP);
        // `published` strips one `_total` from a counter's name, and the key has lost its own
        // already.
        let ending = if class == Class::Counter {
            "_total"
        } else {
            ""
        };
        let mut family = Family::published(kind(class), &format!("{name}{ending}"), help);
        if let Some(ending) = declared_ending(&keys[0].metric) {
            family = Family::published(kind(class), &format!("{name}{ending}_total"), help).bare();
        } else if previous.replace(name) == Some(name) {
            family = Family::foreign(kind(class), "", help, &format!("{name} ({class:?})"))
                .renamed(family.name());
            if schema.problems.is_empty() {
                schema.problems.push(conflict(&family));
            }
        }
        let (list, mut definitions) = (schema.series_mut(), HashMap::new());
        for keys in keys.chunk_by(|a, b| a.labels == b.labels) {
            let Some(bounds) = bounds(keys, class) else {
                continue;
            };
            let variant = Vec::from_iter(bounds.iter().map(|it| it.to_bits()));
            if !definitions.contains_key(&variant) {
                let Some(mut definition) = define(&family, class, &bounds) else {
                    continue;
                };
                definition.utf8_labels = keys[0].metric.utf8_labels.as_slice().into();
                guard.allow(definition.heap_bytes())?;
                definitions.insert(variant.clone(), list.add_definition(definition));
            }
            let (definition, labels) = (definitions[&variant], LabelText(&keys[0].labels));
            let count = list.definitions[definition].own_counters as usize;
            guard.allow(32 + labels.0.len() + 48 * count)?;
            list.add_series(definition, labels, columns.add(keys, &bounds, count), 0);
        }
    }
    Ok((schema, columns))
}

fn conflict(family: &Family) -> Problem {
    Problem::new(
        Reason::TypeConflict,
        format!(
            "the files give {} several types or gauge modes, so all but one are served with a suffix",
            names::shorten(family.name())
        ),
        "have the application's start script empty the directory before the first worker starts, and never while one runs",
    )
}

/// Returns the union of the workers' bounds for one series, without `+Inf`. Returns `None` for a
/// histogram whose `+Inf` bucket is not written yet.
fn bounds(keys: &[&Key], class: Class) -> Option<Vec<f64>> {
    let mut bounds = Vec::new();
    if class == Class::Histogram {
        for key in keys {
            if let Role::Bucket { bound, .. } = key.role {
                bounds.push(bound);
            }
        }
        bounds.sort_by(f64::total_cmp);
        bounds.dedup();
        bounds.pop_if(|last| *last == f64::INFINITY)?;
    }
    Some(bounds)
}

fn define(family: &Family, class: Class, bounds: &[f64]) -> Option<Definition> {
    let read = |row: &Row, column| Some(row.number(CounterId(column))?.as_f64());
    let (formula, own_counters) = match class {
        Class::Counter | Class::Gauge(_) => (formula(move |row| read(row, 0)), 1),
        Class::Summary => {
            let observations = formula(move |row| {
                let (sum, count) = (read(row, 0)?, to_count(read(row, 1)?) as i64);
                Some(Value::Observations { sum, count })
            });
            (observations, 2)
        }
        Class::Histogram => {
            let buckets = Buckets::published(bounds.into())?;
            let histogram = formula(move |row| {
                let mut below = 0.0_f64;
                let counts = (0..=buckets.bounds().len()).map(|bucket| {
                    let [alone, cumulative] =
                        [1, 2].map(|it| read(row, 2 * bucket + it).unwrap_or(0.0));
                    let rise = (cumulative - below).max(0.0);
                    below += rise;
                    to_count(alone + rise)
                });
                Some(Distribution::counted(
                    buckets.clone(),
                    counts.collect(),
                    read(row, 0)?,
                ))
            });
            (histogram, 3 + 2 * bounds.len())
        }
    };
    let mut definition = Definition::new(family, Computation::Exact(formula));
    (definition.bounds, definition.own_counters) = (bounds.len() as u32, own_counters as u32);
    Some(definition)
}

/// Converts a count. A negative one or NaN becomes too large to be served, so that the series is
/// left out.
fn to_count(count: f64) -> u64 {
    if count >= 0.0 { count as u64 } else { u64::MAX }
}
