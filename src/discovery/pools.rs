//! Follows the pools. A pool is a directory that the workers of one application share, and is one
//! target, which outlives any of its workers.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::pool_directory::{PoolDirectory, Worker};
use super::tracked_process::INSPECTION_PERIOD;
use super::{Change, DiscoveredTarget};
use crate::model::{Problem, Reason, TargetInfo};
use crate::os::{BlockingCall, FileId, REMOTE_TIMEOUT, clock};
use crate::procfs::{Procfs, Stat};
use crate::source::{Input, MappedFiles, Origin, WorkerDirectory};

/// How long a pool waits for its next worker, if no master is known to be making one.
const GRACE: Duration = Duration::from_secs(20);

pub struct PoolTracker {
    procfs: Procfs,
    known: BTreeMap<FileId, TrackedPool>,
    deleted: HashSet<FileId>,
    /// The first pass inspected every process after this time.
    started: SystemTime,
}

struct TrackedPool {
    pool_directory: PoolDirectory,
    for_reading: Arc<WorkerDirectory>,
    is_listed: bool,
    /// What was last announced: its description, and whether a worker or master was visible.
    announced: Option<(TargetInfo, bool)>,
    /// The pid and the latest `stat` of its master, while that lives.
    master: Option<(u32, Stat)>,
    has_had_master: bool,
    worker_last_seen: Option<Instant>,
    deletion_check: BlockingCall<bool>,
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
        changes: &mut Vec<Change>,
    ) {
        let listed: BTreeMap<_, _> = listed.map(|it| (it.id, it)).collect();
        let mut workers = Vec::from_iter(workers);
        // A server's workers come before any script that shares their directory.
        workers.sort_by_key(|it| (it.master.is_none(), it.started, it.info.pid));
        let mut workers_by_pool: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for worker in workers {
            let id = worker.pool_directory.id;
            workers_by_pool.entry(id).or_default().push(worker);
        }
        // Its workers may go on mapping a directory that was deleted, and keep its inode from reuse.
        self.deleted.retain(|id| workers_by_pool.contains_key(id));
        for known in self.known.values_mut() {
            known.start_deletion_check();
            known.check_master(&self.procfs);
        }
        for (&id, known) in &mut self.known {
            if known.deletion_check.wait(REMOTE_TIMEOUT) == Some(Ok(true)) {
                self.deleted.insert(id);
            }
        }
        workers_by_pool.retain(|id, _| !self.deleted.contains(id));
        let oldest_worker = |id: &FileId| match listed.contains_key(id) {
            true => None,
            false => workers_by_pool.get(id).map(|workers| workers[0]),
        };

        let ended = self.known.extract_if(.., |id, known| {
            match (listed.contains_key(id), oldest_worker(id)) {
                (is_listed, _) if is_listed || known.is_listed => is_listed != known.is_listed,
                // Another user's workers do not inherit what the last ones could read.
                (_, Some(worker)) => {
                    let user = known.for_reading.on_behalf_of;
                    user.is_some_and(|it| it.uid != worker.credentials.uid)
                        && known.master.is_none()
                }
                (_, None) => {
                    self.deleted.contains(id)
                        || known.has_ended(workers_by_pool.values().map(|workers| workers[0]))
                }
            }
        });
        changes.extend(ended.map(|(_, known)| Change::Gone(known.pool_directory.key())));

        let found = workers_by_pool.values().map(|it| &it[0].pool_directory);
        for directory in listed.values().copied().chain(found) {
            let new = || TrackedPool::new(directory, oldest_worker(&directory.id));
            self.known.entry(directory.id).or_insert_with(new);
        }
        let horizon = self.started.max(SystemTime::now() - 2 * INSPECTION_PERIOD);
        for (id, known) in &mut self.known {
            let workers = workers_by_pool.get(id).map_or(&[][..], Vec::as_slice);
            changes.extend(known.update(workers, horizon, &self.procfs));
        }
    }
}

impl TrackedPool {
    /// A pool that was found through a worker is read with that worker's permissions.
    fn new(pool_directory: &PoolDirectory, worker: Option<&Worker>) -> Self {
        Self {
            for_reading: Arc::new(pool_directory.for_reading(worker.map(|it| it.credentials))),
            pool_directory: pool_directory.clone(),
            is_listed: worker.is_none(),
            announced: None,
            master: None,
            has_had_master: false,
            worker_last_seen: None,
            deletion_check: BlockingCall::default(),
        }
    }

    fn check_master(&mut self, procfs: &Procfs) {
        self.master = self.master.take().and_then(|(pid, before)| {
            let now = procfs.stat(pid).ok()?;
            now.continues(&before).then_some((pid, now))
        });
    }

    fn start_deletion_check(&mut self) {
        let directory = Arc::clone(&self.pool_directory.directory);
        self.deletion_check.start(self.for_reading.queue, move || {
            let metadata = directory.metadata(Path::new("."));
            metadata.is_ok_and(|it| it.nlink() == 0)
        });
    }

    /// Decides for a pool that has no worker. `others` are workers of the pools that have one.
    fn has_ended<'a>(&self, mut others: impl Iterator<Item = &'a Worker>) -> bool {
        let is_successor = |it: &Worker| {
            it.pool_directory.path == self.pool_directory.path
                && self
                    .announced
                    .iter()
                    .any(|(info, _)| info.name == it.info.name)
        };
        let has_waited = self
            .worker_last_seen
            .is_none_or(|time| clock::since(time) > GRACE);
        self.master.is_none() && (self.has_had_master || has_waited || others.any(is_successor))
    }

    /// Tells the pool's reader which files are mapped, and announces the pool if it has changed.
    fn update(
        &mut self,
        workers: &[&Worker],
        horizon: SystemTime,
        procfs: &Procfs,
    ) -> Option<Change> {
        // Between two workers of a server, a script does not speak for it.
        let oldest = workers.first().copied();
        let oldest = oldest.filter(|it| it.master.is_some() || self.master.is_none());
        if let Some(worker) = oldest {
            let pid = |master: &Option<(u32, Stat)>| master.as_ref().map(|it| it.0);
            if pid(&worker.master) != pid(&self.master) {
                self.master.clone_from(&worker.master);
                self.check_master(procfs);
            }
            self.has_had_master = worker.master.is_some();
            self.worker_last_seen = Some(clock::now());
        }
        let is_visible = oldest.is_some() || self.master.is_some();
        let mapped = workers.iter().flat_map(|it| &it.mapped).cloned().collect();
        let mapped_files = is_visible.then(|| Arc::new(MappedFiles { mapped, horizon }));
        *self.for_reading.mapped_files.lock() = mapped_files;

        let info = match (oldest.filter(|_| !self.is_listed), &self.announced) {
            (None, Some((info, _))) => info.clone(),
            (worker, _) => self.pool_directory.info(worker),
        };
        if self
            .announced
            .iter()
            .any(|it| it.0 == info && it.1 == is_visible)
        {
            return None;
        }
        self.announced = Some((info.clone(), is_visible));
        let origin = Origin::Directory(Arc::clone(&self.for_reading));
        let mut discovered = DiscoveredTarget {
            info,
            inputs: vec![Input::new(&self.pool_directory.source, origin)],
            ..DiscoveredTarget::default()
        };
        if !is_visible {
            discovered.problems.push(Problem::new(
                Reason::LivenessUnknown,
                "no worker of the directory can be seen from here, so the application may have ended",
                "none, if it runs; with its pid namespace shared, scrapes would also cost less",
            ));
        }
        Some(Change::Found(
            self.pool_directory.key(),
            Arc::new(discovered),
        ))
    }
}
