//! Directories that the workers of one application share. Each is one target, which outlives any
//! worker.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::pool_directory::PoolDirectory;
use super::tracked_process::INSPECTION_PERIOD;
use super::{Change, DiscoveredTarget};
use crate::model::{Problem, Reason, TargetInfo};
use crate::os::clock;
use crate::os::{BlockingCall, FileId};
use crate::procfs::{Credentials, Procfs, Stat};
use crate::source::{MappedFiles, Pool, ReaderOptions};

/// How long a pool waits for its next worker, if no master is known to be making one.
const GRACE: Duration = Duration::from_secs(20);
const TIMEOUT: Duration = Duration::from_millis(500);

/// One process's part in a pool.
pub struct Worker {
    pub pool_directory: PoolDirectory,
    pub mapped: Vec<OsString>,
    pub info: TargetInfo,
    pub credentials: Credentials,
    /// Since boot.
    pub started: Duration,
    pub master: Option<(u32, Stat)>,
}

pub struct PoolTracker {
    procfs: Procfs,
    known: BTreeMap<FileId, TrackedPool>,
    deleted: HashSet<FileId>,
    /// The first pass looked at every process after this.
    started: SystemTime,
}

struct TrackedPool {
    procfs: Procfs,
    pool_directory: PoolDirectory,
    pool: Arc<dyn Pool>,
    is_listed: bool,
    /// As last announced.
    info: TargetInfo,
    is_in_doubt: bool,
    credentials: Option<Credentials>,
    master: Option<(u32, Stat)>,
    worker_last_seen: Option<Instant>,
    blocking_call: BlockingCall,
}

impl PoolTracker {
    pub fn new(procfs: Procfs) -> Self {
        Self {
            procfs,
            known: BTreeMap::new(),
            deleted: HashSet::new(),
            started: SystemTime::now(),
        }
    }

    pub fn publish<'a>(
        &mut self,
        workers: impl Iterator<Item = &'a Worker>,
        listed: impl Iterator<Item = &'a PoolDirectory>,
        options: &ReaderOptions,
        changes: &mut Vec<Change>,
    ) {
        let listed: BTreeMap<_, _> = listed.map(|it| (it.id, it)).collect();
        let mut workers_by_pool: BTreeMap<_, Vec<_>> = BTreeMap::new();
        workers.for_each(|it| {
            workers_by_pool
                .entry(it.pool_directory.id)
                .or_default()
                .push(it)
        });
        // A server's workers come before any script that shares their directory.
        workers_by_pool
            .values_mut()
            .for_each(|it| it.sort_by_key(|it| (it.master.is_none(), it.started, it.info.pid)));
        // Its workers may go on mapping a directory that was deleted, and keep its inode from reuse.
        self.deleted.retain(|id| workers_by_pool.contains_key(id));
        let deleted = self.known.iter().filter(|(_, it)| it.is_deleted());
        self.deleted.extend(deleted.map(|(&id, _)| id));
        workers_by_pool.retain(|id, _| !self.deleted.contains(id));
        let oldest = |id: &FileId| {
            workers_by_pool
                .get(id)
                .map(|workers| workers[0])
                .filter(|_| !listed.contains_key(id))
        };

        let ended = self.known.extract_if(.., |id, known| {
            match (listed.contains_key(id), oldest(id)) {
                (is_listed, _) if is_listed || known.is_listed => is_listed != known.is_listed,
                // Another user's workers do not inherit what the last ones could read.
                (_, Some(worker)) => {
                    known
                        .credentials
                        .is_some_and(|it| it.uid != worker.credentials.uid)
                        && known.has_no_master()
                }
                (_, None) => {
                    self.deleted.contains(id)
                        || known.has_ended(workers_by_pool.values().map(|workers| workers[0]))
                }
            }
        });
        changes.extend(ended.map(|(_, known)| Change::Gone(known.pool_directory.key())));

        let found = workers_by_pool
            .values()
            .map(|workers| &workers[0].pool_directory);
        for pool_directory in listed.values().copied().chain(found) {
            let (id, worker) = (pool_directory.id, oldest(&pool_directory.id));
            let credentials = worker.map(|it| it.credentials);
            let new =
                (!self.known.contains_key(&id)).then(|| pool_directory.open(credentials, options));
            self.known.extend(new.flatten().map(|pool| {
                let known = TrackedPool {
                    procfs: self.procfs.clone(),
                    pool_directory: pool_directory.clone(),
                    is_listed: worker.is_none(),
                    info: TargetInfo::default(),
                    is_in_doubt: false,
                    master: None,
                    worker_last_seen: None,
                    blocking_call: BlockingCall::default(),
                    credentials,
                    pool,
                };
                (id, known)
            }));
        }
        let horizon = self.started.max(SystemTime::now() - 2 * INSPECTION_PERIOD);
        for (id, known) in &mut self.known {
            known.update(
                workers_by_pool.get(id).map_or(&[], Vec::as_slice),
                horizon,
                options,
                changes,
            );
        }
    }
}

