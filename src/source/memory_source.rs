//! Sources that read counters from a process's own memory, with no file between.

use std::sync::Arc;

use super::{Reader, ReaderOptions};
use crate::model::{FieldPath, Number, Problem};
use crate::process_memory::ProcessMemory;
use crate::procfs::{Maps, Process};

/// Reading memory needs more permission than reading a file. So such a reader is optional: when it
/// fails, a target whose other readers work stays up.
pub trait MemorySource: Send + Sync {
    /// Whether a process with these mappings holds this source's counters.
    fn is_in(&self, maps: &Maps, process: &Process) -> bool;

    /// Says for a hint what only memory gives, such as "thread states".
    fn gain(&self) -> &'static str;

    /// A read of foreign memory can wait for swap, so the reader must be a blocking one.
    fn open(
        &self,
        memory: &Arc<ProcessMemory>,
        part: MemoryPart,
        options: &ReaderOptions,
    ) -> Box<dyn Reader>;

    /// Shows `visit` the paths that a `[[field]]` can have, with their values, until it returns false.
    /// It may leave out those that do not begin with `prefix`.
    fn list_fields(
        &self,
        _memory: &ProcessMemory,
        _prefix: &str,
        _visit: &mut dyn FnMut(&FieldPath, Number) -> bool,
    ) -> Result<(), Problem> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemoryPart {
    /// The counters that the source's region would hold, for a process that has none that we can open.
    Region,
    /// What no file holds.
    Runtime,
}
