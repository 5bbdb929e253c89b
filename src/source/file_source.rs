//! Sources that read a region: one file in which one process keeps its counters.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::{Reader, ReaderOptions};
use crate::os::ForeignFile;
use crate::procfs::MappedFile;

/// This much of a file is enough to tell its format.
pub const HEAD_LENGTH: usize = 4096;

pub trait FileSource: Send + Sync {
    /// If regions have paths like this one, returns the pid in it, as the writer sees it.
    fn claim(&self, path: &Path) -> Option<u32>;

    /// Whether a file that starts with `head` has this format, whatever its name.
    fn recognises(&self, head: &[u8]) -> bool;

    fn regions_per_process(&self) -> usize;

    fn open(&self, region: &Region, options: &ReaderOptions) -> Box<dyn Reader>;
}

#[derive(Clone)]
pub struct Region {
    pub file: Arc<ForeignFile>,
    pub writer: Writer,
    /// The writer's mapping of the file, if it was found that way.
    pub mapped: Option<MappedFile>,
}

/// What is known about whoever writes a region.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writer {
    Process {
        /// When it started, since boot.
        started: Duration,
        /// How many seconds its monotonic clock is ahead of ours.
        monotonic_lead: f64,
    },
    /// The file is in a listed directory, and its writer may have ended.
    Unseen,
    /// The file is a copy, from any host and time.
    Saved,
}

impl Region {
    /// Makes a region that was not found among a process's mappings.
    pub fn of_file(file: ForeignFile, writer: Writer) -> Self {
        Self {
            file: Arc::new(file),
            writer,
            mapped: None,
        }
    }

    /// How many seconds the writer's monotonic clock is ahead of ours. That is unknown for a file
    /// that may be from another boot.
    pub(super) fn monotonic_lead(&self) -> Option<f64> {
        match self.writer {
            Writer::Process { monotonic_lead, .. } => Some(monotonic_lead),
            Writer::Unseen if self.file.is_in_memory() => Some(0.0),
            Writer::Unseen | Writer::Saved => None,
        }
    }
}

/// Parses a pid as runtimes put it in a file name: digits and nothing else.
pub(super) fn parse_pid(text: &str) -> Option<u32> {
    let digits_only = text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| digits_only)
}
