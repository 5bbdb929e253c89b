//! Computes a reader's series from a row, and remembers what that needs from earlier rows.
//!
//! When the layout or the rules change, the rules are applied again. State is keyed by a series'
//! original name and labels, so neither a new layout nor a rename resets it.

use std::collections::HashMap;
use std::sync::Arc;

use super::SamplerSettings;
use super::counter::{Counter, Trend};
use super::histogram_estimator::{EstimatorConfig, HistogramEstimator};
use crate::model::{
    Computation, CounterId, FormulaState, Kind, Number, Problem, Reason, Row, Schema,
    SeriesDefinition, Value,
};
use crate::os::clock::unix_seconds;
use crate::rules::{RuleSet, RuledSchema};

/// The configuration, as it applies to one target.
#[derive(Clone, Default, PartialEq)]
pub struct SeriesConfig {
    pub settings: Arc<SamplerSettings>,
    pub rules: RuleSet,
    /// Whether it is certain that no earlier run of the daemon has exported this target.
    pub is_first_to_attach: bool,
}

/// The values of one read.
pub struct Reading {
    /// One value for each series of the schema after the rules.
    pub values: Vec<Option<Value>>,
    /// In order, the index and the Unix time of each total that began later than its producer.
    pub starts: Vec<(usize, f64)>,
    /// When the daemon began to read, in Unix time.
    pub attached: f64,
    pub problems: Vec<Problem>,
}

pub struct SeriesState {
    config: SeriesConfig,
    /// The reader's schema, unless the config has changed since.
    source: Option<Arc<Schema>>,
    ruled: Arc<RuledSchema>,
    /// One state for each series of `ruled`.
    entries: Vec<ValueState>,
    /// When the daemon began to read, in Unix time.
    attached: f64,
}

#[derive(Default)]
enum ValueState {
    #[default]
    Blank,
    Whole(Counter<i64, 1>),
    /// A fractional total, or a sum and a count.
    Real(Counter<f64, 2>),
    Stateful(FormulaState),
    SumCount(Box<HistogramEstimator>),
}

/// The value is one that its kind of series cannot have.
struct Invalid;

impl SeriesState {
    pub fn new(config: SeriesConfig) -> Self {
        Self {
            ruled: Arc::new(RuleSet::default().apply(&Arc::default())),
            config,
            source: None,
            entries: Vec::new(),
            attached: unix_seconds(),
        }
    }

    pub fn configure(&mut self, config: &SeriesConfig) {
        self.config = config.clone();
        self.source = None;
    }

    pub fn config(&self) -> &SeriesConfig {
        &self.config
    }

    /// The schema after the rules, if one was adopted under the current configuration.
    pub fn schema(&self) -> Option<&Arc<RuledSchema>> {
        self.source.as_ref().map(|_| &self.ruled)
    }

    /// Says that rows follow `schema` from now on. Returns whether that is a change.
    pub fn adopt(&mut self, schema: &Arc<Schema>) -> bool {
        if self
            .source
            .as_ref()
            .is_some_and(|known| Arc::ptr_eq(known, schema))
        {
            return false;
        }
        let before = &self.ruled.schema;
        let ids = before.series.iter().map(|series| (before.life, series.id));
        let mut known: HashMap<_, _> = ids.zip(self.entries.drain(..)).collect();
        self.ruled = Arc::new(self.config.rules.apply(schema));
        self.source = Some(Arc::clone(schema));
        let entries = self.ruled.schema.series.iter().map(|series| {
            match (
                known.remove(&(schema.life, series.id)),
                self.estimator_config(series),
            ) {
                (Some(ValueState::SumCount(kept)), Some(config)) if kept.config == config => {
                    ValueState::SumCount(kept)
                }
                (replaced, Some(config)) => {
                    let begins_now = replaced.is_some() || !config.counts_the_past;
                    let mut estimator = Box::new(HistogramEstimator::new(config));
                    estimator.total.reset_at = begins_now.then(unix_seconds);
                    ValueState::SumCount(estimator)
                }
                (entry, None) => entry.unwrap_or_default(),
            }
        });
        self.entries = entries.collect();
        true
    }

    fn estimator_config(&self, series: &SeriesDefinition) -> Option<EstimatorConfig> {
        let Computation::SumCount(computation) = &series.computation else {
            return None;
        };
        Some(EstimatorConfig {
            buckets: self.config.settings.buckets_of(series)?.clone(),
            scale: series.scale,
            may_be_zero: computation.may_be_zero,
            counts_the_past: computation.is_whole_life || self.config.is_first_to_attach,
        })
    }

    pub fn watched(&self) -> impl Iterator<Item = CounterId> {
        self.ruled
            .schema
            .series
            .iter()
            .flat_map(|series| series.watched.iter().copied())
    }

    /// Brings the watched series up to date. Returns whether one of them needs another read even if
    /// nothing changes.
    pub fn advance_watched(&mut self, row: &Row) -> bool {
        for (entry, series) in self.entries.iter_mut().zip(&self.ruled.schema.series) {
            if !series.watched.is_empty() {
                drop(entry.advance(series, row));
            }
        }
        self.wants_a_read()
    }

    pub fn wants_a_read(&self) -> bool {
        let mut entries = self.entries.iter().zip(&self.ruled.schema.series);
        entries.any(|(entry, series)| !series.watched.is_empty() && entry.wants_a_read())
    }

