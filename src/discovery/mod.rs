//! Finds targets among the processes, in directories and in the configuration, and notices when
//! they end.

mod devices;
mod directories;
mod discovered_target;
mod inspect;
mod listing;
mod no_targets;
mod pool_directory;
mod pools;
mod process_details;
mod process_scanner;
mod saved_files;
mod target_limit;
#[cfg(test)]
mod tests;
mod tracked_process;

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Deserialize;

use self::devices::DeviceTracker;
use self::directories::DirectoryScanner;
pub use self::discovered_target::{Change, DiscoveredTarget, Location, Region, TargetKey};
use self::pools::PoolTracker;
use self::process_scanner::ProcessScanner;
pub use self::saved_files::{open_saved, saved_files};
use self::target_limit::TargetLimit;
use crate::model::{Interval, Problem};
use crate::os::clock;
use crate::procfs::{self, KubeletLogs, Procfs, Waker};
use crate::source::Sources;

/// How often a runtime that has no region yet is looked at between passes.
const FOLLOW_UP: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Settings {
    pub processes: bool,
    pub directories: Vec<PathBuf>,
    pub interval: Interval<100>,
    pub pod_logs: PathBuf,
    pub container_logs: PathBuf,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            processes: true,
            directories: Vec::new(),
            interval: Interval(Duration::from_secs(2)),
            pod_logs: "/var/log/pods".into(),
            container_logs: "/var/log/containers".into(),
        }
    }
}

impl Settings {
    fn kubelet_logs(&self) -> KubeletLogs {
        KubeletLogs {
            pods: self.pod_logs.clone(),
            containers: self.container_logs.clone(),
        }
    }
}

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
    /// Stays empty if `scans_processes` is off.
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
            processes: ProcessScanner::new(
                procfs.clone(),
                sources.clone(),
                settings.kubelet_logs(),
            )?,
            scans_processes: settings.processes,
            directories: DirectoryScanner::new(settings, sources.clone()),
            pools: PoolTracker::new(procfs),
            devices: DeviceTracker::default(),
            target_limit: TargetLimit::default(),
            sources: sources.clone(),
            interval: settings.interval.0,
            next_pass: clock::now(),
        })
    }

    /// It takes effect with the next pass, which is due at once.
    pub fn reconfigure(
        &mut self,
        settings: &Settings,
        sources: &Sources,
        changes: &mut Vec<Change>,
    ) {
        if !settings.processes {
            let new = changes.len();
            self.processes.forget_all(changes);
            self.fair_share(changes, new);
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

    /// Looks at whatever is due. On an error, `changes` still holds what was found.
    pub fn pass(&mut self, changes: &mut Vec<Change>) -> Result<ScanStats, ProcfsError> {
        let started = clock::now();
        self.next_pass = started + self.interval;
        // Files first: the writer of any file seen here is then among the processes.
        let has_new_files = self.directories.listing();
        let scanned = match self.scans_processes {
            true => self.scan(has_new_files, changes),
            false => Ok(()),
        };
        let new = changes.len();
        self.directories.publish(&mut self.processes, changes);
        self.pools.publish(
            self.processes.workers(),
            self.directories.pool_directories(),
            &self.sources.options,
            changes,
        );
        self.devices.publish(&self.sources, changes);
        self.fair_share(changes, new);
        scanned?;
        let (processes, denied) = self.processes.counts();
        let view = || no_targets::Visibility {
            directory: self.directories.first(),
            processes: self.scans_processes.then_some((processes, denied)),
            sees_whole_host: procfs::sees_whole_host(),
        };
        let has_no_targets = self.target_limit.is_empty();
        Ok(ScanStats {
            no_targets_reason: has_no_targets.then(|| view().explain()),
            processes,
            denied,
            duration: clock::since(started),
        })
    }

    /// Looks at one process alone.
    pub fn examine(&mut self, pid: u32, changes: &mut Vec<Change>) {
        let new = changes.len();
        self.processes.check(pid, true, changes);
        self.fair_share(changes, new);
    }

    /// It rations as it goes, so that a flood of targets cannot use up the descriptors.
    fn scan(&mut self, is_urgent: bool, changes: &mut Vec<Change>) -> io::Result<()> {
        const BATCH: usize = 8;
        let mut new = changes.len();
        for (pid, inode) in self.processes.list(is_urgent, changes)? {
            self.processes.check_listed(pid, inode, is_urgent, changes);
            if changes.len() >= new + BATCH {
                self.fair_share(changes, new);
                new = changes.len();
            }
        }
        self.fair_share(changes, new);
        Ok(())
    }

    fn fair_share(&mut self, changes: &mut Vec<Change>, new: usize) {
        self.target_limit.enforce(
            &self.sources.options.limits,
            &mut self.processes,
            changes,
            new,
        );
    }

    /// Why the process `pid`, already examined, is no target.
    pub fn why_not(&self, pid: u32) -> Option<Problem> {
        self.processes.why_not(pid)
    }

    /// True if a pass is due. If not, it sleeps until one is, something changes or it is woken.
    pub fn wait(&mut self, changes: &mut Vec<Change>) -> bool {
        let left = self.next_pass.saturating_duration_since(clock::now());
        if !left.is_zero() {
            let is_waiting = self.processes.has_starting_runtimes();
            let nap = if is_waiting {
                left.min(FOLLOW_UP)
            } else {
                left
            };
            let new = changes.len();
            self.processes.wait_for_exits(nap, changes);
            self.processes.follow_up(changes);
            self.fair_share(changes, new);
        }
        left.is_zero()
    }
}
