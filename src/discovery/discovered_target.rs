//! What discovery tells the rest of the daemon about a target.

use std::fs::Metadata;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::model::{Problem, TargetInfo};
use crate::os::FileId;
use crate::process_memory::ProcessMemory;
use crate::procfs::Program;
use crate::source::{Input, Master, Region, Source};

/// Keys sort oldest first, which is the order in which targets take their slots.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TargetKey {
    /// The time since boot for a process, and since 1970 for a file.
    pub created: Duration,
    pub location: Location,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    Process(u32),
    Path(PathBuf),
    /// A pool goes by its directory's inode, since two containers may use one path for two pools.
    Pool(FileId),
    /// A pool whose directory is gone goes by the pid of a worker, and by the path that it had.
    DeletedPool(u32, PathBuf),
    /// A device goes by its settings.
    Device(String),
}

pub enum Change {
    /// A new target, or all that is now known of one.
    Found(TargetKey, Arc<DiscoveredTarget>),
    Gone(TargetKey),
}

#[derive(Clone, Default)]
pub struct DiscoveredTarget {
    /// The name in it stands unless an input records one.
    pub info: TargetInfo,
    /// This is set if the target is a process.
    pub program: Option<Arc<Program>>,
    /// For a pool, its master, or without one its oldest worker.
    pub pool_leader: Option<Arc<Program>>,
    /// They are in the order of their sources.
    pub inputs: Vec<Input>,
    pub problems: Vec<Problem>,
    /// Why it has no region. That matters only if its memory does not give the counters either.
    pub problems_without_memory: Vec<Problem>,
    pub availability: Availability,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Availability {
    /// Until `grace_end`, counters that are missing only mean that the program is starting.
    Readable {
        grace_end: Option<Instant>,
    },
    /// It is a file whose writer is known to have ended.
    Stale,
    OverTargetLimit,
}

impl Default for Availability {
    fn default() -> Self {
        Self::Readable { grace_end: None }
    }
}

impl DiscoveredTarget {
    /// Describes a target that is a file, a directory or a device.
    pub(super) fn at_path(path: PathBuf, source: Option<&Arc<Source>>) -> Self {
        // A region's file name is a pid, which would start new series with each restart.
        let launcher = source.and_then(|source| source.runtime?.launchers().first().copied());
        let name = launcher.or(source.map(|source| source.name));
        let name = name.map_or_else(|| path.to_string_lossy().into(), Into::into);
        let info = TargetInfo {
            name,
            source: source.map_or("directory", |source| source.name).into(),
            fingerprint: path.to_string_lossy().into(),
            path: Some(path),
            ..TargetInfo::default()
        };
        Self {
            info,
            ..Self::default()
        }
    }

    /// The process whose starts, stops and exits count as the target's.
    pub fn leader(&self) -> Option<&Arc<Program>> {
        self.program.as_ref().or(self.pool_leader.as_ref())
    }

    /// Has it listed with the reason why it cannot be read, but served only if a `[[target]]` includes it. Most
    /// who run the daemon without privileges never meant it to watch this process.
    pub(super) fn leave_out(&mut self, why: Problem) {
        (self.info.is_optional, self.info.hint) = (true, Some(Box::new(why.clone())));
        self.problems.push(why);
    }

    /// Whether both are servers that keep their counters in the same memory.
    pub(super) fn shares_server_with(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.master(), other.master());
        ours.zip(theirs).is_some_and(|(ours, theirs)| {
            ours.mappings
                .iter()
                .any(|it| theirs.mappings.iter().any(|other| it.id == other.id))
        })
    }

    pub(super) fn master(&self) -> Option<&Arc<Master>> {
        self.inputs.iter().find_map(Input::master)
    }

    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        self.inputs.iter().filter_map(Input::region)
    }

    pub fn memory(&self) -> Option<&Arc<ProcessMemory>> {
        self.inputs.iter().find_map(Input::memory)
    }
}

/// When a file was created, since 1970. It is zero if the file system does not tell.
pub(super) fn creation_time(metadata: &Metadata) -> Duration {
    let created = metadata.created().unwrap_or(UNIX_EPOCH);
    created.duration_since(UNIX_EPOCH).unwrap_or_default()
}
