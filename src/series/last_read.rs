//! Keeps a reader's last row and values, so that the next read computes only the series whose dependencies
//! have changed.

use std::sync::Arc;

use super::dependency_table::SeriesDependencies;
use crate::memory::WorkingSet;
use crate::model::{Dependencies, Row, StoredValue, Value, Values};

/// A longer row is not kept.
const MAX_NUMBERS: usize = 256;

pub struct LastRead {
    /// The row's numbers, in the same compact slots as values.
    numbers: Values,
    values: Arc<Values>,
    /// What has changed since, whatever the next row holds.
    changed: Dependencies,
}

impl LastRead {
    /// Stands in for the last read when there is none that `row` can be compared with.
    pub fn blank(row: &Row, series: usize) -> Self {
        Self {
            numbers: Values::absent(row.numbers.len().min(MAX_NUMBERS)),
            values: Arc::new(Values::absent(series)),
            changed: Dependencies::FIRST_READ,
        }
    }

    /// Estimates its memory, which is mostly the longest row, and that of a `DependencyTable` for this many series.
    pub fn bytes_for(series: usize) -> usize {
        9 * MAX_NUMBERS + size_of::<SeriesDependencies>() * series
    }

    /// Whether its values can be brought up to date for a row like this.
    pub fn fits(&self, row: &Row) -> bool {
        self.numbers.len() == row.numbers.len() && !self.values.has_gaps()
    }

    /// Takes the next row, and returns what has changed.
    pub fn follow(&mut self, row: &Row) -> Dependencies {
        let mut changed = std::mem::take(&mut self.changed) | Dependencies::VOLATILE;
        let note = |position| changed = changed | Dependencies::number_at(position);
        self.numbers.update_numbers(&row.numbers, note);
        changed
    }

    /// Says that the sampler is about to advance a watched series, which the next read must then compute.
    pub fn note_poll(&mut self, index: usize) {
        self.changed = self.changed | Dependencies::POLLS;
        // An estimator must copy a histogram that is shared before it can add to it, so this lets go of it.
        // The placeholder is never served, since the next read computes the series.
        if let Some(values) = Arc::get_mut(&mut self.values)
            && let Some(StoredValue::Other(Value::Distribution(_))) = values.get(index)
        {
            values.set(index, Some(Value::Observations { sum: 0.0, count: 0 }));
        }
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
        set.add_values(&self.numbers);
        set.add_values(&self.values);
    }
}
