//! Mono's shared performance counters, `/dev/shm/mono.<pid>`.

mod builtin;
mod custom;
mod diagnose;
mod fields;
mod inventory;
mod layout;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use self::layout::{Area, Header};
use super::region_reader::{Format, Layout, RegionReader, copy_in_use};
use super::{Inventory, Reader, ReaderOptions, Runtime, Source, Writer, parse_pid};
use crate::model::{Activity, Family, Problem, Row, RuntimeName};
use crate::os::ForeignFile;
use crate::os::clock::monotonic_seconds;

pub struct Mono;

impl Source for Mono {
    fn name(&self) -> &'static str {
        "mono"
    }

    fn claim(&self, path: &Path) -> Option<u32> {
        parse_pid(path.file_name()?.to_str()?.strip_prefix("mono.")?)
    }

    fn recognises(&self, head: &[u8]) -> bool {
        layout::byte_order(head).is_some()
    }

    fn open(
        &self,
        file: Arc<ForeignFile>,
        writer: Writer,
        options: &ReaderOptions,
    ) -> Option<Box<dyn Reader>> {
        let format = SharedArea {
            monotonic_lead: writer.monotonic_lead(&file),
            lists_raw_counters: options.raw_counters,
        };
        Some(RegionReader::boxed(format, file, writer, options))
    }

    fn inventory(&self, file: &ForeignFile, options: &ReaderOptions) -> Result<Inventory, Problem> {
        let copy = copy_in_use::<SharedArea>(file, options)?;
        Ok(inventory::list(Area::parse(&copy)?))
    }

    fn families(&self) -> Vec<&'static Family> {
        [builtin::FAMILIES, custom::FAMILIES].concat()
    }

    fn runtime(&self) -> Option<&dyn Runtime> {
        Some(&diagnose::MonoRuntime)
    }
}

struct SharedArea {
    monotonic_lead: Option<f64>,
    lists_raw_counters: bool,
}

impl Format for SharedArea {
    fn extent(head: &[u8]) -> Result<usize, Problem> {
        Ok(Header::parse(head)?.size)
    }

    fn parse(&mut self, copy: &[u8]) -> Result<Layout, Problem> {
        let area = Area::parse(copy)?;
        let mut layout = Layout::default();
        layout.schema.life = area.header.pid.into();
        layout.schema.info.runtime = Some(RuntimeName {
            name: "Mono".into(),
            ..RuntimeName::default()
        });
        layout.schema.problems.clone_from(&area.problems);
        for range in &area.structure {
            layout.layout_check.mark(copy, range.clone());
        }
        match fields::Block::of(&area.header) {
            Ok(block) => builtin::define(&mut layout, block),
            Err(unknown) if area.categories.is_empty() => return Err(unknown),
            Err(unknown) => layout.schema.problems.push(unknown),
        }
        custom::define(&mut layout, &area);
        if !self.lists_raw_counters {
            layout.schema.raw = Vec::new();
        }
        layout.schema.activity = Some(activity());
        layout.growth_marks = area.vacancies;
        Ok(layout)
    }

    fn now(&mut self, _row: &Row) -> Option<f64> {
        Some(monotonic_seconds() + self.monotonic_lead?)
    }
}

/// Mono compiles and collects on the program's own threads, so a name tells nothing.
fn activity() -> Activity {
    Activity {
        states: &["running", "idle"],
        state_of_thread: |_| 0,
        is_paused: Arc::new(|_| false),
        watched: Vec::new(),
    }
}
