//! HotSpot. The files of this folder read its `hsperfdata_<user>/<pid>`, JDK 6 to 25. Those of `vm` read its
//! own memory, JDK 8 to 25.

mod activity;
mod after_gc;
mod clock;
mod collector;
mod command_line;
mod counters;
mod diagnose;
mod families;
mod flags;
mod gc;
mod inventory;
mod layout;
mod memory;
mod metrics;
mod pauses;
mod raw;
mod semconv;
mod settings;
#[cfg(test)]
mod tests;
mod vm;

use std::path::Path;
use std::sync::Arc;

use self::clock::VmClock;
use self::counters::Counters;
use self::diagnose::DIRECTORY_PREFIX;
use self::layout::{Prologue, Table};
use self::settings::Names;
pub use self::settings::Settings;
#[cfg(any(test, fuzzing))]
pub use self::vm::capture::fuzz as fuzz_memory;
use super::file_source::parse_pid;
use super::region_format::{Layout, RegionFormat};
use super::{Inventory, ReaderOptions, Region, Source, Writer};
use crate::memory::AllocationGuard;
use crate::model::{Problem, Row, SemconvMapping};

pub fn source(Settings { names }: Settings) -> Source {
    const NAME: &str = "hotspot";
    let heap = &names.families().heap;
    Source {
        families: families::all(names),
        semconv_mapping: Some(Arc::new(SemconvMapping {
            source: NAME,
            heap: Some([&heap.used, &heap.max]),
            conventions: semconv::list(names),
        })),
        runtime: Some(&diagnose::Jvm),
        file: Some(Box::new(PerfData { names, clock: None })),
        memory: Some(Box::new(vm::JvmMemory(names))),
        inventory: Some(PerfData::inventory),
        ..Source::named(NAME)
    }
}

#[derive(Clone)]
struct PerfData {
    names: Names,
    clock: Option<VmClock>,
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
    fn parse_for(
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
        let mut schema = metrics::schema(&counters, self.names, writer);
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
