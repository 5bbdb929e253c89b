//! Lists the processes in procfs, and finds one by its pid.

use std::fs::File;
use std::io;
use std::os::unix::fs::DirEntryExt;
use std::path::Path;
use std::sync::Arc;

use super::{Process, Stat};

/// Where procfs is mounted. Tests give a directory of their own.
#[derive(Clone, Debug)]
pub struct Procfs(pub(super) Arc<Path>);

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
        Process::open(pid, &self.0.join(pid.to_string()))
    }

    pub fn stat(&self, pid: u32) -> io::Result<Stat> {
        let stat = Stat::read(&File::open(self.0.join(format!("{pid}/stat")))?)?;
        match stat.may_outlive_main_thread() {
            true => self.open(pid)?.stat(),
            false => Ok(stat),
        }
    }
}
