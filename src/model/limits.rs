//! The `[limits]` table of the configuration.

use std::num::NonZeroUsize;

use serde::Deserialize;

use super::{Problem, Reason};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Limits {
    pub targets: NonZeroUsize,
    pub region_bytes: NonZeroUsize,
    pub series_per_target: NonZeroUsize,
    pub series: NonZeroUsize,
    pub label_length: NonZeroUsize,
}

impl Default for Limits {
    fn default() -> Self {
        let limit = |number| NonZeroUsize::new(number).unwrap_or(NonZeroUsize::MAX);
        Self {
            targets: limit(10_000),
            // This is twice the largest region that a known runtime can be told to make.
            region_bytes: limit(8 << 20),
            series_per_target: limit(100_000),
            series: limit(2_000_000),
            label_length: limit(2048),
        }
    }
}

impl Limits {
    pub fn check_region(&self, bytes: usize) -> Result<(), Problem> {
        let limit = self.region_bytes;
        match bytes <= limit.get() {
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
}
