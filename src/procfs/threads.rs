//! Finds out which of a process's threads are runnable, from their `stat` files.
//!
//! Most threads sleep for long, so a tick reads only the active ones: those that ran lately. The
//! process's CPU clock is the sum of its threads' run times. If it has grown by no more than the
//! active threads' have, no other has run. Otherwise all are read, which is called a scan.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::AtFlags;

use super::cpu_clock::CpuClock;
use super::{Process, Program, is_gone};
use crate::os::CachedFd;

/// A thread stays active for this many ticks. One that runs in short bursts must be read at every
/// tick, since the kernel counts a burst's time only after it, or at its own next tick.
const ACTIVE_TICKS: u64 = 1000;
/// The most ticks between scans. Only a scan finds a thread that has woken and got no CPU yet.
const SCAN_TICKS: u64 = 50;
/// How many nanoseconds the other threads may run between two scans. Without this, active threads
/// that switch often would cause a scan at every tick, since the clock is read a moment after them.
const TOLERANCE: i64 = 500_000;

pub struct Threads {
    program: Arc<Program>,
    clock: Option<CpuClock>,
    tick: u64,
    /// This is `None` before the first scan, and after an error.
    last_scan: Option<Scan>,
}

#[derive(Default)]
struct Scan {
    tick: u64,
    active: BTreeMap<u32, Thread>,
    sleeping: BTreeMap<u32, Thread>,
    /// The part of the process's CPU time that was not the active threads', in nanoseconds.
    time_of_others: Option<i64>,
}

impl Scan {
    fn len(&self) -> usize {
        self.active.len() + self.sleeping.len()
    }
}

/// A file is `None` if there is no descriptor to spare for it.
#[derive(Default)]
struct Thread {
    stat: Option<CachedFd<File>>,
    schedstat: Option<CachedFd<File>>,
    /// In nanoseconds, at the last scan.
    run_time: Option<i64>,
    active_until: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooManyThreads;

impl Threads {
    pub fn new(program: Arc<Program>) -> Self {
        Self {
            clock: program.process.cpu_clock(),
            program,
            tick: 0,
            last_scan: None,
        }
    }

    /// Passes the name of each runnable thread to `visit`. That includes those waiting for a CPU.
    /// Each call is one tick.
    pub fn each_runnable(
        &mut self,
        limit: usize,
        mut visit: impl FnMut(&[u8]),
    ) -> io::Result<Result<(), TooManyThreads>> {
        self.tick += 1;
        let process = &self.program.process;
        // An error drops all the files, since descriptors may have run out and scrapes need them more.
        let mut last = self.last_scan.take().unwrap_or_default();
        // The directory has a link for each thread.
        let directory = rustix::fs::statat(&process.directory, "task", AtFlags::empty())?;
        let count = (directory.st_nlink as usize).saturating_sub(2);
        if count > limit {
            return Ok(Err(TooManyThreads));
        }
        let is_due = self.tick >= last.tick + SCAN_TICKS || last.len() != count;
        let mut has_ended = self.visit_runnable(&mut last.active, &mut visit)?;
        // If most threads are active, reading the rest costs less than adding up run times.
        let uses_clock = last.time_of_others.is_some() && last.active.len() <= last.sleeping.len();
        let is_scan = is_due || has_ended || (uses_clock && self.have_others_run(&mut last));
        if is_scan || !uses_clock {
            has_ended |= self.visit_runnable(&mut last.sleeping, &mut visit)?;
        }
        if has_ended || last.len() != count {
            let ids = process.thread_ids(limit)?.into_iter();
            let ids =
                ids.filter(|id| !last.active.contains_key(id) && !last.sleeping.contains_key(id));
            let mut new = ids.map(|id| (id, Thread::default())).collect();
            self.visit_runnable(&mut new, &mut visit)?;
            last.sleeping.append(&mut new);
        }
        if is_scan || has_ended {
            last = self.finish_scan(last);
        }
        self.last_scan = Some(last);
        Ok(Ok(()))
    }

    /// Removes the threads that have ended, and returns whether there were any.
    fn visit_runnable(
        &self,
        threads: &mut BTreeMap<u32, Thread>,
        visit: &mut impl FnMut(&[u8]),
    ) -> io::Result<bool> {
        let mut ended = Vec::new();
        for (&id, thread) in threads.iter_mut() {
            match thread.visit_if_runnable(&self.program.process, id, visit) {
                Ok(true) => thread.active_until = self.tick + ACTIVE_TICKS,
                Ok(false) => {}
                Err(error) if is_gone(&error) => ended.push(id),
                Err(error) => return Err(error),
            }
        }
        ended.iter().for_each(|id| drop(threads.remove(id)));
        Ok(!ended.is_empty())
    }

    /// Whether threads that are not active have run since `scan`.
    fn have_others_run(&self, scan: &mut Scan) -> bool {
        // The clock is read last, so time that an active thread gains meanwhile can only count for
        // the others. A second attempt seldom meets that again.
        let mut others_time = || {
            let of_active = self.sum_run_times(&mut scan.active)?;
            Some(self.clock?.nanoseconds()? - of_active - scan.time_of_others?)
        };
        !(0..2).any(|_| others_time().is_some_and(|time| time <= TOLERANCE))
    }

