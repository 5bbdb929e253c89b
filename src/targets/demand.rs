//! What one target wants of `limits.series` and `limits.memory`, and what to say if it is refused.

use std::time::Duration;

use super::ended_targets::PUSH_BYTES_PER_SERIES;
use crate::model::{ByteSize, Limits, Problem};

/// The memory of a target's description, identity, status and descriptors, without any series.
const BYTES_PER_TARGET: usize = 6 << 10;
/// A refused target is measured again after this many times what reading it cost, within the bounds
/// below. So it costs next to no time, however large it is.
const MEASURING_FACTOR: u32 = 2000;
const MEASURING_PERIODS: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(600)];

#[derive(Clone, Copy)]
pub struct Demand {
    /// How many sample lines it adds to a scrape.
    pub lines: usize,
    /// The memory of its readers and series, or `None` if they did not fit even for one read.
    bytes: Option<usize>,
    /// The CPU time of its most costly read.
    pub cost: Duration,
}

impl Demand {
    pub const NONE: Self = Self {
        lines: 0,
        bytes: Some(0),
        cost: Duration::ZERO,
    };

    pub fn set(&mut self, lines: usize, bytes: Option<usize>) {
        (self.lines, self.bytes) = (lines, bytes);
    }

    pub fn memory(&self, limits: &Limits, is_pushing: bool) -> usize {
        let for_pushes = usize::from(is_pushing) * PUSH_BYTES_PER_SERIES * self.lines;
        match self.bytes {
            Some(0) => 0,
            Some(bytes) => BYTES_PER_TARGET + bytes + for_pushes,
            None => limits.memory(),
        }
    }

    pub fn measuring_period(&self) -> Duration {
        (self.cost * MEASURING_FACTOR).clamp(MEASURING_PERIODS[0], MEASURING_PERIODS[1])
    }

    /// `limit` is the index of the limit that has no room, as in `DaemonState::shares`.
    pub fn refusal(&self, limit: usize, limits: &Limits, is_pushing: bool) -> Problem {
        const GREEDIEST: &str = "and its user or container has the most";
        let [wanted, share, whole] = [
            self.memory(limits, is_pushing),
            limits.memory_for_targets(),
            limits.memory(),
        ]
        .map(ByteSize::<0>);
        let Self { lines, bytes, .. } = self;
        match (limit, bytes) {
            (0, _) => {
                let cause = format!(
                    "its {lines} series would make over {} in all, {GREEDIEST}",
                    limits.series
                );
                Problem::past_limit("series", cause)
            }
            (_, Some(_)) => Problem::past_memory_limit(format!(
                "it needs about {wanted} of memory, a limit of {whole} leaves {share} for all targets, {GREEDIEST}"
            )),
            (_, None) => Problem::past_memory_limit(format!(
                "reading its series would take the exporter past {whole} of memory"
            )),
        }
    }
}
