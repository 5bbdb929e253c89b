//! Keeps track of every process, and announces those that are targets.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::inspect::{Inspection, inspect};
use super::pool_directory::PoolDirectories;
use super::pools::Worker;
use super::tracked_process::{
    Access, CHECK_PERIOD, GRACE, INSPECTION_PERIOD, MAX_BACKOFF, Target, TrackedProcess, YOUTH,
};
use super::{Change, DiscoveredTarget, Location, TargetKey};
use crate::model::{Problem, Reason};
use crate::os::clock;
use crate::os::{FileId, OpenError};
use crate::procfs::{self, ExitWatcher, KubeletLogs, Procfs, Stat, Waker};
use crate::source::Sources;

const TIMEOUT: Duration = Duration::from_secs(1);

pub struct ProcessScanner {
    procfs: Procfs,
    sources: Sources,
    kubelet: Arc<KubeletLogs>,
    exits: ExitWatcher,
    tracked: HashMap<u32, TrackedProcess>,
    /// Runtimes that have no region yet, and may be about to make one.
    starting: BTreeSet<u32>,
    owners: HashMap<FileId, u32>,
    /// Regions whose owner has ended since `take_orphans` was last called.
    orphans: HashSet<FileId>,
    pool_directories: PoolDirectories,
}

impl ProcessScanner {
    pub fn new(procfs: Procfs, sources: Sources, kubelet: KubeletLogs) -> io::Result<Self> {
        Ok(Self {
            procfs,
            sources,
            kubelet: Arc::new(kubelet),
            exits: ExitWatcher::new()?,
            tracked: HashMap::new(),
            starting: BTreeSet::new(),
            owners: HashMap::new(),
            orphans: HashSet::new(),
            pool_directories: PoolDirectories::default(),
        })
    }

    /// The next scan looks at every target again, for what the new configuration wants to know.
    pub fn reconfigure(&mut self, sources: Sources, kubelet: KubeletLogs) {
        (self.sources, self.kubelet) = (sources, Arc::new(kubelet));
        for known in self
            .tracked
            .values_mut()
            .filter(|it| it.target.is_some() || !it.workers.is_empty())
        {
            (known.access, known.next_check) = (Access::Unknown, clock::now());
        }
    }

    pub fn forget_all(&mut self, changes: &mut Vec<Change>) {
        for pid in Vec::from_iter(self.tracked.keys().copied()) {
            self.forget(pid, changes);
        }
    }

    pub fn waker(&self) -> Waker {
        self.exits.waker()
    }

    /// Forgets those that have ended, and returns those whose turn it is: with `is_urgent`, all.
    pub fn list(
        &mut self,
        is_urgent: bool,
        changes: &mut Vec<Change>,
    ) -> io::Result<Vec<(u32, u64)>> {
        let mut listing = self.procfs.list()?;
        listing.sort_unstable();
        let is_listed = |pid: &u32| listing.binary_search_by_key(pid, |&(pid, _)| pid).is_ok();
        let ended: Vec<_> = self
            .tracked
            .keys()
            .copied()
            .filter(|pid| !is_listed(pid))
            .collect();
        for pid in ended {
            self.forget(pid, changes);
        }
        let now = clock::now();
        listing.retain(|(pid, inode)| {
            let can_wait = |known: &TrackedProcess| known.inode == *inode && now < known.next_check;
            is_urgent || !self.tracked.get(pid).is_some_and(can_wait)
        });
        Ok(listing)
    }

    pub fn check_listed(
        &mut self,
        pid: u32,
        inode: u64,
        is_urgent: bool,
        changes: &mut Vec<Change>,
    ) {
        self.check(pid, is_urgent, changes);
        self.tracked
            .entry(pid)
            .and_modify(|known| known.inode = inode);
    }

    pub fn check(&mut self, pid: u32, is_urgent: bool, changes: &mut Vec<Change>) {
        let stat = match self.procfs.stat(pid) {
            Ok(stat) => stat,
            Err(error) if procfs::is_gone(&error) => return self.forget(pid, changes),
            Err(error) => return tracing::debug!(pid, %error, "cannot check a process"),
        };
        let mut age = clock::since_boot().saturating_sub(stat.started());
        if let Some(known) = self.tracked.get(&pid)
            && (stat.is_dying() || !stat.runs_same_program(&known.stat))
        {
            self.forget(pid, changes);
            age = Duration::ZERO;
        }
        let known =
            (self.tracked.entry(pid)).or_insert_with(|| TrackedProcess::new(stat.clone(), age));
        if !known.is_younger_than(YOUTH) || stat.is_dying() {
            let period = if stat.is_kernel_thread() { 100 } else { 1 } * CHECK_PERIOD;
            known.next_check = clock::now() + period;
        }
        if known.needs_inspection(&stat, is_urgent)
            && let Err(error) = self.inspect_process(pid, stat, changes)
        {
            tracing::debug!(pid, %error, "cannot look at a process");
        }
    }

