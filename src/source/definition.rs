//! Everything that the rest of the daemon knows about one source.

use std::sync::Arc;

use super::{
    DeviceSource, DirectorySource, FileSource, Inventory, MemorySource, ReaderOptions, Runtime,
    ServerSource,
};
use crate::model::{Convention, Family, Overview, Problem, SemconvMapping};
use crate::os::ForeignFile;

/// Lists every counter in a file, secret strings included. Only `dump --raw` may call it.
pub type ListCounters = fn(&ForeignFile, &ReaderOptions) -> Result<Inventory, Problem>;

/// A source fills in the fields for what it reads, and leaves the others as [`named`](Self::named)
/// sets them.
pub struct Source {
    /// The `source` label of `shm_target_info`.
    pub name: &'static str,
    /// The families whose names are fixed, in the order of the metric reference.
    pub families: Vec<&'static Family>,
    pub semconv_mapping: Option<Arc<SemconvMapping>>,
    pub overview: Option<&'static Overview>,
    /// The runtime that publishes these counters unasked.
    pub runtime: Option<&'static dyn Runtime>,
    pub file: Option<Box<dyn FileSource>>,
    pub directory: Option<Box<dyn DirectorySource>>,
    pub memory: Option<Box<dyn MemorySource>>,
    pub server: Option<&'static dyn ServerSource>,
    pub device: Option<Box<dyn DeviceSource>>,
    pub inventory: Option<ListCounters>,
}

impl Source {
    pub fn named(name: &'static str) -> Self {
        Self {
            name,
            families: Vec::new(),
            semconv_mapping: None,
            overview: None,
            runtime: None,
            file: None,
            directory: None,
            memory: None,
            server: None,
            device: None,
            inventory: None,
        }
    }

    pub(super) fn of_server(
        name: &'static str,
        server: &'static dyn ServerSource,
        families: &[&'static Family],
        conventions: Vec<Convention>,
        overview: &'static Overview,
    ) -> Self {
        let semconv_mapping = Some(Arc::new(SemconvMapping {
            source: name,
            conventions,
        }));
        Self {
            families: families.into(),
            semconv_mapping,
            overview: Some(overview),
            server: Some(server),
            ..Self::named(name)
        }
    }
}
