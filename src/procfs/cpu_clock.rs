//! The CPU time of all of a process's threads together, to the nanosecond and in one system call.

use std::time::Duration;

use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::Pid;

use super::Process;

/// The clock goes by pid, so a reading counts only if the process is found to exist after it.
#[derive(Clone, Copy)]
pub struct CpuClock(ClockId);

impl CpuClock {
    pub fn nanoseconds(self) -> Option<i64> {
        let time = Duration::from(self.0.now().ok()?);
        time.as_nanos().try_into().ok()
    }
}

impl Process {
    /// Returns `None` if this procfs is of another pid namespace, whose pids mean other processes.
    pub(super) fn cpu_clock(&self) -> Option<CpuClock> {
        let myself = rustix::fs::readlinkat(&self.directory, "../self", Vec::new()).ok()?;
        if myself.to_str().ok()?.parse() != Ok(std::process::id()) {
            return None;
        }
        let pid = Pid::from_raw(self.pid().try_into().ok()?);
        clock_getcpuclockid(pid).ok().map(CpuClock)
    }
}
