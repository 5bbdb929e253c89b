//! Follows the process whose life counts as a pool's: its master, or without one its oldest worker.

use std::sync::Arc;
use std::time::Duration;

use super::pool_directory::WorkerProcess;
use crate::os::clock;
use crate::procfs::{Exit, ExitWatcher, Procfs, Program};

#[derive(Default)]
pub struct PoolLeader {
    /// It stays after its end, until the pool has another.
    pub program: Option<Arc<Program>>,
    is_master: bool,
    /// When its exit was noticed, since boot.
    exited: Option<Duration>,
}

impl PoolLeader {
    /// Takes the leader that `worker` implies, if the present one has ended or a master takes over from a
    /// script. Returns whether that is a change.
    pub fn follow(&mut self, worker: &WorkerProcess, procfs: &Procfs, exits: &ExitWatcher) -> bool {
        let (pid, known) = worker
            .master
            .as_ref()
            .map_or((worker.pid, &worker.stat), |it| (it.0, &it.1));
        if let Some(program) = self.program.as_ref().filter(|it| !it.has_ended()) {
            self.is_master |= worker.master.is_some() && program.process.pid() == pid;
            if self.is_master || worker.master.is_none() {
                return false;
            }
        }
        // The master may have called `exec` since the worker was inspected.
        let opened = procfs.open(pid).and_then(|it| Ok((it.stat()?, it))).ok();
        let Some((stat, process)) =
            opened.filter(|it| it.0.started() == known.started() && !it.0.is_dying())
        else {
            return false;
        };
        let program = Program::new(process, stat);
        exits.watch(&program);
        program.cgroup.lock().clone_from(&worker.cgroup);
        *self = Self {
            program: Some(Arc::new(program)),
            is_master: worker.master.is_some(),
            exited: None,
        };
        true
    }

    /// Whether a worker was left behind by the master that has exited.
    pub fn has_outlived_master(&self, worker: &WorkerProcess) -> bool {
        let is_its_master = |it: &(u32, _)| {
            self.program
                .iter()
                .any(|program| program.process.pid() == it.0)
        };
        self.is_master
            && Some(worker.stat.started()) <= self.exited
            && worker.master.as_ref().is_none_or(is_its_master)
    }

    pub fn has_newly_ended(&self) -> bool {
        let has_exited = |it: &Arc<Program>| it.exit() != Exit::NotYet;
        self.exited.is_none() && self.program.as_ref().is_some_and(has_exited)
    }

    /// Once after the leader has exited, returns when it had started.
    pub fn take_end(&mut self) -> Option<Duration> {
        let started = self
            .program
            .as_ref()
            .filter(|_| self.has_newly_ended())?
            .started;
        self.exited = Some(clock::since_boot());
        Some(started)
    }
}
