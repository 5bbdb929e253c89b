//! All that it takes to find classes and read objects in one JVM.

use std::time::Instant;

use super::class_search::Loaders;
use super::guard::{Guard, Pauses};
use super::objects::ObjectLayout;
use super::tables::Tables;
use crate::process_memory::{Fault, MemoryView};

pub struct ObjectAccess {
    pub layout: ObjectLayout,
    pub loaders: Loaders,
    pauses: Pauses,
}

impl ObjectAccess {
    pub fn new(tables: &Tables<'_>) -> Result<Self, Fault> {
        let layout = ObjectLayout::new(tables)?;
        Ok(Self {
            loaders: Loaders::new(tables, &layout.classes)?,
            pauses: Pauses::new(tables)?,
            layout,
        })
    }

    /// The waits of all guards with the same `started` count together.
    pub fn guard<'a>(&'a self, memory: &'a MemoryView<'a>, started: Instant) -> Guard<'a> {
        Guard::new(memory, &self.layout, &self.pauses, started)
    }
}
