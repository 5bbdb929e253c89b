//! The value of one series in one read.

use std::sync::Arc;

use super::{Distribution, Label, LabelText, Number};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Number(Number),
    /// The sum and count of a histogram that has no buckets.
    Observations {
        sum: f64,
        count: i64,
    },
    Distribution(Arc<Distribution>),
    /// An info series with a label that changes from read to read.
    State(Arc<Label>),
}

impl Value {
    /// The label of a state, unless a rule has given its series one of that name.
    pub fn state_beside(&self, labels: LabelText<'_>) -> Option<&Label> {
        match self {
            Self::State(label) if labels.names().all(|name| name != label.0) => Some(label),
            _ => None,
        }
    }

    /// The sum and the count of a histogram.
    pub fn sum_and_count(&self) -> Option<(f64, f64)> {
        match self {
            Self::Observations { sum, count } => Some((*sum, *count as f64)),
            Self::Distribution(it) => Some((it.sum, it.count() as f64)),
            Self::Number(_) | Self::State(_) => None,
        }
    }

    /// The memory that it points to. The label of a state is shared, and does not count.
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Distribution(it) => it.heap_bytes(),
            _ => 0,
        }
    }

    pub fn is_finite(&self) -> bool {
        match self {
            Self::Number(number) => number.as_f64().is_finite(),
            Self::Observations { sum, .. } => sum.is_finite(),
            Self::Distribution(histogram) => histogram.sum.is_finite(),
            Self::State(_) => true,
        }
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        Self::Number(number)
    }
}

impl From<Distribution> for Value {
    fn from(histogram: Distribution) -> Self {
        Self::Distribution(Arc::new(histogram))
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Number::Int(value).into()
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Number::Float(value).into()
    }
}
