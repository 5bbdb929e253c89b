//! Targets that are no single region: a directory that workers share, a device, a log.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use super::{Reader, ReaderOptions};
use crate::memory::ChangeDetector;
use crate::model::{CounterId, Problem, Row, Schema};
use crate::os::Directory;
use crate::procfs::{CommandLine, Credentials};

/// A reader with a state of its own, which outlives a reload. It never waits for long.
pub trait Inlet: Send + Sync {
    /// As [`Reader::read`].
    fn read(&self, row: &mut Row) -> Result<Arc<Schema>, Problem>;

    /// While its target is excluded or refused, it should hold no memory.
    fn set_wanted(&self, _is_wanted: bool) {}
}

/// An inlet's one reader.
pub struct Tap(Arc<dyn Inlet>);

impl Tap {
    pub fn new(inlet: Arc<dyn Inlet>) -> Self {
        inlet.set_wanted(true);
        Self(inlet)
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.0.set_wanted(false);
    }
}

impl Reader for Tap {
    fn read(&mut self, row: &mut Row) -> Result<Arc<Schema>, Problem> {
        self.0.read(row)
    }

    fn change_detector(&self, _cells: &[CounterId]) -> Option<ChangeDetector> {
        None
    }

    fn may_block(&self) -> bool {
        true
    }
}

/// A format in which the workers of one application each write files in one directory.
pub trait PoolFormat {
    fn is_worker_file(&self, name: &OsStr) -> bool;

    /// The application that a worker belongs to. When in doubt `None`, never an argument.
    fn program(&self, command_line: &CommandLine) -> Option<String>;

    /// Only files that `on_behalf_of` could read itself are read.
    fn open(
        &self,
        directory: Arc<Directory>,
        on_behalf_of: Option<Credentials>,
        options: &ReaderOptions,
    ) -> Arc<dyn Pool>;
}

pub trait Pool: Inlet {
    /// Called with each pass of discovery, for work between scrapes. `None` if no worker is seen.
    fn maintain(&self, mapped_files: Option<MappedFiles>, options: &ReaderOptions);
}

pub struct MappedFiles {
    /// The files that the visible workers map.
    pub mapped: HashSet<OsString>,
    /// A mapping that was made later may have escaped us so far.
    pub horizon: SystemTime,
}

/// A target that the configuration names.
pub struct Device {
    pub name: String,
    pub path: PathBuf,
    /// It is opened anew when this changes.
    pub settings: String,
    pub open: Box<dyn Fn() -> Arc<dyn Inlet>>,
}
