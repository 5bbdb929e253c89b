//! OPcache's counters, which are at the start of its mapping. The application's code follows them, and is not read.

use super::families::*;
use super::scoreboard::is_date;
use crate::process_memory::{Fault, check};
use crate::source::server::{Fields, Mapping, Samples};

const PAGE: u64 = 4096;
/// Where the table of interned strings can be, from the start of the counters. It has moved twice since 7.4.
const STRING_TABLES: [usize; 3] = [152, 168, 176];
/// So many bytes of the counters and that table are loaded.
const COUNTERS_LENGTH: u64 = 176 + 32;

pub struct Opcache {
    hits: u64,
    misses: u64,
    restarts: [u64; 3],
    used: Option<u64>,
    free: u64,
    wasted: u64,
    is_full: bool,
    /// Keys, the most keys, and scripts.
    counts: [u32; 3],
    /// How many interned strings there are, and the room for more.
    strings: Option<(u32, u64)>,
}

impl Opcache {
    pub fn read(mapping: Mapping<'_>) -> Result<Self, Fault> {
        // The first word is tested alone, so that little is copied of a mapping that is something else.
        let segments = mapping.copy(0, 8)?.u64_at(0).wrapping_sub(mapping.start);
        let (capacity_at, base_at) = match segments {
            64 => (72, 88),
            80 => (96, 112),
            _ => return Err(Fault::Invalid("OPcache's header")),
        };
        let page = mapping.copy(0, PAGE)?;
        let offset_in = |at: usize| page.u64_at(at).wrapping_sub(mapping.start);
        let counters_at = offset_in(56);
        let has_pointers = offset_in(segments as usize) == segments + 8
            && offset_in(base_at) == 0
            && counters_at <= PAGE - COUNTERS_LENGTH;
        check(has_pointers && page.u32_at(8) == 1, "OPcache's header")?;
        let counters = &page[counters_at as usize..];
        check(
            [88, 96].iter().any(|&it| is_date(counters.u64_at(it))),
            "OPcache's start",
        )?;

        // The strings begin just after the table's hash slots.
        let strings = STRING_TABLES.into_iter().find_map(|table| {
            let [start, top, end] = [8, 16, 24].map(|it| counters.u64_at(table + it));
            let slots_end =
                mapping.start + counters_at + table as u64 + 44 + u64::from(counters.u32_at(table));
            let is_table = start.wrapping_sub(slots_end) < 512 && (start..=end).contains(&top);
            is_table.then(|| (counters.u32_at(table + 4), end - top))
        });
        let (free, wasted, is_full) = (page.u64_at(16), page.u64_at(24), page[32] != 0);
        // PHP takes the scripts that it was told not to cache out of the misses, unless the cache is full.
        let not_missed = if is_full { 0 } else { counters.u64_at(16) };
        Ok(Self {
            hits: counters.u64_at(0),
            misses: counters.u64_at(8).saturating_sub(not_missed),
            restarts: [24, 32, 40].map(|it| counters.u64_at(it)),
            used: page
                .u64_at(capacity_at)
                .checked_sub(free.saturating_add(wasted)),
            free,
            wasted,
            is_full,
            counts: [64, 68, 72].map(|it| counters.u32_at(it)),
            strings,
        })
    }

    pub fn add_to(&self, samples: &mut Samples, inode: u64) {
        samples.restart_with(inode);
        for (reason, count) in ["memory", "keys", "manual"].into_iter().zip(self.restarts) {
            samples.add(&RESTARTS, &[("reason", reason)], count);
        }
        samples.restart_with((inode, self.restarts));
        samples.add(&HITS, &[], self.hits);
        samples.add(&MISSES, &[], self.misses);
        for (state, bytes) in [
            ("used", self.used),
            ("free", Some(self.free)),
            ("wasted", Some(self.wasted)),
        ] {
            samples.add(&MEMORY, &[("state", state)], bytes);
        }
        samples.add(&FULL, &[], self.is_full);
        for (family, count) in [&KEYS, &MAX_KEYS, &SCRIPTS].into_iter().zip(self.counts) {
            samples.add(family, &[], count);
        }
        samples.add(&STRINGS, &[], self.strings.map(|it| it.0));
        samples.add(&STRINGS_FREE, &[], self.strings.map(|it| it.1));
    }
}