    /// Sorts the threads anew, by whether their run times have grown.
    fn finish_scan(&self, mut last: Scan) -> Scan {
        let mut threads = last.sleeping;
        threads.append(&mut last.active);
        for (&id, thread) in threads.iter_mut().filter(|_| self.clock.is_some()) {
            let run_time = thread.read_run_time(&self.program.process, id);
            if thread.run_time.is_some() && thread.run_time != run_time {
                thread.active_until = self.tick + ACTIVE_TICKS;
            }
            thread.run_time = run_time;
        }
        let has_run_times = threads.values().any(|it| it.run_time > Some(0));
        let threads = threads.into_iter();
        let (mut active, sleeping) = threads.partition(|(_, it)| it.active_until > self.tick);
        // The clock is read first, so that this errs towards another scan.
        let total = self
            .clock
            .filter(|_| has_run_times)
            .and_then(CpuClock::nanoseconds);
        Scan {
            tick: self.tick,
            time_of_others: total.and_then(|it| Some(it - self.sum_run_times(&mut active)?)),
            active,
            sleeping,
        }
    }

    fn sum_run_times(&self, threads: &mut BTreeMap<u32, Thread>) -> Option<i64> {
        let process = &self.program.process;
        let threads = threads.iter_mut();
        threads.map(|(&id, it)| it.read_run_time(process, id)).sum()
    }
}

impl Thread {
    /// Returns whether it is runnable.
    fn visit_if_runnable(
        &mut self,
        process: &Process,
        id: u32,
        visit: &mut impl FnMut(&[u8]),
    ) -> io::Result<bool> {
        // The line has the thread's id, its name of up to 15 bytes, its state, and then only numbers.
        let mut buffer = [0; 48];
        let line = process.read_of_thread(id, "stat", &mut self.stat, &mut buffer)?;
        Ok(name_if_runnable(line).map(visit).is_some())
    }

    /// Returns `None` if the thread has ended, or the kernel was built without the file.
    fn read_run_time(&mut self, process: &Process, id: u32) -> Option<i64> {
        let mut buffer = [0; 24];
        let line = process.read_of_thread(id, "schedstat", &mut self.schedstat, &mut buffer);
        let (run_time, _) = str::from_utf8(line.ok()?).ok()?.split_once(' ')?;
        run_time.parse().ok()
    }
}

impl Process {
    /// The names of the oldest threads. Any user may read them.
    pub fn first_thread_names(&self) -> Vec<String> {
        // A runtime may start a garbage collector's thread for each core before its own threads.
        const ENOUGH: usize = 256;
        let ids = self.thread_ids(ENOUGH).into_iter().flatten();
        let names = ids.filter_map(|id| self.read_text(&format!("task/{id}/comm")).ok());
        names.map(|name| name.trim_end().into()).collect()
    }

    /// Reads the start of a thread's file, which it opens unless `cached` holds it.
    fn read_of_thread<'a>(
        &self,
        id: u32,
        name: &str,
        cached: &mut Option<CachedFd<File>>,
        buffer: &'a mut [u8],
    ) -> io::Result<&'a [u8]> {
        let open = || {
            self.open_file(&format!("task/{id}/{name}"))
                .map(CachedFd::new)
        };
        let file = cached.take().map_or_else(open, Ok)?;
        let length = file.read_at(buffer, 0)?;
        *cached = file.within_budget();
        Ok(&buffer[..length])
    }
}

pub(super) fn name_if_runnable(line: &[u8]) -> Option<&[u8]> {
    let open = line.iter().position(|&byte| byte == b'(')?;
    let close = line.iter().rposition(|&byte| byte == b')')?;
    line.get(open + 1..close)
        .filter(|_| line.get(close + 2) == Some(&b'R'))
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_sleeping_thread_is_found_at_the_first_tick_after_it_has_run() {
        let mut shell = Command::new("sh")
            .args(["-c", "echo; read -r line && while :; do :; done"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        shell.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let directory = format!("/proc/{}", shell.id());
        let await_stat = |is_wanted: fn(&[&str]) -> bool| {
            let read = || std::fs::read_to_string(format!("{directory}/stat")).unwrap();
            while !is_wanted(&Vec::from_iter(read().split(' '))) {
                std::thread::yield_now();
            }
        };
        await_stat(|fields| fields[2] == "S");
        let process = Process::open(shell.id(), directory.as_ref()).unwrap();
        let stat = process.stat().unwrap();
        let mut threads = Threads::new(Arc::new(Program::new(process, stat)));
        let mut tick = || {
            let mut runnable = 0;
            threads
                .each_runnable(9, |_| runnable += 1)
                .unwrap()
                .unwrap();
            runnable
        };
        let asleep = [tick(), tick()];
        shell.stdin.take().unwrap().write_all(b"\n").unwrap();
        await_stat(|fields| fields[13].parse::<u32>().unwrap() >= 3);
        let awake = [tick(), tick()];
        shell.kill().unwrap();
        shell.wait().unwrap();
        assert_eq!([asleep, awake], [[0, 0], [1, 1]]);
    }

    #[test]
    fn a_name_may_look_like_a_state() {
        assert_eq!(name_if_runnable(b"12 (a) R (b) S 7 12"), None);
        assert_eq!(
            name_if_runnable(b"12 (a) S (b) R 7 12").unwrap(),
            b"a) S (b"
        );
    }
}
