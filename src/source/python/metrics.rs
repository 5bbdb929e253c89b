//! Merges values as the library's `MultiProcessCollector` does, and names the series.

use std::collections::BTreeMap;

use super::file_name::{Class, Mode};
use super::key::{Key, Keys, Role, kind};
use crate::model::{
    Buckets, Computation, CounterId, Distribution, Family, Labels, Number, Problem, Reason, Row,
    Schema, SeriesDefinition, Value, formula, names,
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

    /// The two columns that each key has in a row: its value and its timestamp.
    pub fn columns(&self) -> [Option<Number>; 2] {
        [
            self.0.map(|it| Number::Float(it.0)),
            self.0.map(|it| Number::Float(it.1)),
        ]
    }
}

/// The indexes of the keys that are merged into one number. They differ only in their spelling or
/// help.
struct Column(Class, Vec<usize>);

impl Column {
    fn of(keys: &[&Key], class: Class, role: Role) -> Self {
        Self(
            class,
            keys.iter()
                .filter(|key| key.role == role)
                .map(|key| key.index)
                .collect(),
        )
    }

    fn read(&self, row: &Row) -> Option<f64> {
        let mut merged = Merged::default();
        for index in &self.1 {
            if let [Some(value), Some(stamp)] =
                [0, 1].map(|half| row.number(CounterId(2 * index + half)))
            {
                merged.add(self.0, value.as_f64(), stamp.as_f64());
            }
        }
        Some(merged.0?.0)
    }
}

pub fn schema(keys: &Keys) -> Schema {
    let mut keys: Vec<_> = keys.iter().collect();
    keys.sort_unstable_by_key(|key| (&key.family, key.class, &key.text));
    let mut schema = Schema::default();
    let mut previous = None;
    for keys in keys.chunk_by(|a, b| (&a.family, a.class) == (&b.family, b.class)) {
        let (name, class) = (&keys[0].family, keys[0].class);
        let helps = keys.iter().map(|key| key.help.as_str());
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
        if previous.replace(name) == Some(name) {
            family = Family::foreign(kind(class), "", help, &format!("{name} ({class:?})"))
                .renamed(family.name());
            if schema.problems.is_empty() {
                schema.problems.push(conflict(&family));
            }
        }
        let mut by_labels: BTreeMap<&Labels, Vec<_>> = BTreeMap::new();
        for &key in keys {
            by_labels.entry(&key.labels).or_default().push(key);
        }
        for (labels, keys) in by_labels {
            schema.series.extend(define(&family, labels, class, &keys));
        }
    }
    schema
}

fn conflict(family: &Family) -> Problem {
    Problem::new(
        Reason::TypeConflict,
        format!(
            "the files give {} several types or gauge modes, so all but one are served with a suffix",
            names::shorten(family.name())
        ),
        "empty the directory when the application starts",
    )
}

/// Defines one series. Returns `None` for a histogram whose `+Inf` bucket is not written yet.
fn define(
    family: &Family,
    labels: &Labels,
    class: Class,
    keys: &[&Key],
) -> Option<SeriesDefinition> {
    let column = |role| Column::of(keys, class, role);
    let sum = column(Role::Sum);
    let mut bounds = None;
    let computation = Computation::Exact(match class {
        Class::Counter | Class::Gauge(_) => {
            let value = column(Role::Value);
            formula(move |row| value.read(row))
        }
        Class::Summary => {
            let count = column(Role::Count);
            formula(move |row| {
                let (sum, count) = (sum.read(row)?, to_count(count.read(row)?) as i64);
                Some(Value::Observations { sum, count })
            })
        }
        Class::Histogram => {
            let (buckets, columns) = buckets(keys)?;
            bounds = Some(buckets.bounds().len());
            formula(move |row| {
                let mut below = 0.0_f64;
                let counts = columns.iter().map(|columns| {
                    let [alone, cumulative] =
                        columns.each_ref().map(|it| it.read(row).unwrap_or(0.0));
                    let rise = (cumulative - below).max(0.0);
                    below += rise;
                    to_count(alone + rise)
                });
                Some(Distribution::counted(
                    buckets.clone(),
                    counts.collect(),
                    sum.read(row)?,
                ))
            })
        }
    });
    let definition = SeriesDefinition::new(family, labels.clone(), computation);
    Some(match bounds {
        Some(count) => definition.with_bounds(count),
        None => definition,
    })
}

/// Returns the union of the workers' bounds and, for each bound, the columns of the plain (Python)
/// and the cumulative (Ruby) counts.
fn buckets(keys: &[&Key]) -> Option<(Buckets, Vec<[Column; 2]>)> {
    let bucket = |key: &&Key| match key.role {
        Role::Bucket {
            bound,
            is_cumulative,
        } => Some((bound, is_cumulative, key.index)),
        _ => None,
    };
    let mut all: Vec<_> = keys.iter().filter_map(bucket).collect();
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut bounds, mut columns) = (Vec::new(), Vec::new());
    for same in all.chunk_by(|a, b| a.0 == b.0) {
        let indexes = |wanted| {
            same.iter()
                .filter(|it| it.1 == wanted)
                .map(|it| it.2)
                .collect()
        };
        bounds.push(same[0].0);
        columns.push(
            [false, true].map(|is_cumulative| Column(Class::Histogram, indexes(is_cumulative))),
        );
    }
    bounds.pop_if(|last| *last == f64::INFINITY)?;
    Some((Buckets::published(bounds)?, columns))
}

/// Converts a count. A negative one or NaN becomes too large to be served, so that the series is
/// left out.
fn to_count(count: f64) -> u64 {
    if count >= 0.0 { count as u64 } else { u64::MAX }
}
