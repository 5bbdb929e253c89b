//! A pool's directory, and the workers that write to it. Each directory takes one descriptor, however many workers it has.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::discovered_target::creation_time;
use super::{Location, TargetKey};
use crate::model::{Problem, Reason, TargetInfo};
use crate::os::thread_pool::Queue;
use crate::os::{Directory, FdBudget, FileId};
use crate::procfs::{Cgroup, Credentials, Stat};
use crate::source::{Source, WorkerDirectory};

#[derive(Clone)]
pub struct PoolDirectory {
    pub source: Arc<Source>,
    pub directory: Arc<Directory>,
    pub id: FileId,
    owner: u32,
    created: Duration,
    /// The path as its workers or the operator know it.
    pub path: PathBuf,
}

/// One process's part in a pool.
pub struct Worker {
    pub pool_directory: PoolDirectory,
    /// The names of the pool's files that it maps.
    pub mapped: Arc<[OsString]>,
    pub process: WorkerProcess,
}

/// A worker that still writes to files which have been deleted from its pool's directory.
pub struct DeletedFiles {
    pub path: PathBuf,
    pub process: WorkerProcess,
    /// Whether it only has them from its master. It makes files of its own before it writes.
    pub are_inherited: bool,
}

#[derive(Clone)]
pub struct WorkerProcess {
    pub pid: u32,
    pub stat: Stat,
    pub info: TargetInfo,
    pub credentials: Credentials,
    pub cgroup: Cgroup,
    /// The pid and `stat` of the process that replaces it when it ends.
    pub master: Option<(u32, Stat)>,
}

impl WorkerProcess {
    /// A server's workers come before any script that shares their directory, and then the oldest.
    pub fn precedence(&self) -> impl Ord + use<> {
        (self.master.is_none(), self.stat.started(), self.pid)
    }
}

impl DeletedFiles {
    /// Whether the pool that `info` describes is at the place of these files.
    pub fn were_in(&self, info: &TargetInfo) -> bool {
        let ours = &self.process.info;
        info.path.as_ref() == Some(&self.path)
            && (info.uid, &info.placement) == (ours.uid, &ours.placement)
    }

    pub fn problem(&self) -> Problem {
        Problem::new(
            Reason::Deleted,
            format!(
                "files in {} were deleted while workers write to them, so what those count is missing",
                self.path.display()
            ),
            "keep tmp cleaners and other services' start scripts away from that directory. The application itself is unharmed, and its next restart brings the series back",
        )
    }
}

impl PoolDirectory {
    pub fn new(source: &Arc<Source>, directory: Arc<Directory>, path: &Path) -> io::Result<Self> {
        let metadata = directory.metadata(Path::new("."))?;
        Ok(Self {
            source: Arc::clone(source),
            id: FileId::from(&metadata),
            owner: metadata.uid(),
            created: creation_time(&metadata),
            path: path.into(),
            directory,
        })
    }

    pub fn for_reading(&self, on_behalf_of: Option<Credentials>) -> WorkerDirectory {
        let (device, uid) = (self.id.device, on_behalf_of.map_or(self.owner, |it| it.uid));
        WorkerDirectory {
            directory: Arc::clone(&self.directory),
            queue: Queue::FileSystem { device, uid },
            on_behalf_of,
            only: None,
            mapped_files: Default::default(),
        }
    }

    /// Describes the pool as its worker is described, or without one by the directory's name.
    pub fn info(&self, worker: Option<&Worker>) -> TargetInfo {
        let unnamed = || TargetInfo {
            name: self
                .path
                .file_name()
                .unwrap_or(self.path.as_os_str())
                .to_string_lossy()
                .into(),
            source: self.source.name.into(),
            ..TargetInfo::default()
        };
        TargetInfo {
            pid: None,
            path: Some(self.path.clone()),
            fingerprint: format!("{}/{}/{:?}", self.id.device, self.id.inode, self.created),
            started: Some(self.created.as_secs_f64()).filter(|&created| created > 0.0),
            ..worker.map_or_else(unnamed, |it| it.process.info.clone())
        }
    }

    pub fn key(&self) -> TargetKey {
        TargetKey {
            created: self.created,
            location: Location::Pool(self.id),
        }
    }
}

/// The open directories, each with the user whose worker came first.
#[derive(Default)]
pub struct PoolDirectories(HashMap<FileId, (u32, Weak<Directory>)>);

impl PoolDirectories {
    /// Makes the worker share its pool's descriptor, or refuses a new pool for which there is none.
    pub fn admit(&mut self, worker: &mut Worker) -> Result<(), Problem> {
        let (uid, pool_directory) = (worker.process.credentials.uid, &mut worker.pool_directory);
        if let Some(known) = self.0.get(&pool_directory.id).and_then(|it| it.1.upgrade()) {
            pool_directory.directory = known;
            return Ok(());
        }
        self.0.retain(|_, it| it.1.strong_count() > 0);
        let limit = FdBudget::now().pools();
        if self.0.len() >= limit || self.0.values().filter(|it| it.0 == uid).count() >= limit / 2 {
            let cause = format!(
                "there is room for {limit} multiprocess directories, and for half as many of one user"
            );
            return Err(Problem::new(
                Reason::TooLarge,
                cause,
                "raise the exporter's hard limit on open files",
            ));
        }
        self.0.insert(
            pool_directory.id,
            (uid, Arc::downgrade(&pool_directory.directory)),
        );
        Ok(())
    }
}
