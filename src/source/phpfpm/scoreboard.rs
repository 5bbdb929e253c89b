//! One pool's scoreboard: a header, and a slot for each worker that the pool may have.
//!
//! Distributions backport changes, so the layout is told by the bytes and not by the version. A slot also holds a
//! request's URL and user name. Nothing here loads those.

use std::ops::RangeInclusive;

use crate::os::clock;
use crate::process_memory::{Fault, check};
use crate::source::server::{Fields, Mapping};

pub const SLOT_SIZE: u64 = 1168;
/// So many slots are copied at a time.
const BATCH: u64 = 16;
/// The header's fields end here in the early form. The late form, from 8.3.16 and 8.4.3, has them 8 bytes further on.
const EARLY_END: u64 = 120;

/// The stages of a worker, but for stage 0, in which it is being made.
pub const STAGES: [&str; 6] = [
    "Idle",
    "Reading headers",
    "Getting request information",
    "Running",
    "Ending",
    "Finishing",
];
pub const IDLE_STAGE: u32 = 1;
/// In stage 2 a worker may only be waiting on a connection that is kept alive.
pub const REQUEST_STAGES: RangeInclusive<u32> = 3..=6;

/// What lies between the header's fields and the slots.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tail {
    /// A pointer to each slot, before 7.4.25.
    Pointers,
    Nothing,
    /// The address of the pool whose status this one serves, from 8.0.
    Link,
    /// From 8.4.
    MemoryPeakAndLink,
}

pub struct Header {
    pub name: String,
    /// In Unix seconds.
    pub started: u64,
    pub idle: u32,
    pub active: u32,
    pub max_active: u32,
    pub accepted: u64,
    pub max_children_reached: u32,
    /// The listen queue's length, its greatest length and its limit.
    pub queue: [u32; 3],
    pub max_children: u32,
    pub slow: u64,
    /// The two words after the fields, whose meaning depends on the tail.
    pub tail_words: [u64; 2],
    is_late: bool,
}

#[derive(Clone, Copy)]
pub struct Worker {
    pub requests: u64,
    pub stage: u32,
    /// When its request began, in microseconds on the server's monotonic clock.
    pub request_start: u64,
    pub last_micros: u64,
    pub last_cpu_percent: f64,
    pub last_memory: u64,
}

/// Whether this can be a start in Unix seconds. The clock may have been set back since.
pub fn is_date(seconds: u64) -> bool {
    (1_000_000_000..clock::unix_seconds() as u64 + 366 * 86_400).contains(&seconds)
}

impl Header {
    pub fn read(mapping: Mapping<'_>) -> Result<Self, Fault> {
        let bytes = mapping.copy(0, EARLY_END + 24)?;
        // The late form has a flag where the early one has the first letter of the name.
        let is_late = bytes[16] <= 1;
        let (name, mode, fields) = match is_late {
            true => (&bytes[28..60], bytes.u32_at(60), &bytes[8..]),
            false => (&bytes[16..48], bytes.u32_at(48), &bytes[..]),
        };
        let (name, padding) = name.split_at(name.iter().position(|&it| it == 0).unwrap_or(0));
        let is_named = !name.is_empty() && padding.iter().all(|&it| it == 0);
        let has_lock = bytes.u64_at(0) <= 1 && bytes.u64_at(8) == 0;
        check(
            has_lock && is_named && (1..=3).contains(&mode) && is_date(fields.u64_at(56)),
            "a pool's header",
        )?;
        // PHP-FPM's own recount can leave these below zero for a moment.
        let count = |offset| (fields.u32_at(offset) as i32).max(0) as u32;
        Ok(Self {
            name: String::from_utf8_lossy(name).into(),
            started: fields.u64_at(56),
            idle: count(64),
            active: count(68),
            max_active: count(72),
            accepted: fields.u64_at(80),
            max_children_reached: fields.u32_at(88),
            queue: [92, 96, 100].map(count),
            max_children: fields.u32_at(104),
            slow: fields.u64_at(112),
            tail_words: [120, 128].map(|it| fields.u64_at(it)),
            is_late,
        })
    }

