//! The types in which a reader describes its counters to the sampler, which knows no format.

use std::sync::Arc;

use super::{CounterId, Family, Row};

pub static ESTIMATED: Family = Family::counter(
    "shm_target_estimated_observations",
    "Operations that the metric in the label metric did not see one by one, and has estimated.",
);

/// One reading of a running total, and of the number of operations in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SumCount {
    pub total: i64,
    pub count: i64,
    /// The part of `total` that operations add before they end.
    pub early: i64,
    /// The size or duration of the latest operation, if the region records it.
    pub latest: Option<i64>,
}

impl SumCount {
    pub fn new(total: i64, count: i64) -> Self {
        Self {
            total,
            count,
            ..Self::default()
        }
    }
}

/// How to tell what a runtime is doing at one instant.
#[derive(Clone)]
pub struct Activity {
    /// The states, highest precedence first. The last applies when no thread is runnable.
    pub states: &'static [&'static str],
    /// Maps the name of a runnable thread to an index into `states`.
    pub state_of_thread: fn(&[u8]) -> usize,
    /// When this returns true, the runtime is in the first state whatever its threads do.
    pub is_paused: Arc<dyn Fn(&Row) -> bool + Send + Sync>,
    /// The counters that `is_paused` reads.
    pub watched: Vec<CounterId>,
}
