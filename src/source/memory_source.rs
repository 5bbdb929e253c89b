//! Sources that read counters from a process's own memory, with no file between.

use std::sync::Arc;

use super::{Reader, ReaderOptions};
use crate::procfs::{Maps, Program};

/// Reading memory needs more permission than reading a file. So such a reader is optional: when it
/// fails, a target whose other readers work stays up.
pub trait MemorySource: Send + Sync {
    /// Whether a process with these mappings holds this source's counters.
    fn is_in(&self, maps: &Maps) -> bool;

    /// A read of foreign memory can wait for swap, so the reader must be a blocking one.
    fn open(&self, program: &Arc<Program>, options: &ReaderOptions) -> Box<dyn Reader>;
}
