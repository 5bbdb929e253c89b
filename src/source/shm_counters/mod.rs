//! Our own format, `shm_counters.<pid>.<tag>`, as `shm-counters` and the Mono profiler write it.

mod inventory;
mod layout;
mod metrics;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use self::layout::{Header, Records};
use super::region_reader::{Format, Layout, RegionReader, copy_in_use};
use super::{Inventory, Reader, ReaderOptions, Source, Writer, parse_pid};
use crate::model::{Family, Problem, Row};
use crate::os::ForeignFile;
use crate::os::clock::monotonic_seconds;

pub struct ShmCounters;

impl Source for ShmCounters {
    fn name(&self) -> &'static str {
        "native"
    }

    fn claim(&self, path: &Path) -> Option<u32> {
        let name = path.file_name()?.to_str()?.strip_prefix("shm_counters.")?;
        let pid = name.split('.').next().filter(|_| !name.ends_with(".new"))?;
        parse_pid(pid)
    }

    /// Each copy of the library in a process has its own.
    fn regions_per_process(&self) -> usize {
        8
    }

    fn recognises(&self, head: &[u8]) -> bool {
        head.starts_with(layout::MAGIC)
    }

    fn open(
        &self,
        file: Arc<ForeignFile>,
        writer: Writer,
        options: &ReaderOptions,
    ) -> Option<Box<dyn Reader>> {
        let format = Counters {
            monotonic_lead: writer.monotonic_lead(&file),
            is_a_process: matches!(writer, Writer::Process { .. }),
            lists_raw_counters: options.raw_counters,
        };
        Some(RegionReader::boxed(format, file, writer, options))
    }

    fn inventory(&self, file: &ForeignFile, options: &ReaderOptions) -> Result<Inventory, Problem> {
        let copy = copy_in_use::<Counters>(file, options)?;
        Ok(inventory::list(Records::parse(&copy)?, &copy))
    }

    fn families(&self) -> Vec<&'static Family> {
        metrics::FAMILIES.into()
    }
}

struct Counters {
    monotonic_lead: Option<f64>,
    is_a_process: bool,
    lists_raw_counters: bool,
}

impl Format for Counters {
    const SLACK: usize = 64 << 10;

    fn extent(head: &[u8]) -> Result<usize, Problem> {
        Ok(Header::parse(head)?.used)
    }

    fn parse(&mut self, copy: &[u8]) -> Result<Layout, Problem> {
        let records = Records::parse(copy)?;
        let mut layout = metrics::layout(&records, copy, self.lists_raw_counters);
        // A process has a start of its own, and may have several regions.
        layout.schema.info.started.take_if(|_| self.is_a_process);
        Ok(layout)
    }

    fn now(&mut self, _row: &Row) -> Option<f64> {
        Some(monotonic_seconds() + self.monotonic_lead?)
    }
}
