//! Where the parts of a scoreboard are: a header, a record for each process, and for each process a row of slots,
//! one for each of its threads. Nothing in it names its version, but only one layout gives its exact size.

use crate::process_memory::{Fault, check};
use crate::source::server::{Fields, Mapping};

/// The sizes of the header, of the space for a process's record, and of a slot. The first is of 2.4.6, and the last of 2.4.36 and later.
const SIZES: [[u64; 3]; 6] = [
    [24, 32, 248],
    [24, 36, 248],
    [24, 40, 248],
    [24, 40, 264],
    [56, 40, 272],
    [56, 40, 336],
];
/// The scoreboard's size comes before its header.
const HEADER: u64 = 8;
/// httpd refuses a `ServerLimit` or `ThreadLimit` above this.
const MAX_LIMIT: u64 = 200_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    pub size: u64,
    pub rows: u64,
    pub slots_per_row: u64,
    /// It grows with each reload.
    pub generation: u32,
    /// The start or the last full restart, in Unix microseconds.
    pub started: u64,
    /// The master's user and system time, then that of its ended children, in clock ticks. It came with 2.4.35, as did durations.
    pub cpu_ticks: Option<[u64; 4]>,
    header_size: u64,
    record_space: u64,
    pub slot_size: u64,
}

impl Header {
    pub fn read(mapping: Mapping<'_>) -> Result<Self, Fault> {
        let bytes = mapping.copy(0, 64)?;
        let (size, [rows, slots_per_row]) = (
            bytes.u64_at(0),
            [8, 12].map(|it| u64::from(bytes.u32_at(it))),
        );
        check(
            mapping.has_size(size)
                && [rows, slots_per_row]
                    .iter()
                    .all(|it| (1..=MAX_LIMIT).contains(it)),
            "the header",
        )?;
        let fits = |[header, record, slot]: &[u64; 3]| {
            size == HEADER + header + rows * (record + slots_per_row * slot)
        };
        let [header_size, record_space, slot_size] = SIZES
            .into_iter()
            .rfind(fits)
            .ok_or(Fault::Missing("known layout"))?;
        Ok(Self {
            size,
            rows,
            slots_per_row,
            generation: bytes.u32_at(16),
            started: bytes.u64_at(24),
            cpu_ticks: (header_size == 56).then(|| cpu_ticks(&bytes[32..])),
            header_size,
            record_space,
            slot_size,
        })
    }

    pub fn copy_records(&self, mapping: Mapping<'_>) -> Result<Vec<u8>, Fault> {
        mapping.copy(HEADER + self.header_size, self.rows * self.record_space)
    }

    pub fn offset_of_slot(&self, index: u64) -> u64 {
        HEADER + self.header_size + self.rows * self.record_space + index * self.slot_size
    }

    /// How far apart the records can be. In 2.4.63 they grew, but the space for them did not.
    pub fn steps(&self) -> &'static [usize] {
        match (self.record_space, self.slot_size) {
            (32, _) => &[32],
            (_, 336) => &[36, 40],
            _ => &[36],
        }
    }
}

pub fn cpu_ticks(bytes: &[u8]) -> [u64; 4] {
    std::array::from_fn(|it| bytes.u64_at(8 * it))
}
