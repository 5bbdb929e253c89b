//! A row holds the raw counters that one read loads from a region, before any series is computed.

use std::cell::Cell;

use super::Dependencies;

/// The position of a raw counter in its reader's rows. Valid for one schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CounterId(pub usize);

/// Integers stay integers up to the output, since totals pass 2^53.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i64),
    Float(f64),
}

impl Number {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

/// The raw counters of one read.
#[derive(Debug, Default)]
pub struct Row {
    pub numbers: Vec<Option<Number>>,
    /// String counters. A source loads only those that it knows to hold no secrets.
    pub texts: Vec<(CounterId, String)>,
    now: Option<f64>,
    /// The position of `CounterId(0)` in `numbers`. It is set for each series that is computed, so
    /// that many series can share one formula.
    pub first_counter: usize,
    /// What has been looked up since `take_dependencies`.
    dependencies: Cell<Dependencies>,
}

impl Row {
    pub fn clear(&mut self) {
        self.numbers.clear();
        self.texts.clear();
        (self.now, self.first_counter) = (None, 0);
    }

    #[inline]
    pub fn number(&self, id: CounterId) -> Option<Number> {
        // An id wraps around if it stands for a counter before the series' own.
        let position = self.first_counter.wrapping_add(id.0);
        self.depend_on(Dependencies::number_at(position));
        *self.numbers.get(position)?
    }

    #[inline]
    pub fn int(&self, id: CounterId) -> Option<i64> {
        match self.number(id)? {
            Number::Int(value) => Some(value),
            Number::Float(_) => None,
        }
    }

    /// Returns the value only if it is above zero, for counters where zero means "not written yet".
    pub fn positive(&self, id: CounterId) -> Option<i64> {
        self.int(id).filter(|&value| value > 0)
    }

    /// Returns the sum, or `None` if a term is absent or the sum overflows.
    pub fn sum(&self, ids: &[CounterId]) -> Option<i64> {
        ids.iter()
            .try_fold(0_i64, |sum, &id| sum.checked_add(self.int(id)?))
    }

    pub fn text(&self, id: CounterId) -> Option<&str> {
        self.depend_on(Dependencies::VOLATILE);
        let (_, text) = self.texts.iter().find(|(other, _)| *other == id)?;
        Some(text)
    }

    /// The time of the read in seconds on the writer's own clock, where that can be known.
    pub fn now(&self) -> Option<f64> {
        self.depend_on(Dependencies::VOLATILE);
        self.now
    }

    pub fn set_now(&mut self, now: Option<f64>) {
        self.now = now;
    }

    /// A formula is run again only if one of its dependencies has changed. The lookups above call this, and so
    /// must a formula that uses anything else, such as a clock.
    #[inline]
    pub fn depend_on(&self, dependencies: Dependencies) {
        self.dependencies
            .set(self.dependencies.get() | dependencies);
    }

    pub fn take_dependencies(&self) -> Dependencies {
        self.dependencies.take()
    }
}