impl TrackedPool {
    fn has_no_master(&self) -> bool {
        let lives = |(pid, then): &(u32, Stat)| {
            self.procfs
                .stat(*pid)
                .is_ok_and(|now| !now.is_dying() && now.runs_same_program(then))
        };
        !self.master.as_ref().is_some_and(lives)
    }

    /// For one without a worker. `others` are of the pools that have one.
    fn has_ended<'a>(&self, mut others: impl Iterator<Item = &'a Worker>) -> bool {
        let is_successor = |it: &Worker| {
            it.pool_directory.path == self.pool_directory.path && it.info.name == self.info.name
        };
        let has_waited = self
            .worker_last_seen
            .is_none_or(|time| clock::since(time) > GRACE);
        self.has_no_master() && (self.master.is_some() || has_waited || others.any(is_successor))
    }

    fn is_deleted(&self) -> bool {
        let directory = Arc::clone(&self.pool_directory.directory);
        let links = move || directory.metadata(Path::new(".")).map(|it| it.nlink());
        matches!(self.blocking_call.run(TIMEOUT, links), Ok(Ok(0)))
    }

    fn update(
        &mut self,
        workers: &[&Worker],
        horizon: SystemTime,
        options: &ReaderOptions,
        changes: &mut Vec<Change>,
    ) {
        // Between two workers of a server, a script does not speak for it.
        let oldest = workers
            .first()
            .copied()
            .filter(|it| it.master.is_some() || self.has_no_master());
        if let Some(worker) = oldest {
            (self.worker_last_seen, self.master) = (Some(clock::now()), worker.master.clone());
        }
        let is_alive = oldest.is_some() || !self.has_no_master();
        let mapped: HashSet<_> = workers.iter().flat_map(|it| &it.mapped).cloned().collect();
        self.pool
            .maintain(is_alive.then_some(MappedFiles { mapped, horizon }), options);

        let info = match oldest.filter(|_| !self.is_listed) {
            None if self.info.path.is_some() => self.info.clone(),
            worker => self.pool_directory.info(worker),
        };
        if info != self.info || self.is_in_doubt == is_alive {
            (self.info, self.is_in_doubt) = (info.clone(), !is_alive);
            let doubt = Problem::new(
                Reason::LivenessUnknown,
                "no worker of the directory can be seen from here, so the application may have ended",
                "none, if it runs; with its pid namespace shared, scrapes would also cost less",
            );
            let discovered = DiscoveredTarget {
                info,
                inlet: Some(Arc::clone(&self.pool) as _),
                problems: self.is_in_doubt.then_some(doubt).into_iter().collect(),
                ..DiscoveredTarget::default()
            };
            changes.push(Change::Found(
                self.pool_directory.key(),
                Box::new(discovered),
            ));
        }
    }
}
