//! One process's directory in procfs, and how its files are opened.
//!
//! The other files of this folder each add the methods for one file of that directory.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{Dir, Mode, OFlags};

use crate::os::thread_pool::Queue;

/// A process in `/proc`. It keeps meaning that process, even when its pid is reused.
#[derive(Debug)]
pub struct Process {
    pid: u32,
    pub(super) directory: OwnedFd,
    /// A thread that is known to run. It equals `pid` unless the main thread has ended.
    pub(super) live_thread: AtomicU32,
}

impl Process {
    pub fn myself() -> io::Result<Self> {
        Self::open(std::process::id(), Path::new("/proc/self"))
    }

    pub(super) fn open(pid: u32, path: &Path) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self {
            pid,
            directory: rustix::fs::open(path, flags, Mode::empty())?,
            live_thread: pid.into(),
        })
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// The queue for calls that need the lock on its memory, which it can hold for any time.
    pub fn queue(&self) -> Queue {
        let uid = rustix::fs::fstat(&self.directory).map_or(0, |it| it.st_uid);
        Queue::Processes { uid }
    }

    /// Where the entry `name` is. Once the main thread has ended, the kernel shows the memory,
    /// files and namespaces of the process only in the directories of its other threads.
    pub(super) fn path_of<'a>(&self, name: &'a str) -> Cow<'a, str> {
        let thread = self.live_thread.load(Relaxed);
        if thread == self.pid {
            return name.into();
        }
        match name.split('/').next() {
            Some("stat" | "status" | "task") => name.into(),
            // The kernel leaves these out of `task`, but has them in the unlisted `/proc/<tid>`.
            Some("map_files" | "timens_offsets") => format!("../{thread}/{name}").into(),
            _ => format!("task/{thread}/{name}").into(),
        }
    }

    pub(super) fn open_with(&self, name: &str, flags: OFlags) -> io::Result<OwnedFd> {
        let (path, flags) = (self.path_of(name), flags | OFlags::CLOEXEC);
        Ok(rustix::fs::openat(
            &self.directory,
            &*path,
            flags,
            Mode::empty(),
        )?)
    }

    pub(super) fn open_file(&self, name: &str) -> io::Result<File> {
        Ok(self.open_with(name, OFlags::RDONLY)?.into())
    }

    pub fn open_memory(&self) -> io::Result<File> {
        self.open_file("mem")
    }

    pub(super) fn read_text(&self, name: &str) -> io::Result<String> {
        // This is what the kernel allows by default for arguments and environment together.
        const LIMIT: u64 = 2 << 20;
        let mut bytes = Vec::with_capacity(4096);
        self.open_file(name)?.take(LIMIT).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(super) fn read_link(&self, name: &str) -> io::Result<PathBuf> {
        let target = rustix::fs::readlinkat(&self.directory, &*self.path_of(name), Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }

    /// The path of a link such as `exe` or `cwd`, also if the file has been deleted.
    pub(super) fn path_in_link(&self, name: &str) -> io::Result<PathBuf> {
        Ok(self
            .read_link(name)?
            .to_string_lossy()
            .trim_end_matches(" (deleted)")
            .into())
    }

    /// The ids of the oldest `limit` threads.
    pub(super) fn thread_ids(&self, limit: usize) -> io::Result<Vec<u32>> {
        let mut ids = Vec::new();
        for entry in Dir::new(self.open_file("task")?)? {
            if ids.len() == limit {
                break;
            }
            ids.extend(entry?.file_name().to_string_lossy().parse::<u32>());
        }
        Ok(ids)
    }
}

/// Whether an error only means that the process has ended.
pub fn is_gone(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound || error.raw_os_error() == Some(libc::ESRCH)
}

pub(super) fn malformed(file: &str) -> io::Error {
    let message = format!("the process's {file} file has an unknown form");
    io::Error::new(io::ErrorKind::InvalidData, message)
}
