//! Follows the pools. A pool is a directory that the workers of one application share, and is one
//! target, which outlives any of its workers.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::deleted_pools::DeletedPools;
use super::pool_directory::{DeletedFiles, PoolDirectory, Worker};
use super::pool_leader::PoolLeader;
use super::tracked_process::INSPECTION_PERIOD;
use super::{Change, DiscoveredTarget};
use crate::model::{Problem, Reason, TargetInfo};
use crate::os::{BlockingCall, FileId, REMOTE_TIMEOUT, clock};
use crate::procfs::{ExitWatcher, Procfs, Stat};
use crate::source::{Input, MappedFiles, Origin, WorkerDirectory};

/// How long a pool waits for its next worker, if no master is known to be making one.
const GRACE: Duration = Duration::from_secs(20);

pub struct PoolTracker {
    procfs: Procfs,
    known: BTreeMap<FileId, TrackedPool>,
    deleted: HashSet<FileId>,
    deleted_pools: DeletedPools,
    /// When each leader that has ended since `take_ended_leaders` had started.
    ended_leaders: Vec<Duration>,
    /// The first pass inspected every process after this time.
    started: SystemTime,
}

struct TrackedPool {
    pool_directory: PoolDirectory,
    for_reading: Arc<WorkerDirectory>,
    is_listed: bool,
    /// What was last announced: its description and its problems.
    announced: Option<(TargetInfo, Vec<Problem>)>,
    leader: PoolLeader,
    /// The pid and the latest `stat` of its master, while that lives.
    master: Option<(u32, Stat)>,
    has_had_master: bool,
    worker_last_seen: Option<Instant>,
    deletion_check: BlockingCall<Deletions>,
    /// The directory's modification time at the last of those checks.
    modified: Option<SystemTime>,
}

#[derive(Default, PartialEq)]
struct Deletions {
    of_directory: bool,
    modified: Option<SystemTime>,
    /// The pids of the workers that were known to map a file which is gone.
    workers: Vec<u32>,
}

impl PoolTracker {
    pub fn new(procfs: Procfs) -> Self {
        Self {
            procfs,
            known: BTreeMap::new(),
            deleted: HashSet::new(),
            deleted_pools: DeletedPools::default(),
            ended_leaders: Vec::new(),
            started: SystemTime::now(),
        }
    }

    /// Looks for deleted directories and files. Returns the pids of the workers that must be inspected again.
    pub fn check_directories<'a>(&mut self, workers: impl Iterator<Item = &'a Worker>) -> Vec<u32> {
        let mut files_by_pool: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for worker in workers {
            let files = (worker.process.pid, Arc::clone(&worker.mapped));
            files_by_pool
                .entry(worker.pool_directory.id)
                .or_default()
                .push(files);
        }
        for (id, known) in &mut self.known {
            known.start_deletion_check(files_by_pool.remove(id).unwrap_or_default());
        }
        let mut pids = Vec::new();
        for (&id, known) in &mut self.known {
            if let Some(Ok(deletions)) = known.deletion_check.wait(REMOTE_TIMEOUT) {
                self.deleted.extend(deletions.of_directory.then_some(id));
                known.modified = deletions.modified;
                pids.extend(deletions.workers);
            }
        }
        pids
    }

    pub fn has_a_leader_ended(&self) -> bool {
        self.known.values().any(|it| it.leader.has_newly_ended())
    }

    pub fn take_ended_leaders(&mut self) -> Vec<Duration> {
        std::mem::take(&mut self.ended_leaders)
    }

    pub fn publish<'a>(
        &mut self,
        workers: impl Iterator<Item = &'a Worker>,
        deleted_files: impl Iterator<Item = &'a DeletedFiles>,
        listed: impl Iterator<Item = &'a PoolDirectory>,
        exits: &ExitWatcher,
        changes: &mut Vec<Change>,
    ) {
        let listed: BTreeMap<_, _> = listed.map(|it| (it.id, it)).collect();
        let mut workers = Vec::from_iter(workers);
        workers.sort_by_key(|it| it.process.precedence());
        let mut workers_by_pool: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for worker in workers {
            let id = worker.pool_directory.id;
            workers_by_pool.entry(id).or_default().push(worker);
        }
        // Its workers may go on mapping a directory that was deleted, and keep its inode from reuse.
        self.deleted
            .retain(|id| workers_by_pool.contains_key(id) || self.known.contains_key(id));
        for known in self.known.values_mut() {
            known.check_master(&self.procfs);
            self.ended_leaders.extend(known.leader.take_end());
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
                    user.is_some_and(|it| it.uid != worker.process.credentials.uid)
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
        let mut deleted_files = Vec::from_iter(deleted_files);
        // A master that loads the application and then empties the directory loses nothing that its workers count.
        let processes = workers_by_pool.values().flatten().map(|it| &it.process);
        let processes = processes.chain(deleted_files.iter().map(|it| &it.process));
        let masters =
            HashSet::<u32>::from_iter(processes.filter_map(|it| Some(it.master.as_ref()?.0)));
        deleted_files.retain(|it| !it.are_inherited && !masters.contains(&it.process.pid));
        deleted_files.sort_by_key(|it| it.process.precedence());
        for (id, known) in &mut self.known {
            let workers = workers_by_pool.get(id).map_or(&[][..], Vec::as_slice);
            changes.extend(known.update(workers, &mut deleted_files, horizon, &self.procfs, exits));
        }
        self.deleted_pools
            .publish(&deleted_files, &self.procfs, exits, changes);
    }
}

