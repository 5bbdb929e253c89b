//! Our own format, `shm_counters.<pid>.<tag>`, as `shm-counters` and the Mono profiler write it.

mod inventory;
mod layout;
mod metrics;
#[cfg(test)]
mod tests;

use std::path::Path;

use self::layout::{Header, Records};
use super::file_source::parse_pid;
use super::region_format::{Layout, RegionFormat};
use super::{Inventory, ReaderOptions, Region, Source, Writer};
use crate::memory::AllocationGuard;
use crate::model::Problem;

pub fn source() -> Source {
    Source {
        families: metrics::FAMILIES.into(),
        file: Some(Box::new(Counters)),
        inventory: Some(Counters::inventory),
        ..Source::named("native")
    }
}

#[derive(Clone)]
struct Counters;

impl RegionFormat for Counters {
    const SLACK: usize = 64 << 10;
    /// Each copy of the library in a process has its own region.
    const REGIONS_PER_PROCESS: usize = 8;

    fn pid_in(path: &Path) -> Option<u32> {
        let name = path.file_name()?.to_str()?.strip_prefix("shm_counters.")?;
        let pid = name.split('.').next().filter(|_| !name.ends_with(".new"))?;
        parse_pid(pid)
    }

    fn has_header(head: &[u8]) -> bool {
        head.starts_with(layout::MAGIC)
    }

    fn extent(head: &[u8]) -> Result<usize, Problem> {
        Ok(Header::parse(head)?.used)
    }

    fn parse(
        &mut self,
        copy: &[u8],
        region: &Region,
        options: &ReaderOptions,
        guard: &mut AllocationGuard,
    ) -> Result<Layout, Problem> {
        let records = Records::parse(copy)?;
        let mut layout = metrics::layout(&records, copy, options.raw_counters, guard)?;
        // A process has a start time of its own, and may have several regions.
        if let Writer::Process { .. } = region.writer {
            layout.schema.info.started = None;
        }
        Ok(layout)
    }

    fn list_counters(copy: &[u8]) -> Result<Inventory, Problem> {
        Ok(inventory::list(Records::parse(copy)?, copy))
    }
}
