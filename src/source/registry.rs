//! The list of sources, and the lookups that go through all of them.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use super::{Input, Origin, Reader, ReaderOptions, Runtime, ServerSource, Settings, Source};
use super::{
    apache, dotnet, hotspot, mono, nginx, phpfpm, process, python, shm_counters, varnish, xtensa,
};
use crate::model::{Overview, TargetInfo};

/// When a target has several sources, the earliest in this list names it.
fn all(settings: &Settings) -> Vec<Source> {
    let of_targets = settings.targets.iter().filter_map(|it| it.hotspot.names);
    vec![
        hotspot::source([settings.hotspot.names].into_iter().chain(of_targets)),
        mono::source(),
        shm_counters::source(),
        dotnet::source(),
        python::source(),
        phpfpm::source(),
        apache::source(),
        nginx::source(),
        varnish::source(),
        xtensa::source(settings.xtensa.clone()),
    ]
}

#[derive(Clone)]
pub struct Sources {
    list: Arc<[Arc<Source>]>,
    pub settings: Arc<Settings>,
    pub options: ReaderOptions,
}

impl Sources {
    pub fn new(settings: Settings, options: ReaderOptions) -> Self {
        let sources = Self::of(all(&settings), options);
        Self {
            settings: Arc::new(settings),
            ..sources
        }
    }

    pub fn of(list: Vec<Source>, options: ReaderOptions) -> Self {
        let list = list.into_iter().map(Arc::new).collect();
        Self {
            list,
            settings: Arc::default(),
            options,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.list.iter()
    }

    /// Opens a reader with this list's settings, though `input` may be from before a reload.
    /// Returns `None` if its source does not read that kind of origin.
    pub fn open(&self, input: &Input) -> Option<Box<dyn Reader>> {
        let current = self.iter().find(|it| it.name == input.source.name);
        let (source, options) = (current.unwrap_or(&input.source), &self.options);
        Some(match &input.origin {
            Origin::File(region) => source.file.as_ref()?.open(region, options),
            Origin::Directory(directory) => source.directory.as_ref()?.open(directory, options),
            Origin::Memory(memory, part) => source.memory.as_ref()?.open(memory, *part, options),
            Origin::Server(master) => source.server?.open(master, options),
            Origin::Device(connection) => Arc::clone(connection).reader(),
        })
    }

    /// Those of the target's sources, and then that of any process.
    pub fn overviews_of(&self, target: &TargetInfo) -> impl Iterator<Item = &'static Overview> {
        let its_own = self.iter().filter(|it| target.has_source(it.name));
        its_own
            .filter_map(|it| it.overview)
            .chain([&process::OVERVIEW])
    }

    pub fn runtimes(&self) -> impl Iterator<Item = (&Arc<Source>, &'static dyn Runtime)> {
        self.iter()
            .filter_map(|source| Some((source, source.runtime?)))
    }

    pub fn servers(&self) -> impl Iterator<Item = (&Arc<Source>, &'static dyn ServerSource)> {
        self.iter()
            .filter_map(|source| Some((source, source.server?)))
    }

    /// Describes each runtime for a message, and joins the descriptions with `separator`.
    pub fn list_runtimes(
        &self,
        separator: &str,
        describe: fn(&dyn Runtime) -> Option<String>,
    ) -> String {
        Vec::from_iter(self.runtimes().filter_map(|(_, it)| describe(it))).join(separator)
    }

    /// The source whose workers write files of this name.
    pub fn source_of_worker_file(&self, name: &OsStr) -> Option<&Arc<Source>> {
        self.iter()
            .find(|source| source.directory.iter().any(|it| it.is_worker_file(name)))
    }

    /// The source whose regions have paths like `path`, and the pid in the path.
    pub fn claim(&self, path: &Path) -> Option<(&Arc<Source>, u32)> {
        self.iter()
            .find_map(|source| Some((source, source.file.as_ref()?.claim(path)?)))
    }

    /// The source that keeps its regions in directories named like this one.
    pub fn claim_directory(&self, directory: &Path) -> Option<&Arc<Source>> {
        Some(self.claim(&directory.join("1"))?.0)
    }

    /// Finds a region's source by its content, and by its name only if it is empty or damaged.
    pub fn detect(&self, path: &Path, head: &[u8]) -> Option<&Arc<Source>> {
        let recognises = |source: &&Arc<Source>| source.file.iter().any(|it| it.recognises(head));
        self.iter()
            .find(recognises)
            .or_else(|| Some(self.claim(path)?.0))
    }
}
