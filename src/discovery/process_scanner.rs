//! Keeps track of every process, and announces those that are targets.
//!
//! Inspections run on the thread pool. One that is too slow is not waited for: its process is
//! announced with `timeout` if it is known to be a target, and the answer is used when it comes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::ignored_process::why_no_target;
use super::inspect::{Access, Candidate, Inspection, Inspector};
use super::pool_directory::{DeletedFiles, PoolDirectories, Worker};
use super::restart_watch::RestartWatch;
use super::tracked_process::{GRACE, Target, TrackedProcess};
use super::{Availability, Change, DiscoveredTarget, Location, TargetKey, naming};
use crate::model::{Lookup, Problem, Reason};
use crate::os::{BlockingCall, FileId, clock};
use crate::procfs::{self, Exit, ExitWatcher, KubeletLogs, Program, Stat, Waker};
use crate::source::Sources;

const INSPECTION_TIMEOUT: Duration = Duration::from_secs(1);
/// A launcher takes at most about this long to load its runtime.
const LAUNCH_TIME: Duration = Duration::from_secs(2);

/// Which processes a scan checks, besides the new ones.
#[derive(Clone, Copy, PartialEq)]
pub enum Scan {
    /// Those that have only just started, and are no targets yet.
    Launching,
    Due,
    All,
}

pub struct ProcessScanner {
    inspector: Arc<Inspector>,
    pub exits: ExitWatcher,
    pub restart_watch: RestartWatch,
    /// The CPU time of all inspections so far.
    pub inspection_time: Duration,
    tracked: HashMap<u32, TrackedProcess>,
    /// The runtimes that may be about to make their region, and the unfinished inspections.
    follow_ups: BTreeSet<u32>,
    owners: HashMap<FileId, u32>,
    /// Regions whose owner has ended since `take_orphans` was last called.
    orphans: HashSet<FileId>,
    pool_directories: PoolDirectories,
}

impl ProcessScanner {
    pub fn new(inspector: Inspector) -> io::Result<Self> {
        Ok(Self {
            inspector: Arc::new(inspector),
            exits: ExitWatcher::new()?,
            restart_watch: RestartWatch::default(),
            inspection_time: Duration::ZERO,
            tracked: HashMap::new(),
            follow_ups: BTreeSet::new(),
            owners: HashMap::new(),
            orphans: HashSet::new(),
            pool_directories: PoolDirectories::default(),
        })
    }