    fn inspect_process(
        &mut self,
        pid: u32,
        stat: Stat,
        changes: &mut Vec<Change>,
    ) -> io::Result<()> {
        // Between fork and exec, a child looks like a runtime without a region.
        let parent = self.tracked.get(&stat.parent).filter(|_| stat.is_fork());
        let is_copy_of_target = parent.is_some_and(|parent| parent.target.is_some());
        let Some(known) = self.tracked.get_mut(&pid) else {
            return Ok(());
        };
        let (process, regions) = match &known.target {
            Some(target) => (Arc::clone(&target.process), target.regions.clone()),
            None => (Arc::new(self.procfs.open(pid)?), Vec::new()),
        };
        let has_regions = !regions.is_empty();
        let (sources, stat_now) = (self.sources.clone(), stat.clone());
        let kubelet = Arc::clone(&self.kubelet);
        let same_process = Arc::clone(&process);
        let procfs = self.procfs.clone();
        let job = move || {
            let (mut inspection, mut workers) =
                inspect(&procfs, process, stat_now, &sources, &regions)?;
            if let Inspection::Target(discovered) | Inspection::Denied(_, Some(discovered)) =
                &mut inspection
            {
                kubelet.name(&mut discovered.info.placement);
            }
            workers
                .iter_mut()
                .for_each(|it| kubelet.name(&mut it.info.placement));
            io::Result::Ok((inspection, workers))
        };
        let (mut inspection, workers) = known.blocking_call.run(TIMEOUT, job)??;
        let admitted = workers.into_iter().filter_map(|mut worker| {
            let Err(refusal) = self.pool_directories.admit(&mut worker) else {
                return Some(worker);
            };
            if let Inspection::Unrelated = inspection {
                inspection = Inspection::Target(Box::new(DiscoveredTarget {
                    info: worker.info,
                    process: Some((Arc::clone(&same_process), stat.clone())),
                    ..DiscoveredTarget::default()
                }));
            }
            if let Inspection::Target(discovered) = &mut inspection {
                discovered.problems.push(refusal);
            }
            None
        });
        known.workers = admitted.collect();

        let (access, discovered) = match inspection {
            Inspection::Unrelated => (Access::Open, None),
            Inspection::ForkedChild => (Access::ForkedChild, None),
            Inspection::Target(discovered) => (Access::Open, Some(discovered)),
            Inspection::Denied(credentials, discovered) => {
                (Access::Denied(credentials), discovered)
            }
        };
        let is_denied = matches!(access, Access::Denied(_));
        known.next_inspection = clock::now() + INSPECTION_PERIOD * (1 << known.denials);
        known.denials = if is_denied {
            MAX_BACKOFF.min(known.denials + 1)
        } else {
            0
        };
        (known.access, known.stat) = (access, stat);
        match discovered {
            // A process that has dropped privileges is closed to us, but its open regions are not.
            _ if is_denied && has_regions => {}
            Some(discovered) if is_copy_of_target && discovered.regions.is_empty() => {
                known.access = Access::ForkedChild;
            }
            Some(discovered) => self.announce(pid, discovered, changes),
            None => self.retire(pid, changes),
        }
        Ok(())
    }

    fn announce(
        &mut self,
        pid: u32,
        mut discovered: Box<DiscoveredTarget>,
        changes: &mut Vec<Change>,
    ) {
        let previous = self.take_target(pid);
        let (Some(known), Some((process, stat))) =
            (self.tracked.get_mut(&pid), &discovered.process)
        else {
            return;
        };
        discovered.regions.retain(|region| {
            let owner = *self.owners.entry(region.file.id()).or_insert(pid);
            if owner != pid {
                discovered.problems.push(Problem::new(
                    Reason::UnusableDirectory,
                    format!(
                        "process {owner} has the same pid in its own namespace, and the same file"
                    ),
                    "give each container its own /tmp and /dev/shm",
                ));
            }
            owner == pid
        });
        discovered.quiet_until = known.started.map(|started| started + GRACE);
        if discovered.regions.is_empty() && known.is_younger_than(GRACE) {
            self.starting.insert(pid);
        }
        let key = TargetKey {
            born: stat.started(),
            place: Location::Process(pid),
        };
        let placement = &discovered.info.placement;
        known.target = Some(Target {
            key: key.clone(),
            process: Arc::clone(process),
            regions: discovered.regions.clone(),
            is_unnamed: placement.pod_uid.is_some() && placement.container_name().is_none(),
            _exit: previous.map_or_else(|| self.exits.watch(pid), |target| target._exit),
        });
        changes.push(Change::Found(key, discovered));
    }

