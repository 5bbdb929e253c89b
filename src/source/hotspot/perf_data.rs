//! hsperfdata as a region's format: from its bytes to a layout, and the JVM's clock.

use std::path::Path;

use super::clock::VmClock;
use super::counters::Counters;
use super::diagnose::DIRECTORY_PREFIX;
use super::layout::{self, Prologue, Table};
use super::{flags, inventory, metrics, raw};
use crate::memory::AllocationGuard;
use crate::model::{Problem, Row};
use crate::source::file_source::parse_pid;
use crate::source::region_format::{Layout, RegionFormat};
use crate::source::{Inventory, ReaderOptions, Region, Writer};

#[derive(Clone, Default)]
pub struct PerfData {
    pub clock: Option<VmClock>,
}

impl RegionFormat for PerfData {
    fn pid_in(path: &Path) -> Option<u32> {
        let directory = path.parent()?.file_name()?.to_string_lossy();
        let pid = parse_pid(path.file_name()?.to_str()?)?;
        directory.starts_with(DIRECTORY_PREFIX).then_some(pid)
    }

    fn has_header(head: &[u8]) -> bool {
        head.starts_with(&layout::MAGIC)
    }

    fn extent(head: &[u8]) -> Result<usize, Problem> {
        Ok(Prologue::parse(head)?.used)
    }

    fn parse(
        &mut self,
        copy: &[u8],
        region: &Region,
        options: &ReaderOptions,
        guard: &mut AllocationGuard,
    ) -> Result<Layout, Problem> {
        self.parse_for(copy, region.writer, options, guard)
    }

    fn now(&mut self, row: &Row, _region: &Region) -> Option<f64> {
        self.clock.as_mut()?.now(row)
    }

    fn list_counters(copy: &[u8]) -> Result<Inventory, Problem> {
        Ok(inventory::list(Table::parse(copy)?))
    }
}

impl PerfData {
    pub fn parse_for(
        &mut self,
        copy: &[u8],
        writer: Writer,
        options: &ReaderOptions,
        guard: &mut AllocationGuard,
    ) -> Result<Layout, Problem> {
        // The smallest entries take about seven times their length once they are parsed.
        guard.allow(4 * copy.len())?;
        let table = Table::parse(copy)?;
        let counters = Counters::new(&table);
        let mut schema = metrics::schema(&counters, writer);
        if options.raw_counters {
            guard.allow(1024 * table.entries.len())?;
            raw::define(&mut schema, &counters);
        }
        schema.series_mut().closure_hash = Some(counters.hash_of_answers());
        schema.info.looked_up = flags::recorded_properties(&counters, &options.lookups);
        self.clock = VmClock::new(&counters, writer, self.clock.take());
        Ok(Layout {
            schema,
            layout_check: counters.layout_check(),
            // Whatever the sampler needs is in the file before the JVM marks it accessible.
            growth_marks: Vec::new(),
            cells: counters.into_cells(),
            ..Layout::default()
        })
    }
}
