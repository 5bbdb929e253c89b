//! A process's CPU time, memory and descriptors.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rlimit::Resource;
use rustix::fs::{AtFlags, Dir, OFlags};

use super::{Process, Program, Stat, is_gone};
use crate::os::CachedFd;

#[derive(Clone, Debug)]
pub struct Usage {
    pub stat: Stat,
    pub cpu_seconds: f64,
    pub resident_bytes: u64,
    pub virtual_bytes: u64,
    pub open_descriptors: Option<u64>,
    pub max_descriptors: Option<u64>,
    /// In Unix time.
    pub start_seconds: Option<f64>,
}

#[derive(Debug)]
pub struct UsageMeter {
    pub program: Arc<Program>,
    stat: Option<CachedFd<File>>,
    /// The process's `fd` directory, which is kept open to save looking it up.
    descriptors: Option<CachedFd<OwnedFd>>,
    /// Whether to ask the kernel for the limits directly. One refusal ends that, since security
    /// modules log each.
    may_ask: bool,
    /// If false, `measure` leaves out the descriptors and their limit.
    pub counts_descriptors: bool,
}

impl UsageMeter {
    pub fn new(program: Arc<Program>) -> Self {
        Self {
            program,
            stat: None,
            descriptors: None,
            may_ask: true,
            counts_descriptors: true,
        }
    }

    /// Also tells the program what it finds. Returns `None` once that has ended.
    pub fn measure(&mut self) -> io::Result<Option<Usage>> {
        // This goes by the pid, so it must come before the proof that the pid is still the program's.
        let is_counting = self.counts_descriptors;
        let max_descriptors = is_counting.then(|| self.max_descriptors()).flatten();
        let stat = match self.read_stat() {
            Err(error) if is_gone(&error) => None,
            outcome => Some(outcome?),
        };
        let is_running = self.program.observe(stat.as_ref());
        Ok(stat.filter(|_| is_running).map(|stat| Usage {
            cpu_seconds: stat.cpu_millis() as f64 / 1000.0,
            resident_bytes: stat.resident_bytes(),
            virtual_bytes: stat.virtual_bytes,
            open_descriptors: is_counting.then(|| self.open_descriptors(&stat)).flatten(),
            max_descriptors,
            start_seconds: self.program.start_time(),
            stat,
        }))
    }

    fn read_stat(&mut self) -> io::Result<Stat> {
        let process = &self.program.process;
        let open = || process.open_file("stat").map(CachedFd::new);
        let file = self.stat.take().map_or_else(open, Ok)?;
        let stat = process.stat_from(&file);
        self.stat = file.within_budget();
        stat
    }

    fn open_descriptors(&mut self, stat: &Stat) -> Option<u64> {
        let (process, known) = (&self.program.process, self.descriptors.take());
        // Once the main thread has ended, another thread's directory is read. That thread may end too, so it is not kept.
        if !stat.has_lost_main_thread() {
            let open = || process.open_with("fd", OFlags::PATH).ok();
            self.descriptors = CachedFd::while_plentiful(known, open);
        }
        let directory = match &self.descriptors {
            Some(directory) => rustix::fs::fstat(&**directory),
            None => rustix::fs::statat(
                &process.directory,
                &*process.path_of("fd"),
                AtFlags::empty(),
            ),
        };
        let directory = directory.ok()?;
        // From Linux 6.2 the directory's size is the count.
        if directory.st_size > 0 {
            return u64::try_from(directory.st_size).ok();
        }
        let listing = Dir::new(process.open_file("fd").ok()?).ok()?;
        let with_dots = listing
            .map(|entry| entry.ok().map(|_| 1))
            .sum::<Option<u64>>()?;
        with_dots.checked_sub(2)
    }

    fn max_descriptors(&mut self) -> Option<u64> {
        let process = &self.program.process;
        if self.may_ask
            && let Some(limit) = ask_max_descriptors(process.pid())
        {
            return Some(limit);
        }
        self.may_ask = false;
        let mut buffer = [0; 2048];
        let length = process.open_file("limits").ok()?.read_at(&mut buffer, 0);
        parse_max_descriptors(&buffer[..length.ok()?])
    }
}

impl Process {
    pub fn swapped_bytes(&self) -> Option<u64> {
        let status = self.read_text("status").ok()?;
        let line = status.lines().find_map(|it| it.strip_prefix("VmSwap:"))?;
        let kibibytes: u64 = line.split_whitespace().next()?.parse().ok()?;
        kibibytes.checked_mul(1024)
    }

    /// How many processors the scheduler may run it on.
    pub fn allowed_processors(&self) -> Option<u32> {
        let pid = rustix::process::Pid::from_raw(self.pid().try_into().ok()?)?;
        Some(rustix::thread::sched_getaffinity(Some(pid)).ok()?.count())
    }
}

/// This is far cheaper than reading `limits`, but needs the same user or CAP_SYS_RESOURCE.
fn ask_max_descriptors(pid: u32) -> Option<u64> {
    let (mut soft, mut hard) = (0, 0);
    rlimit::prlimit(
        pid.try_into().ok()?,
        Resource::NOFILE,
        None,
        Some((&mut soft, &mut hard)),
    )
    .ok()?;
    Some(soft)
}

pub(super) fn parse_max_descriptors(limits: &[u8]) -> Option<u64> {
    let (_, soft_and_hard) = str::from_utf8(limits).ok()?.split_once("Max open files")?;
    soft_and_hard.split_ascii_whitespace().next()?.parse().ok()
}
