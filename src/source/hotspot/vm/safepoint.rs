//! Tells whether the JVM is in a safepoint, which is when it stops all Java threads, and since when.
//!
//! No table describes these variables, so they are found only in a library that has its symbols.

use super::tables::{LIBRARY, Tables};
use crate::process_memory::{Address, Fault, MemoryView, check};

const SYMBOLS: [&str; 4] = [
    "_ZN20SafepointSynchronize6_stateE",
    "_ZN16SafepointTracing29_last_safepoint_begin_time_nsE",
    // Before JDK 13 the begin is in this timer, which counts from the next symbol's value.
    "_ZN14RuntimeService16_safepoint_timerE",
    "_ZL18initial_time_count",
];

pub struct Safepoint {
    /// It is 0 outside a safepoint, 1 while threads are being stopped, and 2 once they are.
    state: Address,
    /// The sum of these is when the last one began, in nanoseconds on the JVM's monotonic clock.
    begin: Vec<Address>,
}

impl Safepoint {
    pub fn find(tables: &Tables<'_>) -> Option<Self> {
        let offsets = tables.memory.space.private_symbols(LIBRARY, &SYMBOLS);
        let address = |index: usize| Some(tables.library.range.start + offsets[index]?);
        Some(Self {
            state: address(0)?,
            begin: match address(1) {
                Some(time) => vec![time],
                None => vec![address(2)?, address(3)?],
            },
        })
    }

    /// Returns when the safepoint under way began, in seconds on the JVM's monotonic clock.
    pub fn under_way_since(&self, memory: &MemoryView<'_>) -> Result<Option<f64>, Fault> {
        let state = memory.u32(self.state)?;
        check(state <= 2, "the state of safepoints")?;
        if state == 0 {
            return Ok(None);
        }
        // The JVM writes the time first, so this one is of that safepoint or of a later one.
        memory.refresh();
        let terms = self
            .begin
            .iter()
            .map(|&it| Ok(memory.i64(it)? as f64 / 1e9));
        terms.sum::<Result<_, _>>().map(Some)
    }
}
