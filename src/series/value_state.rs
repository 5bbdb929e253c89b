//! What one series remembers from read to read, and how that turns a formula's result into its value.

use super::counter::{Counter, Trend};
use super::histogram_estimator::HistogramEstimator;
use crate::memory::prefetch;
use crate::model::{
    Computation, Definition, Dependencies, Formula, FormulaState, Kind, Number, Row, Value,
};

#[derive(Default)]
pub enum ValueState {
    #[default]
    Blank,
    Whole(Counter<i64, 1>),
    Fractional(Counter<f64, 1>),
    /// A histogram's sum and count.
    Observations(Counter<f64, 2>),
    Stateful(FormulaState),
    SumCount(Box<HistogramEstimator>),
}

/// The value is one that its kind of series cannot have.
pub struct Invalid;

/// The formula of a series that remembers nothing, such as a gauge. Only the others have a [`ValueState`].
#[inline]
pub fn stateless_formula(series: &Definition) -> Option<&Formula> {
    match &series.computation {
        Computation::Exact(formula) => Some(formula),
        Computation::Formula(formula) | Computation::Wrapping(formula) if !accumulates(series) => {
            Some(formula)
        }
        _ => None,
    }
}

#[inline]
fn accumulates(series: &Definition) -> bool {
    matches!(series.family.kind(), Kind::Counter | Kind::Histogram)
}

impl ValueState {
    #[inline]
    pub fn prefetch(&self) {
        match self {
            Self::SumCount(estimator) => prefetch(&**estimator),
            Self::Stateful(Some(state)) => prefetch(&**state),
            _ => {}
        }
    }

    #[inline]
    pub fn start(&self, attached: f64) -> Option<f64> {
        match self {
            Self::Whole(total) => total.reset_at(),
            Self::Fractional(total) => total.reset_at(),
            Self::Observations(total) => total.reset_at(),
            Self::SumCount(estimator) => estimator.total.reset_at(),
            Self::Stateful(_) => Some(attached),
            Self::Blank => None,
        }
    }

    #[inline]
    pub fn wants_a_read(&self) -> bool {
        match self {
            Self::Whole(total) => total.is_in_doubt(),
            Self::Fractional(total) => total.is_in_doubt(),
            Self::Observations(total) => total.is_in_doubt(),
            Self::SumCount(estimator) => estimator.wants_a_read(),
            Self::Blank | Self::Stateful(_) => false,
        }
    }

    /// This is only for a series that has no [`stateless_formula`].
    #[inline(always)]
    pub fn advance(&mut self, series: &Definition, row: &Row) -> Result<Option<Value>, Invalid> {
        let wraps = matches!(series.computation, Computation::Wrapping(_));
        match (&series.computation, &mut *self) {
            (Computation::SumCount(computation), Self::SumCount(estimator)) => {
                match (computation.probe)(row) {
                    None => Ok(None),
                    Some(pair) if pair.total < 0 || pair.count < 0 => Err(Invalid),
                    Some(pair) => Ok(estimator.follow(pair).cloned().map(Value::Distribution)),
                }
            }
            (Computation::SumCount(_) | Computation::Exact(_), _) => Ok(None),
            (Computation::Stateful(formula), _) => {
                let mut formula_state = match std::mem::take(self) {
                    Self::Stateful(kept) => kept,
                    _ => None,
                };
                // What it looks up next time can depend on its state, so it is never skipped.
                row.depend_on(Dependencies::VOLATILE);
                let value = formula(&mut formula_state, row);
                *self = Self::Stateful(formula_state);
                match value {
                    Some(Value::Number(number)) if accumulates(series) && number.as_f64() < 0.0 => {
                        Err(Invalid)
                    }
                    value => Ok(value),
                }
            }
            // Most counters are whole numbers that do not wrap. This does for them what `check_counter` would, but faster.
            (Computation::Formula(formula), Self::Whole(total)) => match formula(row) {
                Some(Value::Number(Number::Int(read @ 0..))) => {
                    Ok(confirmed(total.follow([read])).map(|[total]| total.into()))
                }
                value => value.map_or(Ok(None), |it| self.check_counter(it, wraps)),
            },
            (Computation::Formula(formula) | Computation::Wrapping(formula), _) => {
                formula(row).map_or(Ok(None), |it| self.check_counter(it, wraps))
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
            (Value::Number(_), Self::Fractional(total)) => {
                confirmed(total.follow([parts[0]])).map(|[total]| total.into())
            }
            (Value::Number(_), _) => {
                *self = Self::Fractional(Counter::default());
                return self.check_counter(value, wraps);
            }
            (_, Self::Observations(total)) => {
                confirmed(total.follow(parts)).map(|[sum, count]| Value::Observations {
                    sum,
                    count: count as i64,
                })
            }
            _ => {
                *self = Self::Observations(Counter::default());
                return self.check_counter(value, wraps);
            }
        })
    }
}

/// Whether the value is one that its kind of series can have.
pub fn is_valid(value: &Value, series: &Definition) -> bool {
    match (&series.computation, value) {
        (_, &Value::Number(number)) => is_valid_number(number, series),
        // The estimator's counts add up to one that it has checked.
        (Computation::SumCount(_), _) => value.is_finite(),
        (_, Value::Observations { count: ..0, .. }) => false,
        (_, Value::Distribution(it)) if it.checked_count().is_none() => false,
        (computation, _) => matches!(computation, Computation::Exact(_)) || value.is_finite(),
    }
}

#[inline]
pub fn is_valid_number(number: Number, series: &Definition) -> bool {
    let number = number.as_f64();
    match series.family.kind() {
        Kind::Counter => number.is_finite() && number >= 0.0,
        Kind::Histogram => false,
        _ => number.is_finite() || matches!(series.computation, Computation::Exact(_)),
    }
}

fn confirmed<V>(trend: Trend<V>) -> Option<V> {
    match trend {
        Trend::Continues(value) | Trend::Reset(value) => Some(value),
        Trend::InDoubt => None,
    }
}
