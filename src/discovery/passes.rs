//! Runs the passes of discovery, and waits between them.
//!
//! A pass lists the directories, checks the processes that are due, and then updates the pools and
//! devices. Between passes the thread sleeps until a target exits, a starting one is due, or
//! it is time to look for the successor of one that has exited.

use std::io;
use std::time::{Duration, Instant};

use super::devices::DeviceTracker;
use super::directories::DirectoryScanner;
use super::inspect::Inspector;
use super::pools::PoolTracker;
use super::process_scanner::{ProcessScanner, Scan};
use super::target_limit::TargetLimit;
use super::{Change, Settings, no_targets};
use crate::model::Problem;
use crate::os::clock;
use crate::procfs::{self, Procfs, Waker};
use crate::source::Sources;

/// How often, between passes, to check a runtime that has no region yet or a slow inspection.
const FOLLOW_UP: Duration = Duration::from_millis(200);

/// What one pass saw and cost.
#[derive(Clone, Debug)]
pub struct ScanStats {
    pub processes: usize,
    pub denied: usize,
    pub duration: Duration,
    /// Why there is no target at all.
    pub no_targets_reason: Option<Problem>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot list the processes in /proc: {0}; mount it, or set discovery.processes = false")]
pub struct ProcfsError(#[from] io::Error);

pub struct Discovery {
    /// This stays empty if `scans_processes` is off.
    processes: ProcessScanner,
    scans_processes: bool,
    directories: DirectoryScanner,
    pools: PoolTracker,
    devices: DeviceTracker,
    target_limit: TargetLimit,
    sources: Sources,
    interval: Duration,
    next_pass: Instant,
}

impl Discovery {
    pub fn new(
        procfs: Procfs,
        settings: &Settings,
        sources: &Sources,
    ) -> Result<Self, ProcfsError> {
        Ok(Self {
            processes: ProcessScanner::new(Inspector {
                procfs: procfs.clone(),
                sources: sources.clone(),
                kubelet: settings.kubelet_logs(),
            })?,
            scans_processes: settings.processes,
            directories: DirectoryScanner::new(settings, sources.clone()),
            pools: PoolTracker::new(procfs),
            devices: DeviceTracker::default(),
            target_limit: TargetLimit::new(),
            sources: sources.clone(),
            interval: settings.interval.0,
            next_pass: clock::now(),
        })
    }

    /// The settings take effect with the next pass, which is due at once.
    pub fn reconfigure(
        &mut self,
        settings: &Settings,
        sources: &Sources,
        changes: &mut Vec<Change>,
    ) {
        if !settings.processes {
            let new = changes.len();
            self.processes.forget_all(changes);
            self.enforce_limit(changes, new);
            // Their writers have not ended; they are only out of sight now.
            self.processes.take_orphans();
        }
        self.processes
            .reconfigure(sources.clone(), settings.kubelet_logs());
        self.directories.configure(settings, sources.clone());
        self.sources = sources.clone();
        (self.scans_processes, self.interval) = (settings.processes, settings.interval.0);
        self.next_pass = clock::now();
    }

    /// Ends a [`wait`](Self::wait).
    pub fn waker(&self) -> Waker {
        self.processes.waker()
    }

    /// Checks whatever is due. On an error, `changes` still holds what was found.
    pub fn pass(&mut self, changes: &mut Vec<Change>) -> Result<ScanStats, ProcfsError> {
        let started = clock::now();
        self.next_pass = started + self.interval;
        // Files come first, so that the writer of any file seen here is among the processes.
        let has_new_files = self.directories.list();
        let scanned = match self.scans_processes {
            true if has_new_files => self.scan(Scan::All, changes),
            true => self.scan(Scan::Due, changes),
            false => Ok(()),
        };
        let new = changes.len();
        self.directories.publish(&mut self.processes, changes);
        for pid in self.pools.check_directories(self.processes.workers()) {
            self.processes.inspect_again(pid, changes);
        }
        self.publish_pools(changes);
        self.devices.publish(&self.sources, changes);
        self.enforce_limit(changes, new);
        scanned?;
        let (processes, denied) = self.processes.counts();
        let visibility = || no_targets::Visibility {
            directory: self.directories.first(),
            processes: self.scans_processes.then_some((processes, denied)),
            sees_whole_host: procfs::sees_whole_host(),
            sources: &self.sources,
        };
        let has_no_targets = self.target_limit.is_empty();
        Ok(ScanStats {
            no_targets_reason: has_no_targets.then(|| visibility().explain()),
            processes,
            denied,
            duration: clock::since(started),
        })
    }

    fn publish_pools(&mut self, changes: &mut Vec<Change>) {
        let processes = &mut self.processes;
        let (workers, deleted_files) = (processes.workers(), processes.deleted_files());
        let listed = self.directories.pool_directories();
        self.pools
            .publish(workers, deleted_files, listed, &processes.exits, changes);
        for started in self.pools.take_ended_leaders() {
            processes.restart_watch.note_exit(started);
        }
    }

    /// Looks for a process that takes the place of one that has ended.
    fn look_for_restarts(&mut self, changes: &mut Vec<Change>) {
        let cpu_time = |it: &Self| clock::thread_cpu_time() + it.processes.inspection_time;
        let started = cpu_time(self);
        let worker_count = self.processes.workers().count();
        // The next pass meets the same error, and reports it.
        drop(self.scan(Scan::Launching, changes));
        let new = changes.len();
        if self.processes.workers().count() != worker_count {
            self.publish_pools(changes);
        }
        self.enforce_limit(changes, new);
        let cost = cpu_time(self).saturating_sub(started);
        self.processes.restart_watch.note_look(cost);
    }

    /// Checks one process alone.
    pub fn examine(&mut self, pid: u32, changes: &mut Vec<Change>) {
        let new = changes.len();
        self.processes.check(pid, true, changes);
        self.enforce_limit(changes, new);
    }

    /// Enforces the limit as it goes, so that a flood of targets cannot use up the descriptors.
    fn scan(&mut self, scan: Scan, changes: &mut Vec<Change>) -> io::Result<()> {
        const BATCH: usize = 8;
        let mut new = changes.len();
        for (pid, inode) in self.processes.list(scan, changes)? {
            self.processes
                .check_listed(pid, inode, scan == Scan::All, changes);
            if changes.len() >= new + BATCH {
                self.enforce_limit(changes, new);
                new = changes.len();
            }
        }
        self.enforce_limit(changes, new);
        Ok(())
    }

    /// The changes from index `new` on have not been counted yet.
    fn enforce_limit(&mut self, changes: &mut Vec<Change>, new: usize) {
        self.target_limit.enforce(
            &self.sources.options.limits,
            &mut self.processes,
            changes,
            new,
        );
    }

    /// Explains why the process `pid`, which was examined, is no target.
    pub fn why_not(&self, pid: u32) -> Option<Problem> {
        self.processes.why_not(pid)
    }

    /// Returns true if a pass is due. If not, it sleeps until one is, something changes or it is woken.
    pub fn wait(&mut self, changes: &mut Vec<Change>) -> bool {
        let left = self.next_pass.saturating_duration_since(clock::now());
        if !left.is_zero() {
            let next_look = |it: &Self| {
                it.processes
                    .restart_watch
                    .time_to_next_look()
                    .filter(|_| it.scans_processes)
            };
            let follow_up = self.processes.needs_follow_up().then_some(FOLLOW_UP);
            let timeout = follow_up
                .into_iter()
                .chain(next_look(self))
                .fold(left, Duration::min);
            let new = changes.len();
            if self.processes.wait_for_exits(timeout, changes) && self.pools.has_a_leader_ended() {
                self.publish_pools(changes);
            }
            let before_follow_up = changes.len();
            self.processes.follow_up(changes);
            let has_followed_up = changes.len() > before_follow_up;
            self.enforce_limit(changes, new);
            let before_look = changes.len();
            if next_look(self) == Some(Duration::ZERO) {
                self.look_for_restarts(changes);
            }
            // A listed file must stop being a target as soon as its process is one.
            if has_followed_up || changes.len() > before_look {
                let new = changes.len();
                self.directories.publish(&mut self.processes, changes);
                self.enforce_limit(changes, new);
            }
        }
        left.is_zero()
    }
}
