//! Adds up a scoreboard as mod_status does.
//!
//! A slot also holds a client's address and a request line. Nothing here loads those.

use std::ops::Range;

use super::layout::{Header, cpu_ticks};
use crate::process_memory::{Fault, check};
use crate::source::server::{Fields, Mapping};

/// The name of each state in Prometheus and in OTLP.
pub const STATES: [(&str, &str); 11] = [
    ("open_slot", "open"),
    ("startup", "starting"),
    ("idle", "waiting"),
    ("read", "reading"),
    ("reply", "sending"),
    ("keepalive", "keepalive"),
    ("logging", "logging"),
    ("dns", "dnslookup"),
    ("closing", "closing"),
    ("graceful_stop", "finishing"),
    ("idle_cleanup", "idle_cleanup"),
];
const DEAD: usize = 0;
const IDLE: usize = 2;
const BUSY: Range<usize> = 3..9;
const GRACEFUL: usize = 9;
/// The states that a worker can be in while it has a request. While it reads a header, its slot still has the
/// start of the request before, which a crash may have left without an end.
const IN_REQUEST: [usize; 4] = [4, 6, 7, GRACEFUL];
/// So many slots are copied at a time.
const BATCH: u64 = 128;

/// The record of one child process.
#[derive(Clone, Copy)]
pub struct Process {
    pub is_alive: bool,
    pub generation: u32,
    /// Whether it is finishing its requests before it ends.
    pub is_stopping: bool,
    /// Only the event MPM sets this, while the process has no thread to spare.
    pub is_full: bool,
    /// All, writing, closing and kept alive.
    pub connections: [u32; 4],
}

impl Process {
    pub fn list(records: &[u8], step: usize, header: &Header) -> Vec<Self> {
        let parse = |record: &[u8]| Self {
            is_alive: record.u32_at(0) != 0,
            generation: record.u32_at(4),
            is_stopping: record[8] != 0,
            is_full: record[9] != 0,
            connections: std::array::from_fn(|it| record.u32_at(12 + 4 * it)),
        };
        records
            .chunks_exact(step)
            .take(header.rows as usize)
            .map(parse)
            .collect()
    }

    pub fn is_serving(&self) -> bool {
        self.is_alive && !self.is_stopping
    }
}

/// What the slots of one process add up to. A process inherits the totals of those that had its row before.
#[derive(Clone, Copy, Default)]
pub struct RowTotals {
    pub states: [u32; STATES.len()],
    pub requests: u64,
    pub bytes: u64,
    pub micros: u64,
    pub cpu_ticks: [u64; 4],
    /// Whether any slot has a time, which only `ExtendedStatus On` gives it.
    pub is_extended: bool,
    pub in_progress: u32,
    /// When the oldest request under way began, in Unix microseconds.
    pub oldest_start: Option<u64>,
}

impl RowTotals {
    /// Reads the first `count` rows.
    pub fn list(mapping: Mapping<'_>, header: &Header, count: usize) -> Result<Vec<Self>, Fault> {
        let (mut rows, slots) = (
            vec![Self::default(); count],
            count as u64 * header.slots_per_row,
        );
        for first in (0..slots).step_by(BATCH as usize) {
            let batch = mapping.copy(
                header.offset_of_slot(first),
                BATCH.min(slots - first) * header.slot_size,
            )?;
            for (index, slot) in (first..).zip(batch.chunks(header.slot_size as usize)) {
                rows[(index / header.slots_per_row) as usize].add(slot, header)?;
            }
        }
        Ok(rows)
    }

    fn add(&mut self, slot: &[u8], header: &Header) -> Result<(), Fault> {
        let (state, requests) = (usize::from(slot[20]), slot.u64_at(32));
        check(state < STATES.len(), "a worker's state")?;
        self.states[state] += 1;
        let [start, end, last_use] = [64, 72, 80].map(|it| slot.u64_at(it));
        self.is_extended |= last_use != 0;
        if start > end && IN_REQUEST.contains(&state) {
            self.in_progress += 1;
            self.oldest_start = Some(self.oldest_start.map_or(start, |it| it.min(start)));
        }
        if requests == 0 && matches!(state, DEAD | IDLE) {
            return Ok(());
        }
        self.requests = self.requests.saturating_add(requests);
        self.bytes = self.bytes.saturating_add(slot.u64_at(40));
        if header.cpu_ticks.is_some() {
            self.micros = self.micros.saturating_add(slot.u64_at(264));
        }
        // Each thread notes the times of its whole process, so the latest counts.
        let ticks = cpu_ticks(&slot[88..]);
        if ticks
            .iter()
            .zip(self.cpu_ticks)
            .any(|(&new, known)| new > known)
        {
            self.cpu_ticks = ticks;
        }
        Ok(())
    }

    pub fn has_workers(&self) -> bool {
        self.states[IDLE..].iter().any(|&it| it > 0)
    }

    pub fn idle(&self) -> u32 {
        self.states[IDLE]
    }

    pub fn busy(&self, counts_graceful: bool) -> u32 {
        self.states[BUSY].iter().sum::<u32>()
            + if counts_graceful {
                self.states[GRACEFUL]
            } else {
                0
            }
    }
}
