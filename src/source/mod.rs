//! The formats. Each is one folder, and one line in [`Sources::new`].

mod counter_type;
pub mod hotspot;
mod inventory;
pub mod mono;
mod pool;
mod python;
mod region_reader;
mod runtime;
mod shm_counters;
#[cfg(test)]
pub mod testing;
mod windows_counter;
pub mod xtensa;

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use inventory::{Inventory, Item, RawValue};
pub use pool::{Device, Inlet, MappedFiles, Pool, PoolFormat, Tap};
pub use runtime::{Runtime, RuntimeProcess};

use crate::memory::ChangeDetector;
use crate::model::{CounterId, Family, Limits, Lookup, Problem, Row, Schema, SemconvMapping};
use crate::os::ForeignFile;

/// This much of a file is enough to tell its format.
pub const HEAD_LENGTH: usize = 4096;

/// A format has regions, a pool or devices, and leaves the methods for the others as they are.
pub trait Source: Send + Sync {
    /// The `source` label of `shm_target_info`.
    fn name(&self) -> &'static str;

    /// If regions have paths like this one: the pid in it, as its writer sees it.
    fn claim(&self, _path: &Path) -> Option<u32> {
        None
    }

    /// How many of its regions one process can have.
    fn regions_per_process(&self) -> usize {
        1
    }

    /// Whether a file that starts with `head` has this format, whatever its name.
    fn recognises(&self, _head: &[u8]) -> bool {
        false
    }

    /// For a region that it claims or recognises. It reads nothing yet.
    fn open(
        &self,
        _file: Arc<ForeignFile>,
        _writer: Writer,
        _wishes: &ReaderOptions,
    ) -> Option<Box<dyn Reader>> {
        None
    }

    /// For a file on the command line that is no region, if it has this format.
    fn open_saved(&self, _path: &Path, _wishes: &ReaderOptions) -> Option<Arc<dyn Inlet>> {
        None
    }

    fn pool(&self) -> Option<&dyn PoolFormat> {
        None
    }

    fn devices(&self, _wishes: &ReaderOptions) -> Vec<Device> {
        Vec::new()
    }

    /// Every counter in the file, secret strings included. Only `dump --raw` may call this.
    fn inventory(&self, file: &ForeignFile, options: &ReaderOptions) -> Result<Inventory, Problem>;

    /// The families whose names are fixed, in the order of the metric reference.
    fn families(&self) -> Vec<&'static Family> {
        Vec::new()
    }

    fn semconv_mapping(&self) -> SemconvMapping {
        SemconvMapping {
            source: self.name(),
            heap: None,
            conventions: Vec::new(),
        }
    }

    /// The runtime that writes this format unasked, if there is one.
    fn runtime(&self) -> Option<&dyn Runtime> {
        None
    }
}

pub trait Reader: Send {
    /// Fills `row`, and returns what it means: the same `Arc` for as long as the layout stands.
    fn read(&mut self, row: &mut Row) -> Result<Arc<Schema>, Problem>;

    /// Trips when one of `cells` of the latest schema moves, or when the layout grows. `None` if
    /// only a read can tell.
    fn change_detector(&self, cells: &[CounterId]) -> Option<ChangeDetector>;

    /// Whether a read can take so long that the sampler must not make it.
    fn may_block(&self) -> bool;
}

/// What the configuration needs from schemas, beyond their series.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReaderOptions {
    pub limits: Limits,
    pub raw_counters: bool,
    pub lookups: Arc<[Lookup]>,
    /// For a mere look, which must not take a port's text from the daemon or reset its board.
    pub no_device_access: bool,
}

/// The sections of the configuration that belong to a source.
#[derive(Default)]
pub struct Settings {
    pub hotspot: hotspot::Settings,
    pub xtensa: Vec<xtensa::Settings>,
}

/// What is known about whoever writes a region.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writer {
    Process {
        /// Since boot.
        started: Duration,
        /// How many seconds its monotonic clock is ahead of ours.
        monotonic_lead: f64,
    },
    /// The file is in a listed directory, and its writer may have ended.
    Unseen,
    /// The file is a copy, from any host and time.
    Saved,
}

impl Writer {
    /// `None` if `file` may be from another boot, when its clock says nothing about ours.
    fn monotonic_lead(self, file: &ForeignFile) -> Option<f64> {
        match self {
            Self::Process { monotonic_lead, .. } => Some(monotonic_lead),
            Self::Unseen if file.is_in_memory() => Some(0.0),
            Self::Unseen | Self::Saved => None,
        }
    }
}

#[derive(Clone)]
pub struct Sources {
    list: Arc<[Arc<dyn Source>]>,
    pub options: ReaderOptions,
}

impl Sources {
    pub fn new(settings: Settings, options: ReaderOptions) -> Self {
        let list: Vec<Arc<dyn Source>> = vec![
            Arc::new(hotspot::HotSpot::new(settings.hotspot)),
            Arc::new(mono::Mono),
            Arc::new(shm_counters::ShmCounters),
            Arc::new(python::Python),
            Arc::new(xtensa::Xtensa(settings.xtensa)),
        ];
        Self {
            list: list.into(),
            options,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<dyn Source>> {
        self.list.iter()
    }

    /// Opens a region with this list's settings for `source`, which may be from an older list.
    pub fn open(
        &self,
        source: &Arc<dyn Source>,
        file: &Arc<ForeignFile>,
        writer: Writer,
    ) -> Option<Box<dyn Reader>> {
        let current = self.iter().find(|it| it.name() == source.name());
        current
            .unwrap_or(source)
            .open(Arc::clone(file), writer, &self.options)
    }

    pub fn runtimes(&self) -> impl Iterator<Item = (&Arc<dyn Source>, &dyn Runtime)> {
        self.iter()
            .filter_map(|source| Some((source, source.runtime()?)))
    }

    /// The source whose workers write files of this name.
    pub fn source_of_worker_file(&self, name: &OsStr) -> Option<&Arc<dyn Source>> {
        self.iter()
            .find(|source| source.pool().is_some_and(|pool| pool.is_worker_file(name)))
    }

    /// The source whose regions have paths like `path`, and the pid in the path.
    pub fn claim(&self, path: &Path) -> Option<(&Arc<dyn Source>, u32)> {
        self.iter()
            .find_map(|source| Some((source, source.claim(path)?)))
    }

    /// The source that keeps its regions in directories named like this one.
    pub fn claim_directory(&self, directory: &Path) -> Option<&Arc<dyn Source>> {
        Some(self.claim(&directory.join("1"))?.0)
    }

    /// Goes by content, and by name only for a file that is empty or damaged.
    pub fn detect(&self, path: &Path, head: &[u8]) -> Option<&Arc<dyn Source>> {
        let by_content = self.iter().find(|source| source.recognises(head));
        by_content.or_else(|| Some(self.claim(path)?.0))
    }
}

/// A pid as runtimes put it in a file name: digits and nothing else.
fn parse_pid(text: &str) -> Option<u32> {
    let digits_only = text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| digits_only)
}
