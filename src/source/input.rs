//! An input is one place that a target's counters come from, with the source that can read it.

use std::sync::Arc;

use super::{Connection, Master, MemoryPart, Region, Source, WorkerDirectory};
use crate::process_memory::ProcessMemory;

#[derive(Clone)]
pub struct Input {
    pub source: Arc<Source>,
    pub origin: Origin,
}

#[derive(Clone)]
pub enum Origin {
    File(Region),
    Directory(Arc<WorkerDirectory>),
    Memory(Arc<ProcessMemory>, MemoryPart),
    Server(Arc<Master>),
    Device(Arc<dyn Connection>),
}

impl Input {
    pub fn new(source: &Arc<Source>, origin: Origin) -> Self {
        let source = Arc::clone(source);
        Self { source, origin }
    }

    pub fn region(&self) -> Option<&Region> {
        match &self.origin {
            Origin::File(region) => Some(region),
            _ => None,
        }
    }

    pub fn memory(&self) -> Option<&Arc<ProcessMemory>> {
        match &self.origin {
            Origin::Memory(memory, _) => Some(memory),
            _ => None,
        }
    }

    pub fn master(&self) -> Option<&Arc<Master>> {
        match &self.origin {
            Origin::Server(master) => Some(master),
            _ => None,
        }
    }

    /// Whether a reader of `other` can go on as the reader of this input.
    pub fn is_same(&self, other: &Self) -> bool {
        let is_same_origin = match (&self.origin, &other.origin) {
            (Origin::File(a), Origin::File(b)) => a.file.id() == b.file.id(),
            (Origin::Directory(a), Origin::Directory(b)) => Arc::ptr_eq(a, b),
            (Origin::Memory(a, a_part), Origin::Memory(b, b_part)) => {
                Arc::ptr_eq(a, b) && a_part == b_part
            }
            (Origin::Server(a), Origin::Server(b)) => Arc::ptr_eq(&a.program, &b.program),
            (Origin::Device(a), Origin::Device(b)) => Arc::ptr_eq(a, b),
            _ => false,
        };
        is_same_origin && self.source.name == other.source.name
    }

    /// Whether the target is down when this input cannot be read.
    pub fn is_required(&self) -> bool {
        self.memory().is_none()
    }

    /// Whether its reader remembers something that a new one could not read again, such as the
    /// totals of deleted files. A reload keeps such a reader.
    pub fn has_history(&self) -> bool {
        matches!(self.origin, Origin::Directory(_))
    }
}
