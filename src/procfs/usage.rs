//! A process's CPU time, memory and descriptors.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rlimit::Resource;
use rustix::fs::{AtFlags, Dir};

use super::stat::ticks_to_duration;
use super::{Process, Stat, is_gone};
use crate::os::CachedFd;
use crate::os::clock::{since_boot, unix_seconds};

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub cpu_seconds: f64,
    pub resident_bytes: u64,
    pub virtual_bytes: u64,
    pub open_descriptors: Option<u64>,
    pub max_descriptors: Option<u64>,
    /// Unix time.
    pub start_seconds: f64,
}

/// Measures one run of one program.
#[derive(Debug)]
pub struct UsageMeter {
    process: Arc<Process>,
    stat: Option<CachedFd<File>>,
    /// Whether the kernel tells us the process's limits directly. Security modules log each refusal.
    may_ask: bool,
    first: Stat,
    /// Computed once, so that it does not jitter or follow a step of the clock.
    start_seconds: f64,
}

impl UsageMeter {
    /// `first` tells which program is meant.
    pub fn new(process: Arc<Process>, first: Stat) -> io::Result<Self> {
        let age = since_boot().saturating_sub(first.started());
        Ok(Self {
            stat: CachedFd::new(process.open_file("stat")?).within_budget(),
            may_ask: ask_max_descriptors(process.pid).is_some(),
            start_seconds: ((unix_seconds() - age.as_secs_f64()) * 100.0).round() / 100.0,
            first,
            process,
        })
    }

    /// `None` once the program has ended, by exit or by `exec`.
    pub fn measure(&self) -> io::Result<Option<Usage>> {
        // First, since it goes by a pid that the rest shows to be still this process's.
        let max_descriptors = self.max_descriptors();
        let stat = match self
            .stat
            .as_ref()
            .map_or_else(|| self.process.stat(), |file| Stat::read(file))
        {
            Err(error) if is_gone(&error) => return Ok(None),
            outcome => outcome?,
        };
        if stat.is_dying() || !stat.runs_same_program(&self.first) {
            return Ok(None);
        }
        let page_size = rustix::param::page_size() as u64;
        Ok(Some(Usage {
            cpu_seconds: ticks_to_duration(stat.cpu_ticks).as_millis() as f64 / 1000.0,
            resident_bytes: stat.resident_pages.saturating_mul(page_size),
            virtual_bytes: stat.virtual_bytes,
            open_descriptors: self.open_descriptors(),
            max_descriptors,
            start_seconds: self.start_seconds,
        }))
    }

    fn open_descriptors(&self) -> Option<u64> {
        // From Linux 6.2 the directory's size is the count.
        let directory = rustix::fs::statat(&self.process.directory, "fd", AtFlags::empty()).ok()?;
        if directory.st_size > 0 {
            return u64::try_from(directory.st_size).ok();
        }
        let listing = Dir::new(self.process.open_file("fd").ok()?).ok()?;
        let with_dots = listing
            .map(|entry| entry.ok().map(|_| 1))
            .sum::<Option<u64>>()?;
        with_dots.checked_sub(2)
    }

    fn max_descriptors(&self) -> Option<u64> {
        let asked = self
            .may_ask
            .then(|| ask_max_descriptors(self.process.pid))
            .flatten();
        asked.or_else(|| {
            let mut buffer = [0; 2048];
            let length = self
                .process
                .open_file("limits")
                .ok()?
                .read_at(&mut buffer, 0)
                .ok()?;
            parse_max_descriptors(&buffer[..length])
        })
    }
}

/// Far cheaper than the file, for the same user or with CAP_SYS_RESOURCE.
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