impl TrackedPool {
    /// A pool that was found through a worker is read with that worker's permissions.
    fn new(pool_directory: &PoolDirectory, worker: Option<&Worker>) -> Self {
        Self {
            for_reading: Arc::new(
                pool_directory.for_reading(worker.map(|it| it.process.credentials)),
            ),
            pool_directory: pool_directory.clone(),
            is_listed: worker.is_none(),
            announced: None,
            leader: PoolLeader::default(),
            modified: None,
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

    /// `workers` has the pid of each worker, and the files that it maps.
    fn start_deletion_check(&mut self, workers: Vec<(u32, Arc<[OsString]>)>) {
        let (directory, modified_before) =
            (Arc::clone(&self.pool_directory.directory), self.modified);
        self.deletion_check.start(self.for_reading.queue, move || {
            let Ok(metadata) = directory.metadata(Path::new(".")) else {
                return Deletions::default();
            };
            let (of_directory, modified) = (metadata.nlink() == 0, metadata.modified().ok());
            let is_gone = |name: &OsString| {
                let outcome = directory.metadata(name.as_ref());
                outcome.is_err_and(|it| it.kind() == io::ErrorKind::NotFound)
            };
            let workers = workers
                .iter()
                .filter(|_| of_directory || modified != modified_before);
            Deletions {
                of_directory,
                modified,
                workers: workers
                    .filter(|it| it.1.iter().any(is_gone))
                    .map(|it| it.0)
                    .collect(),
            }
        });
    }

    /// Decides for a pool that has no worker. `others` are workers of the pools that have one.
    fn has_ended<'a>(&self, mut others: impl Iterator<Item = &'a Worker>) -> bool {
        let is_successor = |it: &Worker| {
            it.pool_directory.path == self.pool_directory.path
                && self
                    .announced
                    .iter()
                    .any(|(info, _)| info.name == it.process.info.name)
        };
        let has_waited = self
            .worker_last_seen
            .is_none_or(|time| clock::since(time) > GRACE);
        self.master.is_none() && (self.has_had_master || has_waited || others.any(is_successor))
    }

    /// Tells the pool's reader which files are mapped, and announces the pool if it has changed. It takes
    /// its own out of `deleted_files`.
    fn update(
        &mut self,
        workers: &[&Worker],
        deleted_files: &mut Vec<&DeletedFiles>,
        horizon: SystemTime,
        procfs: &Procfs,
        exits: &ExitWatcher,
    ) -> Option<Change> {
        // Between two workers of a server, a script does not speak for it.
        let oldest = workers.first().copied();
        let oldest = oldest.filter(|it| it.process.master.is_some() || self.master.is_none());
        if let Some(Worker {
            process: worker, ..
        }) = oldest
        {
            let pid = |master: &Option<(u32, Stat)>| master.as_ref().map(|it| it.0);
            if pid(&worker.master) != pid(&self.master) {
                self.master.clone_from(&worker.master);
                self.check_master(procfs);
            }
            self.has_had_master = worker.master.is_some();
            self.worker_last_seen = Some(clock::now());
        }
        let is_visible = oldest.is_some() || self.master.is_some();
        let mapped = workers.iter().flat_map(|it| &*it.mapped).cloned().collect();
        let mapped_files = is_visible.then(|| Arc::new(MappedFiles { mapped, horizon }));
        *self.for_reading.mapped_files.lock() = mapped_files;

        // Workers that have outlived their master neither take its place nor rename the pool.
        let speaker = workers
            .iter()
            .copied()
            .find(|it| !self.leader.has_outlived_master(&it.process));
        let speaker = speaker.filter(|it| it.process.master.is_some() || self.master.is_none());
        let has_new_leader =
            speaker.is_some_and(|it| self.leader.follow(&it.process, procfs, exits));
        let info = match (speaker.filter(|_| !self.is_listed), &self.announced) {
            (None, Some((info, _))) => info.clone(),
            (worker, _) => self.pool_directory.info(worker),
        };
        let its_files = deleted_files.extract_if(.., |it| {
            it.were_in(&info) || self.is_listed && info.path.as_ref() == Some(&it.path)
        });
        let mut problems = Vec::from_iter(its_files.last().map(DeletedFiles::problem));
        if !is_visible && problems.is_empty() {
            problems.push(Problem::new(
                Reason::LivenessUnknown,
                "no worker of the directory can be seen from here, so the application may have ended",
                "none, if it runs; with its pid namespace shared, scrapes would also cost less",
            ));
        }
        if !has_new_leader
            && self
                .announced
                .iter()
                .any(|it| it.0 == info && it.1 == problems)
        {
            return None;
        }
        self.announced = Some((info.clone(), problems.clone()));
        let origin = Origin::Directory(Arc::clone(&self.for_reading));
        let discovered = DiscoveredTarget {
            info,
            pool_leader: self.leader.program.clone(),
            inputs: vec![Input::new(&self.pool_directory.source, origin)],
            problems,
            ..DiscoveredTarget::default()
        };
        Some(Change::Found(
            self.pool_directory.key(),
            Arc::new(discovered),
        ))
    }
}
