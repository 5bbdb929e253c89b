//! Adds up the bytes allocated in each pool, as Prometheus's Java client does.
//!
//! At each collection it adds a pool's growth since the collection before, and its growth during this one.
//! The JVM keeps only each collector's last record. For a record that was overwritten before we read it,
//! the pool is taken to have been filled by as much as the next collection freed.

use super::managers::Record;

/// The number, the end time, and the bytes that one pool held before and after.
pub type PoolRecord = [i64; 4];

impl Record {
    pub fn of_pool(&self, pool: usize) -> PoolRecord {
        let [before, after] = self.used.get(pool).copied().unwrap_or_default();
        [self.number, self.end_time, before, after]
    }
}

#[derive(Default)]
pub struct Allocation {
    /// For each collector, the number of the last record that was added.
    numbers: Vec<i64>,
    used: i64,
    /// It is `None` until the pool has held something.
    pub bytes: Option<i64>,
    /// The pool's growth during collections, and across those that were missed.
    pub promoted_bytes: Option<i64>,
    pub missed_collections: i64,
}

impl Allocation {
    /// Takes each collector's last record. One that was taken before is ignored.
    pub fn add(&mut self, records: &[PoolRecord]) {
        // If the JVM is older than its records, the count starts now. An estimate of the past would differ
        // with each start of the exporter, and so look like allocation.
        let is_late = self.numbers.is_empty() && records.iter().any(|&[number, ..]| number > 1);
        self.numbers.resize(records.len(), 0);
        let promoted_bytes = self.promoted_bytes.get_or_insert(0);
        let mut new = Vec::from_iter(
            records
                .iter()
                .zip(&mut self.numbers)
                .filter(|(it, known)| it[0] > **known),
        );
        new.sort_by_key(|([_, end_time, ..], _)| *end_time);
        for (&[number, _, before, after], known) in new {
            let missed = number - std::mem::replace(known, number) - 1;
            let growth = (before - self.used).max(0) + (after - before).max(0);
            let added = growth.saturating_add((before - after).max(0).saturating_mul(missed));
            if added > 0 {
                self.bytes =
                    Some(
                        self.bytes
                            .unwrap_or(0)
                            .saturating_add(if is_late { 0 } else { added }),
                    );
            }
            let promoted = if missed > 0 {
                growth
            } else {
                (after - before).max(0)
            };
            *promoted_bytes = promoted_bytes.saturating_add(if is_late { 0 } else { promoted });
            self.used = after;
            self.missed_collections = self
                .missed_collections
                .saturating_add(missed + i64::from(is_late));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEVER: PoolRecord = [0; 4];

    fn after(reads: &[[PoolRecord; 2]]) -> (Option<i64>, i64) {
        let mut allocation = Allocation::default();
        for records in reads {
            allocation.add(records);
        }
        (allocation.bytes, allocation.missed_collections)
    }

    #[test]
    fn records_count_once_and_in_the_order_in_which_they_ended() {
        assert_eq!(after(&[[NEVER, NEVER], [[1, 5, 0, 0], NEVER]]), (None, 0));
        // The pool grows to 100 in the second collector's pause, and is cut to 10 and grows to 30 later.
        let both = [[1, 9, 120, 10], [1, 7, 60, 100]];
        assert_eq!(after(&[both, both]), (Some(120), 0));
        assert_eq!(after(&[both, [[2, 11, 30, 30], both[1]]]), (Some(140), 0));
    }

    #[test]
    fn missed_collections_are_estimated_and_counted() {
        let first = [[1, 1, 50, 0], NEVER];
        assert_eq!(after(&[first, [[5, 9, 50, 0], NEVER]]), (Some(250), 3));
        // A pool that only grows needs no estimate.
        assert_eq!(
            after(&[[[1, 1, 0, 8], NEVER], [[5, 9, 30, 40], NEVER]]),
            (Some(40), 3)
        );
    }

    #[test]
    fn only_growth_during_collections_is_promotion() {
        let mut allocation = Allocation::default();
        for (record, promoted) in [
            ([1, 1, 5, 8], 3),
            ([2, 2, 20, 21], 4),
            ([3, 3, 21, 2], 4),
            ([6, 4, 9, 10], 12),
        ] {
            allocation.add(&[record]);
            assert_eq!(allocation.promoted_bytes, Some(promoted));
        }
    }

    #[test]
    fn a_jvm_with_a_past_is_counted_from_now() {
        let first = [[70, 1, 50, 5], NEVER];
        assert_eq!(after(&[first]), (Some(0), 70));
        assert_eq!(after(&[first, [[71, 2, 45, 0], NEVER]]), (Some(40), 70));
    }
}