    /// The tails that give the mapping its size.
    pub fn possible_tails(&self, mapping: Mapping<'_>) -> Vec<Tail> {
        let tails = match self.is_late {
            true => &[Tail::Link, Tail::MemoryPeakAndLink][..],
            false if self.tail_words[0] == mapping.start + self.offset_of_slots(Tail::Pointers) => {
                &[Tail::Pointers]
            }
            false => &[Tail::Nothing, Tail::Link, Tail::MemoryPeakAndLink],
        };
        let fits = |tail: &Tail| {
            self.max_children > 0
                && mapping.has_size(
                    self.offset_of_slots(*tail) + u64::from(self.max_children) * SLOT_SIZE,
                )
        };
        tails.iter().copied().filter(fits).collect()
    }

    fn offset_of_slots(&self, tail: Tail) -> u64 {
        let words = match tail {
            Tail::Pointers => self.max_children.into(),
            Tail::Nothing => 0,
            Tail::Link => 1,
            Tail::MemoryPeakAndLink => 2,
        };
        EARLY_END + 8 * (words + u64::from(self.is_late))
    }

    /// Reads the slots up to the last one that is used, within the bounds of `wanted`. The rest of a large pool's
    /// mapping has no memory yet, and reading it would allocate some.
    pub fn read_workers(
        &self,
        mapping: Mapping<'_>,
        tail: Tail,
        wanted: RangeInclusive<usize>,
    ) -> Result<Vec<Option<Worker>>, Fault> {
        let (mut slots, mut used, count) = (Vec::new(), 0, u64::from(self.max_children));
        for first in (0..count).step_by(BATCH as usize) {
            if slots.len() >= *wanted.end() {
                return Err(Fault::TooLong);
            }
            let batch = mapping.copy(
                self.offset_of_slots(tail) + first * SLOT_SIZE,
                BATCH.min(count - first) * SLOT_SIZE,
            )?;
            for slot in batch.chunks(SLOT_SIZE as usize) {
                let worker = Worker::parse(slot)?;
                used += u32::from(worker.is_some());
                slots.push(worker);
            }
            if used >= self.idle + self.active
                && slots.len() >= *wanted.start()
                && slots.last().is_some_and(Option::is_none)
            {
                break;
            }
        }
        slots.truncate(
            slots
                .iter()
                .rposition(Option::is_some)
                .map_or(0, |it| it + 1),
        );
        Ok(slots)
    }
}

impl Worker {
    fn parse(slot: &[u8]) -> Result<Option<Self>, Fault> {
        let (used, started, pid, stage) = (
            slot.u32_at(16),
            slot.u64_at(24),
            slot.u32_at(32),
            slot.u32_at(48),
        );
        let is_sound = match used {
            0 => started == 0 && pid == 0,
            1 => started == 0 || is_date(started),
            _ => false,
        };
        check(
            is_sound && slot.u64_at(0) <= 1 && stage as usize <= STAGES.len(),
            "a worker's slot",
        )?;
        let micros = |offset| {
            slot.u64_at(offset)
                .saturating_mul(1_000_000)
                .saturating_add(slot.u64_at(offset + 8))
        };
        let cpu_ticks: f64 = (0..4).map(|it| slot.u64_at(1112 + 8 * it) as f64).sum();
        let cpu_micros = cpu_ticks * 1e6 / rustix::param::clock_ticks_per_second() as f64;
        Ok((used == 1).then(|| Self {
            requests: slot.u64_at(40),
            stage,
            request_start: micros(56),
            last_micros: micros(72),
            last_cpu_percent: if micros(1096) == 0 {
                0.0
            } else {
                100.0 * cpu_micros / micros(1096) as f64
            },
            last_memory: slot.u64_at(1160),
        }))
    }
}