    /// The next pass inspects every target again, for what the new configuration wants to know.
    pub fn reconfigure(&mut self, sources: Sources, kubelet: KubeletLogs) {
        let procfs = self.inspector.procfs.clone();
        self.inspector = Arc::new(Inspector {
            procfs,
            sources,
            kubelet,
        });
        for known in self.tracked.values_mut() {
            if known.target.is_some()
                || !known.workers.is_empty()
                || !known.deleted_files.is_empty()
            {
                (known.access, known.next_check) = (None, clock::now());
            }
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

    /// Forgets the processes that have ended. Returns the pid and inode of those to check.
    pub fn list(&mut self, scan: Scan, changes: &mut Vec<Change>) -> io::Result<Vec<(u32, u64)>> {
        let mut listing = self.inspector.procfs.list()?;
        listing.sort_unstable();
        let is_listed = |pid: &u32| listing.binary_search_by_key(pid, |&(pid, _)| pid).is_ok();
        for pid in Vec::from_iter(self.tracked.keys().copied().filter(|pid| !is_listed(pid))) {
            self.forget(pid, changes);
        }
        let now = clock::now();
        listing.retain(|(pid, inode)| {
            let known = self.tracked.get(pid).filter(|it| it.inode == *inode);
            known.is_none_or(|known| match scan {
                Scan::Launching => {
                    known.target.is_none()
                        && known.workers.is_empty()
                        && known.is_younger_than(LAUNCH_TIME)
                }
                Scan::Due => now >= known.next_check,
                Scan::All => true,
            })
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
        if let Some(known) = self.tracked.get_mut(&pid) {
            known.inode = inode;
        }
    }

    pub fn check(&mut self, pid: u32, is_urgent: bool, changes: &mut Vec<Change>) {
        let stat = match self.inspector.procfs.stat(pid) {
            Ok(stat) => stat,
            Err(error) if procfs::is_gone(&error) => return self.forget(pid, changes),
            Err(error) => return tracing::debug!(pid, %error, "cannot check a process"),
        };
        let mut age = clock::since_boot().saturating_sub(stat.started());
        if self
            .tracked
            .get(&pid)
            .is_some_and(|it| !it.continues_in(&stat))
        {
            self.forget(pid, changes);
            age = Duration::ZERO;
        }
        let entry = self.tracked.entry(pid);
        let known = entry.or_insert_with(|| TrackedProcess::new(stat.clone(), age));
        known.note_check(&stat);
        let mut timeout = Duration::ZERO;
        let is_needed = known.needs_inspection(&stat, is_urgent);
        if known.inspection.is_none() && (is_needed || known.may_have_unmapped(&stat)) {
            if let Err(error) = start_inspection(&self.inspector, known, pid, stat, !is_needed) {
                return tracing::debug!(pid, %error, "cannot inspect a process");
            }
            if !known.is_slow {
                timeout = INSPECTION_TIMEOUT;
            }
        }
        self.finish_inspection(pid, timeout, changes);
    }

    fn finish_inspection(&mut self, pid: u32, timeout: Duration, changes: &mut Vec<Change>) {
        let Some(known) = self.tracked.get_mut(&pid) else {
            return;
        };
        let Some((candidate, mut call)) = known.inspection.take() else {
            return;
        };
        match call.wait(timeout) {
            Some(_) if known.refused_as.is_some() => {}
            Some(Ok(Ok(None))) => {}
            Some(Ok(Ok(Some(inspection)))) => {
                self.apply_inspection(&candidate, inspection, changes)
            }
            Some(Ok(Err(error))) => tracing::debug!(pid, %error, "cannot inspect a process"),
            // The panic is in the log, and the next inspection waits for its usual time.
            Some(Err(_)) => known.note_inspection(Access::Open, &candidate.stat),
            None => {
                (known.inspection, known.is_slow) = (Some((Arc::clone(&candidate), call)), true);
                self.follow_ups.insert(pid);
                if known.target.is_none()
                    && known.refused_as.is_none()
                    && !self.is_copy_of_target(&candidate.stat)
                    && let Some(target) = self.inspector.unfinished_target(&candidate)
                {
                    self.announce(&candidate.program, target, changes);
                }
            }
        }
    }

    fn apply_inspection(
        &mut self,
        candidate: &Candidate,
        inspection: Inspection,
        changes: &mut Vec<Change>,
    ) {
        let Inspection {
            mut access,
            mut target,
            workers,
            deleted_files,
            duration,
            cpu_time,
        } = inspection;
        self.inspection_time += cpu_time;
        let (program, pid) = (&candidate.program, candidate.program.process.pid());
        let is_denied = matches!(access, Access::Denied(_));
        let has_no_region = target
            .as_ref()
            .is_some_and(|it| it.regions().next().is_none());
        if has_no_region && self.is_copy_of_target(&candidate.stat) {
            (access, target) = (Access::ForkedChild, None);
        }
        // A script can fork itself into the background, and then looks like the master whose memory it has kept.
        match target.as_ref().and_then(|it| self.other_master(pid, it)) {
            Some(other) if other < (program.started, pid) => {
                (access, target) = (Access::ServerWorker, None)
            }
            Some((_, other)) => self.retire(other, changes),
            None => {}
        }
        let Some(known) = self.tracked.get_mut(&pid) else {
            return;
        };
        known.is_slow = duration > INSPECTION_TIMEOUT;
        let mut problems = target.iter().flat_map(|it| &it.problems);
        let has_timed_out = problems.any(|it| it.reason == Reason::Timeout);
        // A worker stays in its pool while the pool's file system does not answer.
        if has_timed_out && !known.workers.is_empty() {
            known.access = None;
            return;
        }
        known.workers.clear();
        known.deleted_files = deleted_files;
        for mut worker in workers {
            match self.pool_directories.admit(&mut worker) {
                Ok(()) => known.workers.push(worker),
                Err(refusal) => {
                    let target = target.get_or_insert_with(|| DiscoveredTarget {
                        info: worker.process.info,
                        program: Some(Arc::clone(program)),
                        ..DiscoveredTarget::default()
                    });
                    target.problems.push(refusal);
                }
            }
        }
        known.note_inspection(access, &candidate.stat);
        // The next check tries again, also if a reload has come since this inspection began.
        if has_timed_out || !Arc::ptr_eq(&candidate.inspector, &self.inspector) {
            known.access = None;
        }
        match target {
            // A process that has dropped privileges is closed to us, but its open inputs are not.
            _ if is_denied && !candidate.known.is_empty() => {}
            Some(target) => self.announce(program, target, changes),
            None => self.retire(pid, changes),
        }
    }

    /// The start and pid of another target that has this one's server's memory.
    fn other_master(&self, pid: u32, target: &DiscoveredTarget) -> Option<(Duration, u32)> {
        target.master()?;
        let mut others = self
            .tracked
            .iter()
            .filter(|it| *it.0 != pid)
            .filter_map(|(&pid, it)| Some((pid, it.target.as_ref()?)));
        others
            .find(|(_, it)| it.discovered.shares_server_with(target))
            .map(|(pid, it)| (it.program.started, pid))
    }

    /// Between fork and exec, a target's child looks like a runtime without a region.
    fn is_copy_of_target(&self, stat: &Stat) -> bool {
        let parent = self.tracked.get(&stat.parent);
        stat.is_fork() && parent.is_some_and(|parent| parent.target.is_some())
    }

    fn announce(
        &mut self,
        program: &Arc<Program>,
        mut discovered: DiscoveredTarget,
        changes: &mut Vec<Change>,
    ) {
        let pid = program.process.pid();
        let previous = self.take_target(pid);
        let Some(known) = self.tracked.get_mut(&pid) else {
            return;
        };
        for input in std::mem::take(&mut discovered.inputs) {
            let file = input.region().map(|it| it.file.id());
            match file.map(|id| *self.owners.entry(id).or_insert(pid)) {
                Some(owner) if owner != pid => discovered.problems.push(Problem::new(
                    Reason::UnusableDirectory,
                    format!(
                        "process {owner} has the same pid in its own namespace, and the same file"
                    ),
                    "give each container its own /tmp and /dev/shm",
                )),
                _ => discovered.inputs.push(input),
            }
        }
        if let Some(previous) = &previous {
            let options = &self.inspector.sources.options;
            naming::keep_earlier(
                &mut discovered.info,
                &previous.discovered.info,
                options,
                known.is_younger_than(GRACE),
            );
        }
        let is_port = |it: &Lookup| matches!(it, Lookup::Port(_));
        let awaits_port = self.inspector.sources.options.lookups.iter().any(is_port)
            && !discovered.info.looked_up.iter().any(|it| is_port(&it.0));
        let grace_end = known.started.map(|started| started + GRACE);
        discovered.availability = Availability::Readable { grace_end };
        if discovered.regions().next().is_none() && known.is_younger_than(GRACE) {
            self.follow_ups.insert(pid);
        }
        let key = TargetKey {
            created: program.started,
            location: Location::Process(pid),
        };
        let discovered = Arc::new(discovered);
        known.target = Some(Target {
            key: key.clone(),
            program: Arc::clone(program),
            discovered: Arc::clone(&discovered),
            last_mapped: known.stat.clone(),
            awaits_port,
        });
        self.exits.watch(program);
        changes.push(Change::Found(key, discovered));
    }

    fn take_target(&mut self, pid: u32) -> Option<Target> {
        let target = self.tracked.get_mut(&pid)?.target.take()?;
        for region in target.discovered.regions() {
            self.owners.remove(&region.file.id());
            self.orphans.insert(region.file.id());
        }
        Some(target)
    }

    fn retire(&mut self, pid: u32, changes: &mut Vec<Change>) {
        changes.extend(self.take_target(pid).map(|target| Change::Gone(target.key)));
    }

    fn forget(&mut self, pid: u32, changes: &mut Vec<Change>) {
        if let Some(target) = self.tracked.get(&pid).and_then(|it| it.target.as_ref())
            && target.program.exit() != Exit::NotYet
            && !target.discovered.info.is_optional
        {
            self.restart_watch.note_exit(target.program.started);
        }
        self.retire(pid, changes);
        let refused = self.tracked.remove(&pid).and_then(|it| it.refused_as);
        changes.extend(refused.map(Change::Gone));
    }

    /// Closes all that is open of a target, until it is admitted or ends.
    pub fn refuse(&mut self, pid: u32) {
        if let Some(target) = self.take_target(pid)
            && let Some(known) = self.tracked.get_mut(&pid)
        {
            for region in target.discovered.regions() {
                self.orphans.remove(&region.file.id());
            }
            known.refused_as = Some(target.key);
        }
    }

    /// Reports a refused target as gone, and finds it anew if it still is one.
    pub fn admit(&mut self, pid: u32, changes: &mut Vec<Change>) {
        if let Some(known) = self.tracked.get_mut(&pid) {
            changes.extend(known.refused_as.take().map(Change::Gone));
            self.inspect_again(pid, changes);
        }
    }

    pub fn inspect_again(&mut self, pid: u32, changes: &mut Vec<Change>) {
        if let Some(known) = self.tracked.get_mut(&pid) {
            known.access = None;
            self.check(pid, true, changes);
        }
    }

    pub fn deleted_files(&self) -> impl Iterator<Item = &DeletedFiles> {
        self.tracked.values().flat_map(|known| &known.deleted_files)
    }

    pub fn workers(&self) -> impl Iterator<Item = &Worker> {
        self.tracked.values().flat_map(|known| &known.workers)
    }

    /// Returns whether a process that is watched has exited.
    pub fn wait_for_exits(&mut self, timeout: Duration, changes: &mut Vec<Change>) -> bool {
        let pids = self.exits.wait(timeout);
        for &pid in &pids {
            self.check(pid, false, changes);
        }
        !pids.is_empty()
    }

    pub fn needs_follow_up(&self) -> bool {
        !self.follow_ups.is_empty()
    }

    pub fn follow_up(&mut self, changes: &mut Vec<Change>) {
        for pid in std::mem::take(&mut self.follow_ups) {
            let Some(known) = self.tracked.get(&pid) else {
                continue;
            };
            let has_no_region = known
                .target
                .iter()
                .any(|it| it.discovered.regions().next().is_none());
            if known.inspection.is_some() {
                self.finish_inspection(pid, Duration::ZERO, changes);
            } else if has_no_region {
                if known.is_younger_than(GRACE) {
                    self.follow_ups.insert(pid);
                }
                self.check(pid, false, changes);
            }
        }
    }

    pub fn owns(&self, file: FileId) -> bool {
        self.owners.contains_key(&file)
    }

    pub fn take_orphans(&mut self) -> HashSet<FileId> {
        std::mem::take(&mut self.orphans)
    }

    /// The pids, in their own namespaces, of the processes whose mappings we may not read. Any of
    /// them may be writing a region.
    pub fn denied_inner_pids(&self) -> impl Iterator<Item = u32> {
        self.tracked
            .values()
            .filter_map(|known| match known.access {
                Some(Access::Denied(credentials)) => Some(credentials.inner_pid),
                _ => None,
            })
    }

    /// How many processes there are, and how many of them are closed to us.
    pub fn counts(&self) -> (usize, usize) {
        (self.tracked.len(), self.denied_inner_pids().count())
    }

    /// Explains why a process is no target. Returns `None` if there is no such process.
    pub fn why_not(&self, pid: u32) -> Option<Problem> {
        Some(why_no_target(
            self.tracked.get(&pid)?,
            &self.inspector.sources,
        ))
    }
}

fn start_inspection(
    inspector: &Arc<Inspector>,
    known: &mut TrackedProcess,
    pid: u32,
    stat: Stat,
    only_if_unmapped: bool,
) -> io::Result<()> {
    let (program, inputs) = match &known.target {
        Some(target) => (
            Arc::clone(&target.program),
            target.discovered.inputs.clone(),
        ),
        None => {
            let program = Program::new(inspector.procfs.open(pid)?, stat.clone());
            (Arc::new(program), Vec::new())
        }
    };
    let queue = program.process.queue();
    let candidate = Arc::new(Candidate {
        inspector: Arc::clone(inspector),
        only_if_unmapped,
        program,
        stat,
        known: inputs,
        sources: OnceLock::new(),
    });
    let shared = Arc::clone(&candidate);
    let mut call = BlockingCall::default();
    call.start(queue, move || shared.inspector.inspect(&shared));
    known.inspection = Some((candidate, call));
    Ok(())
}
