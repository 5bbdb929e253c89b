//! What procfs tells about a process. Nothing here knows a runtime or a format.

mod cgroup;
mod command_line;
mod credentials;
mod exits;
pub mod families;
mod kubelet;
mod maps;
mod root;
mod stat;
#[cfg(test)]
pub mod testing;
mod threads;
mod time_namespace;
mod usage;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};

pub use command_line::CommandLine;
pub use credentials::Credentials;
pub use exits::{ExitWatch, ExitWatcher, Waker};
pub use kubelet::KubeletLogs;
pub use maps::{Maps, SharedFile};
pub use root::Root;
pub use stat::Stat;
pub use threads::{Threads, TooManyThreads};
pub use usage::{Usage, UsageMeter};

/// Where procfs is mounted. Tests give a directory of their own.
#[derive(Clone, Debug)]
pub struct Procfs(Arc<Path>);

impl Default for Procfs {
    fn default() -> Self {
        Self(Path::new("/proc").into())
    }
}

impl Procfs {
    /// Every pid, with the inode of its directory. A reused pid gets a new inode.
    pub fn list(&self) -> io::Result<Vec<(u32, u64)>> {
        let mut processes = Vec::new();
        for entry in self.0.read_dir()? {
            let entry = entry?;
            if let Some(pid) = entry.file_name().to_str().and_then(|it| it.parse().ok()) {
                processes.push((pid, entry.ino()));
            }
        }
        Ok(processes)
    }

    pub fn open(&self, pid: u32) -> io::Result<Process> {
        Process::open_entry(pid, &self.0.join(pid.to_string()))
    }

    pub fn stat(&self, pid: u32) -> io::Result<Stat> {
        Stat::read(&File::open(self.0.join(format!("{pid}/stat")))?)
    }
}

/// A process in `/proc`. It keeps meaning that process, even when its pid is reused.
#[derive(Debug)]
pub struct Process {
    pid: u32,
    directory: OwnedFd,
}

impl Process {
    pub fn myself() -> io::Result<Self> {
        Self::open_entry(std::process::id(), Path::new("/proc/self"))
    }

    fn open_entry(pid: u32, path: &Path) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let directory = rustix::fs::open(path, flags, Mode::empty())?;
        Ok(Self { pid, directory })
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    fn open_file(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.directory, name, flags, Mode::empty())?.into())
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        // Above what the kernel allows for arguments and environment together.
        const LIMIT: u64 = 8 << 20;
        let mut bytes = Vec::with_capacity(4096);
        self.open_file(name)?.take(LIMIT).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn read_text(&self, name: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.read(name)?).into_owned())
    }

    fn read_link(&self, name: &str) -> io::Result<PathBuf> {
        let target = rustix::fs::readlinkat(&self.directory, name, Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }
}

/// Whether we are in the host's pid namespace, from which no process is hidden.
pub fn sees_whole_host() -> bool {
    const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;
    // Under `hidepid`, other users' processes are missing, and pid 1 with them.
    rustix::fs::stat("/proc/self/ns/pid").is_ok_and(|ns| ns.st_ino == INITIAL_PID_NAMESPACE)
        && rustix::fs::stat("/proc/1/stat").is_ok()
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Differs between any two hosts, and with each boot.
pub fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| host_name())
}

/// With `boot_id`, it tells the process from any other, whichever daemon in its pid namespace asks.
pub fn fingerprint(pid: u32, stat: &Stat) -> String {
    let namespace = rustix::fs::stat("/proc/self/ns/pid").map_or(0, |it| it.st_ino);
    format!("{namespace}/{pid}/{}", stat.started().as_millis())
}

/// Whether an error only means that the process has ended.
pub fn is_gone(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound || error.raw_os_error() == Some(libc::ESRCH)
}

#[cfg(any(test, fuzzing))]
pub fn parse_as_every_file(bytes: &[u8]) -> CommandLine {
    let text = String::from_utf8_lossy(bytes);
    Stat::parse(bytes).map(|stat| stat.started());
    Credentials::parse(&text, 1);
    credentials::translate(&text, 1000);
    cgroup::parse(&text);
    time_namespace::parse_monotonic_offset(&text);
    maps::Line::parse(bytes);
    threads::name_if_runnable(bytes);
    usage::parse_max_descriptors(bytes);
    CommandLine::parse(&text, String::new(), None)
}

fn malformed(file: &str) -> io::Error {
    let message = format!("the process's {file} file has an unknown form");
    io::Error::new(io::ErrorKind::InvalidData, message)
}
