//! The `[limits]` table of the configuration.

use std::num::NonZeroUsize;

use serde::Deserialize;

use super::{ByteSize, Problem, Reason};

const MIB: usize = 1 << 20;
pub const MIN_MEMORY: usize = 16 * MIB;
/// The daemon's code, stacks and buffers, which it needs without any target.
const FIXED_MEMORY: usize = 10 * MIB;
const MEMORY_REMEDY: &str = "raise limits.memory, and the limit of the exporter's container or unit with it, or have the programs publish less";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Limits {
    pub targets: NonZeroUsize,
    /// If the file has none, loading the configuration puts in the default for the daemon's cgroup.
    pub memory: Option<ByteSize<MIN_MEMORY>>,
    pub region_bytes: ByteSize<1>,
    pub series_per_target: NonZeroUsize,
    pub series: NonZeroUsize,
    pub label_length: NonZeroUsize,
}

impl Default for Limits {
    fn default() -> Self {
        let limit = |number| NonZeroUsize::new(number).unwrap_or(NonZeroUsize::MAX);
        Self {
            targets: limit(10_000),
            memory: None,
            // This is twice the largest region that a known runtime can be told to make.
            region_bytes: ByteSize(8 * MIB),
            series_per_target: limit(100_000),
            series: limit(2_000_000),
            label_length: limit(2048),
        }
    }
}

/// The shares of `limits.memory`. Reading layouts may fill four fifths of it, as measured. The last
/// fifth is kept for answers, connections, pushes and the history.
impl Limits {
    pub fn memory(&self) -> usize {
        self.memory.map_or(1024 * MIB, |it| it.0)
    }

    /// The resident memory at which reading a large layout gives up.
    pub fn memory_ceiling(&self) -> usize {
        self.memory() / 5 * 4
    }

    /// What the targets may hold for good. The rest below the ceiling is room to read a new layout.
    pub fn memory_for_targets(&self) -> usize {
        (self.memory_ceiling() - FIXED_MEMORY) / 10 * 7
    }

    /// What answers may hold while clients read them, besides the newest.
    pub fn memory_for_answers(&self) -> usize {
        self.memory() / 12
    }

    /// What the index of families may hold from one scrape to the next. It is no part of the last fifth: the
    /// estimates for series and families include it, so this only bounds what outlasts its targets.
    pub fn memory_for_index(&self) -> usize {
        self.memory() / 128
    }

    pub fn memory_for_connections(&self) -> usize {
        self.memory() / 20
    }

    /// What the last values of ended targets may hold while they wait for a push.
    pub fn memory_for_ended_targets(&self) -> usize {
        self.memory() / 20
    }

    /// What the plots of the status page may hold.
    pub fn memory_for_history(&self) -> usize {
        self.memory() / 128
    }

    /// How many services may be remembered after their last process. Each takes about 2 KiB.
    pub fn ended_services(&self) -> usize {
        (self.memory() / 128 / 2048).min(4096)
    }

    /// Even a target that is not served takes memory, so there can only be this many.
    pub fn affordable_targets(&self) -> usize {
        self.memory_for_targets() / (16 << 10)
    }
}

impl Limits {
    pub fn check_region(&self, bytes: usize) -> Result<(), Problem> {
        let limit = self.region_bytes.0;
        match bytes <= limit {
            true => Ok(()),
            false => Err(Problem::past_limit(
                "region_bytes",
                format!(
                    "offset 0 (0x0): the header claims {bytes} bytes, and the limit is {limit}"
                ),
            )),
        }
    }
}

impl Problem {
    /// Says that the limit named `key` in `[limits]` was reached.
    pub fn past_limit(key: &str, cause: String) -> Self {
        let remedy = format!("raise limits.{key}, or have the programs publish less");
        Self::new(Reason::TooLarge, cause, remedy)
    }

    pub fn past_memory_limit(cause: String) -> Self {
        Self::new(Reason::TooLarge, cause, MEMORY_REMEDY)
    }

    pub fn is_past_memory_limit(&self) -> bool {
        self.reason == Reason::TooLarge && self.remedy == MEMORY_REMEDY
    }
}
