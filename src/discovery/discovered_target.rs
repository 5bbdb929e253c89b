use std::fs::Metadata;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::model::{Problem, TargetInfo};
use crate::os::{FileId, ForeignFile};
use crate::procfs::{Process, SharedFile, Stat};
use crate::source::{Inlet, Source, Writer};

/// Sorts oldest first, which is the order in which targets take their slots.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TargetKey {
    /// Since boot for a process, and since 1970 for a file.
    pub born: Duration,
    pub place: Location,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    Process(u32),
    Path(PathBuf),
    /// A directory that workers share. Two containers may have one path for different ones.
    Pool(FileId),
    /// With its settings.
    Device(String),
}

pub enum Change {
    /// A new target, or all that is now known of one.
    Found(TargetKey, Box<DiscoveredTarget>),
    Gone(TargetKey),
}

impl Change {
    pub fn key(&self) -> &TargetKey {
        let (Self::Found(key, _) | Self::Gone(key)) = self;
        key
    }
}

#[derive(Clone, Default)]
pub struct DiscoveredTarget {
    /// Its name stands unless a region records one.
    pub info: TargetInfo,
    /// With the `stat` that tells which of its programs is meant.
    pub process: Option<(Arc<Process>, Stat)>,
    pub regions: Vec<Region>,
    pub inlet: Option<Arc<dyn Inlet>>,
    pub problems: Vec<Problem>,
    /// Until then, a region that is missing or blank just means that the runtime is starting.
    pub quiet_until: Option<Instant>,
    /// A file whose writer is known to have ended.
    pub is_stale: bool,
    /// It is past the limit on targets.
    pub is_refused: bool,
}

#[derive(Clone)]
pub struct Region {
    pub source: Arc<dyn Source>,
    pub file: Arc<ForeignFile>,
    pub writer: Writer,
    /// The writer's mapping of it, if it was found that way.
    pub(super) mapped: Option<SharedFile>,
}

impl DiscoveredTarget {
    /// A target that is a file or a directory.
    pub(super) fn at_path(path: PathBuf, source: Option<&Arc<dyn Source>>) -> Self {
        // A region's file name is a pid, which would start new series with each restart.
        let launcher = source.and_then(|source| source.runtime()?.launchers().first().copied());
        let name = launcher.or(source.map(|source| source.name()));
        let name = name.map_or_else(|| path.to_string_lossy().into(), Into::into);
        let info = TargetInfo {
            name,
            source: source.map_or("directory", |source| source.name()).into(),
            fingerprint: path.to_string_lossy().into(),
            path: Some(path),
            ..TargetInfo::default()
        };
        Self {
            info,
            ..Self::default()
        }
    }
}

/// Since 1970, or zero if the file system does not tell.
pub(super) fn birth(metadata: &Metadata) -> Duration {
    let created = metadata.created().unwrap_or(UNIX_EPOCH);
    created.duration_since(UNIX_EPOCH).unwrap_or_default()
}