    fn take_target(&mut self, pid: u32) -> Option<Target> {
        let target = self.tracked.get_mut(&pid)?.target.take()?;
        self.starting.remove(&pid);
        for region in &target.regions {
            self.owners.remove(&region.file.id());
            self.orphans.insert(region.file.id());
        }
        Some(target)
    }

    fn retire(&mut self, pid: u32, changes: &mut Vec<Change>) {
        changes.extend(self.take_target(pid).map(|target| Change::Gone(target.key)));
    }

    fn forget(&mut self, pid: u32, changes: &mut Vec<Change>) {
        self.retire(pid, changes);
        let refused = self.tracked.remove(&pid).and_then(|it| it.refused_as);
        changes.extend(refused.map(Change::Gone));
    }

    /// Lets go of all that is open of a target, until it is admitted or ends.
    pub fn refuse(&mut self, pid: u32) {
        if let Some(Target { key, regions, .. }) = self.take_target(pid) {
            regions
                .iter()
                .for_each(|it| _ = self.orphans.remove(&it.file.id()));
            self.tracked
                .entry(pid)
                .and_modify(|known| known.refused_as = Some(key));
        }
    }

    /// Finds a refused target anew, or else has it gone.
    pub fn admit(&mut self, pid: u32, changes: &mut Vec<Change>) {
        if let Some(known) = self.tracked.get_mut(&pid) {
            changes.extend(known.refused_as.take().map(Change::Gone));
            known.access = Access::Unknown;
            self.check(pid, true, changes);
        }
    }

    pub fn workers(&self) -> impl Iterator<Item = &Worker> {
        self.tracked.values().flat_map(|known| &known.workers)
    }

    pub fn wait_for_exits(&mut self, timeout: Duration, changes: &mut Vec<Change>) {
        for pid in self.exits.wait(timeout) {
            self.check(pid, false, changes);
        }
    }

    pub fn has_starting_runtimes(&self) -> bool {
        !self.starting.is_empty()
    }

    pub fn follow_up(&mut self, changes: &mut Vec<Change>) {
        for pid in self.starting.clone() {
            self.check(pid, false, changes);
        }
        let is_new = |known: &TrackedProcess| known.is_younger_than(GRACE);
        self.starting
            .retain(|pid| self.tracked.get(pid).is_some_and(is_new));
    }

    pub fn owns(&self, file: FileId) -> bool {
        self.owners.contains_key(&file)
    }

    pub fn take_orphans(&mut self) -> HashSet<FileId> {
        std::mem::take(&mut self.orphans)
    }

    /// What the processes that are closed to us call themselves. Any may be writing a region.
    pub fn denied_inner_pids(&self) -> impl Iterator<Item = u32> {
        self.tracked
            .values()
            .filter_map(|known| match known.access {
                Access::Denied(credentials) => Some(credentials.inner_pid),
                _ => None,
            })
    }

    /// How many processes there are, and how many of them are closed to us.
    pub fn counts(&self) -> (usize, usize) {
        (self.tracked.len(), self.denied_inner_pids().count())
    }

    /// `None` if there is no such process.
    pub fn why_not(&self, pid: u32) -> Option<Problem> {
        let known = self.tracked.get(&pid)?;
        let no_region = |cause, remedy| Problem::new(Reason::NoRegion, cause, remedy);
        Some(match known.access {
            Access::Denied(credentials) => credentials.denial("the process's mappings"),
            _ if !known.workers.is_empty() => Problem::new(
                Reason::NoRegion,
                format!(
                    "it is a worker, and its directory {} is the target",
                    known.workers[0].pool_directory.path.display()
                ),
                "look for that path in the whole list",
            ),
            Access::ForkedChild => no_region(
                "it is a forked copy of a runtime, whose region belongs to the original",
                "look at its parent",
            ),
            _ if known.stat.is_dying() => no_region("it has ended", "nothing to do"),
            Access::Unknown if !known.stat.is_kernel_thread() => {
                OpenError::Io(io::ErrorKind::TimedOut.into()).into_problem("the process's mappings")
            }
            _ => no_region(
                "it has mapped no region, and holds neither a JVM nor Mono",
                "if it starts one, look at that child process; other programs can publish with shm-counters",
            ),
        })
    }
}
