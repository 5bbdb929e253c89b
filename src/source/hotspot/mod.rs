//! HotSpot's `hsperfdata_<user>/<pid>`, JDK 6 to 25.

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
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use self::clock::VmClock;
use self::counters::Counters;
use self::layout::{Prologue, Table};
use super::region_reader::{Format, Layout, RegionReader, copy_in_use};
use super::{Inventory, Reader, ReaderOptions, Runtime, Source, Writer, parse_pid};
use crate::model::{Family, Problem, Row, SemconvMapping};
use crate::os::ForeignFile;

/// The JVM appends its user's name.
pub const DIRECTORY_PREFIX: &str = "hsperfdata_";

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Settings {
    pub names: Names,
}

/// The release of Prometheus's Java client whose metric names are used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Names {
    #[default]
    #[serde(rename = "1.x")]
    Current,
    #[serde(rename = "0.16")]
    Legacy,
}

pub struct HotSpot {
    settings: Settings,
}

impl HotSpot {
    pub fn new(settings: Settings) -> Self {
        Self { settings }
    }
}

impl Source for HotSpot {
    fn name(&self) -> &'static str {
        "hotspot"
    }

    fn claim(&self, path: &Path) -> Option<u32> {
        let directory = path.parent()?.file_name()?.to_string_lossy();
        let pid = parse_pid(path.file_name()?.to_str()?)?;
        directory.starts_with(DIRECTORY_PREFIX).then_some(pid)
    }

    fn recognises(&self, head: &[u8]) -> bool {
        head.starts_with(&layout::MAGIC)
    }

    fn open(
        &self,
        file: Arc<ForeignFile>,
        writer: Writer,
        options: &ReaderOptions,
    ) -> Option<Box<dyn Reader>> {
        let format = PerfData {
            names: self.settings.names,
            writer,
            options: options.clone(),
            clock: None,
        };
        Some(RegionReader::boxed(format, file, writer, options))
    }

    fn inventory(&self, file: &ForeignFile, options: &ReaderOptions) -> Result<Inventory, Problem> {
        let copy = copy_in_use::<PerfData>(file, options)?;
        Ok(inventory::list(Table::parse(&copy)?))
    }

    fn families(&self) -> Vec<&'static Family> {
        families::all(self.settings.names)
    }

    fn semconv_mapping(&self) -> SemconvMapping {
        let heap = &self.settings.names.families().heap;
        SemconvMapping {
            source: self.name(),
            heap: Some([&heap.used, &heap.max]),
            conventions: semconv::list(self.settings.names),
        }
    }

    fn runtime(&self) -> Option<&dyn Runtime> {
        Some(&diagnose::Jvm)
    }
}

struct PerfData {
    names: Names,
    writer: Writer,
    options: ReaderOptions,
    clock: Option<VmClock>,
}

impl Format for PerfData {
    fn extent(head: &[u8]) -> Result<usize, Problem> {
        Ok(Prologue::parse(head)?.used)
    }

    fn parse(&mut self, copy: &[u8]) -> Result<Layout, Problem> {
        let table = Table::parse(copy)?;
        let mut counters = Counters::new(&table);
        let mut schema = metrics::schema(&mut counters, self.names, self.writer);
        schema.info.looked_up = flags::recorded_properties(&counters, &self.options.lookups);
        if self.options.raw_counters {
            schema.raw = raw::list(&counters);
        }
        self.clock = VmClock::new(&counters, self.writer, self.clock.take());
        Ok(Layout {
            schema,
            layout_check: counters.layout_check(),
            // Whatever the sampler needs is in the file before the JVM marks it accessible.
            growth_marks: Vec::new(),
            cells: counters.into_cells(),
            ..Layout::default()
        })
    }

    fn now(&mut self, row: &Row) -> Option<f64> {
        self.clock.as_mut()?.now(row)
    }
}
