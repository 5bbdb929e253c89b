//! Remembers where a target's state lies, so that a read can prefetch all of it at once.
//!
//! Between two scrapes that state leaves the processor's cache. It is in dozens of allocations that point
//! to each other, and a read that waited for each in turn would spend most of its time waiting.

use std::sync::Arc;

use smallvec::SmallVec;

use super::prefetch::CacheLines;
use crate::model::Values;

/// What is added beyond this is not prefetched. It is enough for a JVM that is read from its file.
const MAX_ENTRIES: usize = 64;

/// It holds only addresses, and one that is out of date does no harm.
#[derive(Default)]
pub struct WorkingSet(SmallVec<[CacheLines; MAX_ENTRIES]>);

impl WorkingSet {
    pub fn add<T: ?Sized>(&mut self, value: &T) {
        self.push(CacheLines::of(value));
    }

    /// For an `Arc` that a read only clones and drops. Each line that is fetched without need delays the others.
    pub fn add_counts<T: ?Sized>(&mut self, shared: &Arc<T>) {
        self.push(CacheLines::of_counts(shared));
    }

    /// Adds the arrays that `values` points to.
    pub fn add_values(&mut self, values: &Values) {
        for lines in CacheLines::of_values(values) {
            self.push(lines);
        }
    }

    /// For a word of a mapping, to which no reference may exist.
    pub(super) fn add_word(&mut self, address: usize) {
        self.push(CacheLines::at(address));
    }

    fn push(&mut self, lines: CacheLines) {
        if !lines.is_empty() && self.0.len() < MAX_ENTRIES {
            self.0.push(lines);
        }
    }

    pub fn prefetch(&self) {
        // The first line of each comes first, so that the processor looks up their pages at the same time.
        self.0.iter().for_each(|it| it.prefetch(0..1));
        self.0.iter().for_each(|it| it.prefetch(1..usize::MAX));
    }
}
