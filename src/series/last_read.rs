//! Keeps a reader's last row and values, so that the next read computes only the series whose inputs
//! have changed.

use std::sync::Arc;

use crate::memory::WorkingSet;
use crate::model::{Inputs, Row, Values};

/// A longer row is not kept.
const MAX_NUMBERS: usize = 256;

pub struct LastRead {
    numbers: Values,
    values: Arc<Values>,
    /// What has changed since, whatever the next row holds.
    changed: Inputs,
}

impl LastRead {
    /// Stands in for the last read when there is none that `row` can be compared with.
    pub fn blank(row: &Row, series: usize) -> Self {
        Self {
            numbers: Values::absent(row.numbers.len().min(MAX_NUMBERS)),
            values: Arc::new(Values::absent(series)),
            changed: Inputs::FIRST_READ,
        }
    }

    /// Estimates its memory and that of an `InputTable`, for this many series.
    pub fn bytes_for(series: usize) -> usize {
        512 + 56 * series
    }

    /// Whether its values can be brought up to date for a row like this.
    pub fn fits(&self, row: &Row) -> bool {
        self.numbers.len() == row.numbers.len() && !self.values.has_gaps()
    }

    /// Takes the next row, and returns what has changed.
    pub fn follow(&mut self, row: &Row) -> Inputs {
        let mut changed = std::mem::take(&mut self.changed) | Inputs::VOLATILE;
        let note = |position| changed = changed | Inputs::number_at(position);
        self.numbers.update_numbers(&row.numbers, note);
        changed
    }

    pub fn note_poll(&mut self) {
        self.changed = self.changed | Inputs::POLLS;
    }

    pub fn values(&self) -> Arc<Values> {
        Arc::clone(&self.values)
    }

    /// They are copied only if an earlier snapshot still has them.
    pub fn values_mut(&mut self) -> &mut Values {
        Arc::make_mut(&mut self.values)
    }

    pub fn add_to_working_set(&self, set: &mut WorkingSet) {
        set.add(&*self.values);
        set.add(self.values.starts());
        for values in [&self.numbers, &self.values] {
            let (kinds, slots, others) = values.arrays();
            set.add(kinds);
            set.add(slots);
            set.add(others);
        }
    }
}
