//! Decides whether a program still runs. Nothing else may decide that a process target has ended.
//!
//! Discovery and scrapes share one [`Program`] and both show it what they read, so they cannot
//! disagree, and each compares with the latest `stat` that either has seen.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Cgroup, Process, Root, Stat, is_gone};
use crate::memory;
use crate::os::clock;

/// The group of each thread, by the thread's id in the process's own pid namespace.
pub type GroupsOfThreads = FxHashMap<u32, Arc<str>>;

/// One run of one executable in one process. It ends when the process exits or calls `exec`.
#[derive(Debug)]
pub struct Program {
    pub process: Process,
    /// When the process started, since boot.
    pub started: Duration,
    life: Mutex<Life>,
    /// Whether the kernel shows us the process's exit status in its `stat`.
    is_traceable: bool,
    /// This is set once its exit is watched for.
    pub(super) pidfd: OnceLock<OwnedFd>,
    pub cgroup: Mutex<Cgroup>,
    /// A source that can read the threads' full names puts their groups here. The kernel keeps only 15
    /// bytes of a name.
    pub thread_groups: Mutex<Option<Arc<GroupsOfThreads>>>,
}

#[derive(Debug)]
enum Life {
    Running(Stat),
    /// It holds the status of the process's exit, if a `stat` has shown one.
    Ended(Option<i32>),
}

/// Whether and how a process has exited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It runs on, though perhaps as another program.
    NotYet,
    /// It is exiting, and the kernel may still tell how.
    Pending,
    Code(i32),
    Signal(i32),
    Unknown,
}

impl Program {
    /// `stat` was read from `process`, and tells which of its programs is meant.
    pub fn new(process: Process, stat: Stat) -> Self {
        Self {
            process,
            started: stat.started(),
            is_traceable: !stat.is_hidden(),
            life: Mutex::new(Life::Running(stat)),
            pidfd: OnceLock::new(),
            cgroup: Mutex::default(),
            thread_groups: Mutex::default(),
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
        let life = &mut *self.life.lock();
        match (&mut *life, stat) {
            (Life::Running(before), Some(now)) if now.continues(before) => before.clone_from(now),
            (Life::Ended(Some(_)), _) => {}
            _ => {
                let status = stat
                    .filter(|it| it.started() == self.started)
                    .and_then(|it| it.wait_status);
                *life = Life::Ended(status.filter(|&it| it != 0 || self.is_traceable));
            }
        }
        matches!(life, Life::Running(_))
    }

    pub fn has_ended(&self) -> bool {
        matches!(*self.life.lock(), Life::Ended(_))
    }

    /// The status is in `stat` until the parent has waited for the process, and after that in the pidfd.
    pub fn exit(&self) -> Exit {
        let stat = match self.process.stat() {
            Ok(stat) => Some(stat),
            Err(error) if is_gone(&error) => None,
            Err(_) => return Exit::Pending,
        };
        self.observe(stat.as_ref());
        let status = match *self.life.lock() {
            Life::Ended(status) => status,
            Life::Running(_) => None,
        };
        let of_pidfd = || memory::wait_status(self.pidfd.get()?.as_fd());
        match (status.or_else(of_pidfd), stat) {
            (Some(status), _) if libc::WIFSIGNALED(status) => Exit::Signal(libc::WTERMSIG(status)),
            (Some(status), _) => Exit::Code(libc::WEXITSTATUS(status)),
            (None, Some(stat)) if stat.is_dying() => Exit::Pending,
            (None, Some(_)) => Exit::NotYet,
            (None, None) => Exit::Unknown,
        }
    }

    /// Follows the process into its present cgroup. With `root` it also looks among the process's own
    /// mounts, which can block.
    pub fn locate_cgroup(&self, root: Option<&Root>) {
        let known = self.cgroup.lock().clone();
        if let Some(found) = known.locate_again(&self.process, root) {
            *self.cgroup.lock() = found;
        }
    }

    /// When the process started, in Unix time. Each run of the daemon finds the same.
    pub fn start_time(&self) -> Option<f64> {
        Some((clock::boot_time()? * 1e3 + self.started.as_millis() as f64) / 1e3)
    }

    /// Whether both are of one process.
    pub fn shares_process_with(&self, other: &Self) -> bool {
        (self.process.pid(), self.started) == (other.process.pid(), other.started)
    }

    /// Tells the process from any other since boot, whichever daemon in its pid namespace asks.
    pub fn fingerprint(&self) -> String {
        let namespace = super::host::own_pid_namespace();
        let (pid, started) = (self.process.pid(), self.started.as_millis());
        format!("{namespace}/{pid}/{started}")
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

    use super::*;
    use crate::procfs::Procfs;

    #[test]
    fn a_process_that_its_parent_has_not_waited_for_tells_how_it_ended() {
        for (ending, expected) in [
            ("exit 0", Exit::Code(0)),
            ("exit 3", Exit::Code(3)),
            ("kill -9 $$", Exit::Signal(9)),
        ] {
            let mut command = Command::new("sh");
            command.args(["-c", &format!("echo; read -r line; {ending}")]);
            let mut child = command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
            let process = Procfs::default().open(child.id()).unwrap();
            let stat = process.stat().unwrap();
            let program = Program::new(process, stat);
            assert_eq!(program.exit(), Exit::NotYet);

            drop(child.stdin.take());
            let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            waitid(WaitId::Pid(Pid::from_child(&child)), without_reaping).unwrap();
            assert_eq!(program.exit(), expected);
            child.wait().unwrap();
            assert_eq!(program.exit(), expected);
        }
    }
}
