//! Decides whether a program still runs. Nothing else may decide that a process target has ended.
//!
//! Discovery and scrapes share one [`Program`] and both show it what they read, so they cannot
//! disagree, and each compares with the latest `stat` that either has seen.

use std::io;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Process, Stat};
use crate::os::clock;

/// One run of one executable in one process. It ends when the process exits or calls `exec`.
#[derive(Debug)]
pub struct Program {
    pub process: Process,
    /// When the process started, since boot.
    pub started: Duration,
    /// `None` once the program has ended.
    latest: Mutex<Option<Stat>>,
}

impl Program {
    /// `stat` was read from `process`, and tells which of its programs is meant.
    pub fn new(process: Process, stat: Stat) -> Self {
        Self {
            process,
            started: stat.started(),
            latest: Mutex::new(Some(stat)),
        }
    }

    pub fn myself() -> io::Result<Self> {
        let process = Process::myself()?;
        let stat = process.stat()?;
        Ok(Self::new(process, stat))
    }

    /// Takes note of a new `stat` of the process, or of `None` if it has none any more. Returns
    /// whether the program still runs.
    pub fn observe(&self, stat: Option<&Stat>) -> bool {
        let mut latest = self.latest.lock();
        match (&mut *latest, stat) {
            (Some(before), Some(now)) if now.continues(before) => before.clone_from(now),
            _ => *latest = None,
        }
        latest.is_some()
    }

    pub fn has_ended(&self) -> bool {
        self.latest.lock().is_none()
    }

    /// When the process started, in Unix time. Each run of the daemon finds the same.
    pub fn start_time(&self) -> Option<f64> {
        Some((clock::boot_time()? * 1e3 + self.started.as_millis() as f64) / 1e3)
    }

    /// Tells the process from any other since boot, whichever daemon in its pid namespace asks.
    pub fn fingerprint(&self) -> String {
        let namespace = rustix::fs::stat("/proc/self/ns/pid").map_or(0, |it| it.st_ino);
        let (pid, started) = (self.process.pid(), self.started.as_millis());
        format!("{namespace}/{pid}/{started}")
    }
}
