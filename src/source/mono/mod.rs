//! Mono's shared performance counters, `/dev/shm/mono.<pid>`.

mod builtin;
mod custom;
mod diagnose;
mod fields;
mod inventory;
mod layout;
mod overview;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use self::layout::{Area, Header};
use super::file_source::parse_pid;
use super::region_format::{Layout, RegionFormat};
use super::{Inventory, ReaderOptions, Region, Source};
use crate::memory::AllocationGuard;
use crate::model::{Activity, Problem, RuntimeName};

pub fn source() -> Source {
    Source {
        families: [builtin::FAMILIES, custom::FAMILIES].concat(),
        overview: Some(&overview::OVERVIEW),
        runtime: Some(&diagnose::MonoRuntime),
        file: Some(Box::new(SharedArea)),
        inventory: Some(SharedArea::inventory),
        ..Source::named("mono")
    }
}

#[derive(Clone)]
struct SharedArea;

impl RegionFormat for SharedArea {
    fn pid_in(path: &Path) -> Option<u32> {
        parse_pid(path.file_name()?.to_str()?.strip_prefix("mono.")?)
    }

    fn has_header(head: &[u8]) -> bool {
        layout::byte_order(head).is_some()
    }

    fn extent(head: &[u8]) -> Result<usize, Problem> {
        Ok(Header::parse(head)?.size)
    }

    fn parse(
        &mut self,
        copy: &[u8],
        _region: &Region,
        _options: &ReaderOptions,
        _guard: &mut AllocationGuard,
    ) -> Result<Layout, Problem> {
        let area = Area::parse(copy)?;
        let mut layout = Layout::default();
        layout.schema.life = area.header.pid.into();
        layout.schema.info.runtime = Some(
            RuntimeName {
                name: "Mono".into(),
                ..RuntimeName::default()
            }
            .intern(),
        );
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
        layout.schema.activity = Some(activity());
        layout.growth_marks = area.vacancies;
        Ok(layout)
    }

    fn list_counters(copy: &[u8]) -> Result<Inventory, Problem> {
        Ok(inventory::list(Area::parse(copy)?))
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