    pub fn evaluate(&mut self, row: &Row) -> Reading {
        let mut invalid = None;
        let entries = self.entries.iter_mut().zip(&self.ruled.schema.series);
        let values = entries.map(|(entry, series)| {
            let value = entry
                .advance(series, row)
                .map(|it| it.map(|it| series.scale.apply(it)));
            match value {
                Ok(value) if value.as_ref().is_none_or(|it| is_valid(it, series)) => value,
                _ => {
                    invalid = Some(&series.family);
                    None
                }
            }
        });
        let values = values.collect();
        let starts = self.entries.iter().enumerate();
        Reading {
            values,
            starts: starts
                .filter_map(|(index, entry)| Some((index, entry.start(self.attached)?)))
                .collect(),
            attached: self.attached,
            problems: Vec::from_iter(invalid.map(|family| {
                Problem::new(
                    Reason::InvalidValue,
                    format!(
                        "{} is negative or not finite, so it is left out",
                        family.full_name()
                    ),
                    "have the program only add to that counter, or make it a gauge with a [[rule]]",
                )
            })),
        }
    }
}

impl ValueState {
    fn start(&self, attached: f64) -> Option<f64> {
        match self {
            Self::Whole(total) => total.reset_at,
            Self::Real(total) => total.reset_at,
            Self::SumCount(estimator) => estimator.total.reset_at,
            Self::Stateful(_) => Some(attached),
            Self::Blank => None,
        }
    }

    fn wants_a_read(&self) -> bool {
        match self {
            Self::Whole(total) => total.is_in_doubt(),
            Self::Real(total) => total.is_in_doubt(),
            Self::SumCount(estimator) => estimator.wants_a_read(),
            Self::Blank | Self::Stateful(_) => false,
        }
    }

    fn advance(&mut self, series: &SeriesDefinition, row: &Row) -> Result<Option<Value>, Invalid> {
        let accumulates = matches!(series.family.kind(), Kind::Counter | Kind::Histogram);
        let wraps = matches!(series.computation, Computation::Wrapping(_));
        match (&series.computation, &mut *self) {
            (Computation::SumCount(computation), Self::SumCount(estimator)) => {
                match (computation.probe)(row) {
                    None => Ok(None),
                    Some(pair) if pair.total < 0 || pair.count < 0 => Err(Invalid),
                    Some(pair) => Ok(estimator.follow(pair).cloned().map(Value::Distribution)),
                }
            }
            (Computation::SumCount(_), _) => Ok(None),
            (Computation::Stateful(formula), Self::Stateful(formula_state)) => {
                match formula(formula_state, row) {
                    Some(Value::Number(number)) if accumulates && number.as_f64() < 0.0 => {
                        Err(Invalid)
                    }
                    value => Ok(value),
                }
            }
            (Computation::Stateful(_), _) => {
                *self = Self::Stateful(None);
                self.advance(series, row)
            }
            (Computation::Exact(formula), _) => Ok(formula(row)),
            (Computation::Formula(formula) | Computation::Wrapping(formula), _) => {
                match formula(row) {
                    Some(value) if accumulates => self.check_counter(value, wraps),
                    value => Ok(value),
                }
            }
        }
    }

    fn check_counter(&mut self, value: Value, wraps: bool) -> Result<Option<Value>, Invalid> {
        let parts = match value {
            Value::Number(number) => [number.as_f64(), 0.0],
            Value::Observations { sum, count } => [sum, count as f64],
            Value::Distribution(ref histogram) => {
                let count = histogram.checked_count().ok_or(Invalid)?;
                return Ok(self.check_counter(count.into(), false)?.map(|_| value));
            }
            Value::State(_) => return Ok(Some(value)),
        };
        if parts.iter().any(|part| !part.is_finite() || *part < 0.0) {
            return Err(Invalid);
        }
        Ok(match (&value, &mut *self) {
            (&Value::Number(Number::Int(read)), Self::Whole(total)) => {
                let read = if wraps {
                    total.widen(read as u32)
                } else {
                    read
                };
                confirmed(total.follow([read])).map(|[total]| total.into())
            }
            (Value::Number(Number::Int(_)), _) => {
                *self = Self::Whole(Counter::default());
                return self.check_counter(value, wraps);
            }
            (Value::Number(_), Self::Real(total)) => {
                confirmed(total.follow(parts)).map(|[total, _]| total.into())
            }
            (_, Self::Real(total)) => {
                confirmed(total.follow(parts)).map(|[sum, count]| Value::Observations {
                    sum,
                    count: count as i64,
                })
            }
            _ => {
                *self = Self::Real(Counter::default());
                return self.check_counter(value, wraps);
            }
        })
    }
}

/// Whether the value is one that its kind of series can have.
fn is_valid(value: &Value, series: &SeriesDefinition) -> bool {
    let is_exact = matches!(series.computation, Computation::Exact(_));
    match (series.family.kind(), value) {
        (Kind::Counter, Value::Number(total)) => value.is_finite() && total.as_f64() >= 0.0,
        (Kind::Histogram, Value::Number(_)) => false,
        (_, Value::Observations { count: ..0, .. }) => false,
        (_, Value::Distribution(it)) if it.checked_count().is_none() => false,
        _ => is_exact || value.is_finite(),
    }
}

fn confirmed<V>(trend: Trend<V>) -> Option<V> {
    match trend {
        Trend::Continues(value) | Trend::Reset(value) => Some(value),
        Trend::InDoubt => None,
    }
}
