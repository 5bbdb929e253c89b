//! A directory that looks like `/proc`, with processes that a test starts, changes and ends.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{major, minor};
use tempfile::TempDir;

use super::Procfs;
use super::cgroup_directory::CgroupDirectory;
use crate::os::clock;

/// Above the kernel's limit, so that no real process has the pid of a fake one.
const FIRST_PID: u32 = 5_000_000;

pub struct FakeHost {
    directory: TempDir,
    next_pid: u32,
}

/// A change of a field shows in procfs after [`write`](Self::write).
pub struct FakeProcess {
    pub pid: u32,
    pub command: String,
    pub uid: u32,
    pub parent: u32,
    pub flags: u32,
    pub state: char,
    wait_status: i32,
    /// Where its stack begins. The kernel shows 0 to those who may not trace it.
    pub stack: u64,
    start_ticks: u64,
    virtual_bytes: u64,
    maps: String,
    directory: PathBuf,
}

impl FakeHost {
    /// It also stops the clock of the calling thread.
    pub fn new() -> Self {
        clock::fake::advance(0.0);
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir(directory.path().join("proc")).unwrap();
        Self {
            directory,
            next_pid: FIRST_PID,
        }
    }

    pub fn procfs(&self) -> Procfs {
        Procfs(self.directory.path().join("proc").into())
    }

    /// Writes a file that processes can map, and returns its path.
    pub fn file(&self, name: &str, content: &[u8]) -> PathBuf {
        let path = self.directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn start(&mut self, command: &str) -> FakeProcess {
        self.next_pid += 1;
        let directory = self.procfs().0.join(self.next_pid.to_string());
        fs::create_dir_all(directory.join("map_files")).unwrap();
        symlink("/", directory.join("root")).unwrap();
        let process = FakeProcess {
            pid: self.next_pid,
            command: command.into(),
            uid: 0,
            parent: 1,
            flags: 0,
            state: 'S',
            wait_status: 0,
            stack: 0x7000,
            start_ticks: clock::since_boot().as_millis() as u64 / 10,
            virtual_bytes: 1 << 20,
            maps: String::new(),
            directory,
        };
        process.write();
        process
    }
}

impl FakeProcess {
    pub const EXITING: u32 = 0x4;
    pub const FORKED: u32 = 0x40;

    pub fn write(&self) {
        let Self {
            pid,
            command,
            uid,
            parent,
            flags,
            state,
            wait_status,
            stack,
            start_ticks,
            virtual_bytes,
            ..
        } = self;
        let stat = format!(
            "{pid} ({command}) {state} {parent} 0 0 0 -1 {flags} 0 0 0 0 100 50 0 0 20 0 1 0 \
             {start_ticks} {virtual_bytes} 9 0 1 1 {stack} {}{wait_status}\n",
            "0 ".repeat(23)
        );
        let status = format!("Uid:\t{uid}\t{uid}\nGid:\t0\t0\nNSpid:\t{pid}\n");
        fs::write(self.path("stat"), stat).unwrap();
        fs::write(self.path("status"), status).unwrap();
        fs::write(self.path("mem"), "").unwrap();
        // A test may have put a link or a FIFO there.
        if !self
            .path("maps")
            .symlink_metadata()
            .is_ok_and(|it| !it.is_file())
        {
            fs::write(self.path("maps"), &self.maps).unwrap();
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    /// Maps a file shared and writable.
    pub fn map(&mut self, path: &Path) {
        let metadata = path.metadata().unwrap();
        let (device, inode) = (metadata.dev(), metadata.ino());
        let file = format!("{:x}:{:x} {inode}", major(device), minor(device));
        self.add_mapping("rw-s", &file, path);
    }

    pub fn load_library(&mut self, name: &str) {
        self.add_mapping("r-xp", "00:01 1", &Path::new("/lib").join(name));
    }

    fn add_mapping(&mut self, permissions: &str, file: &str, path: &Path) {
        let start = self.virtual_bytes;
        self.virtual_bytes += 0x1000;
        let range = format!("{start:x}-{:x}", self.virtual_bytes);
        self.maps += &format!("{range} {permissions} 0 {file} {}\n", path.display());
        symlink(path, self.path("map_files").join(range)).unwrap();
        self.write();
    }

    pub fn unmap_all(&mut self) {
        fs::remove_dir_all(self.path("map_files")).unwrap();
        (self.maps, self.virtual_bytes) = (String::new(), 1 << 20);
        self.write();
    }

    /// Makes its mappings unreadable, or readable again.
    pub fn deny_access(&mut self, is_denied: bool) {
        fs::remove_file(self.path("maps")).unwrap();
        if is_denied {
            // Not even root may read this file.
            symlink("/proc/sys/vm/drop_caches", self.path("maps")).unwrap();
        }
        self.write();
    }

    pub fn exec(&mut self, command: &str) {
        (self.command, self.maps) = (command.into(), String::new());
        self.stack += 0x1000;
        self.virtual_bytes += 1 << 20;
        self.write();
    }

    /// Makes it a zombie, whose parent's `wait` will get this status.
    pub fn end_with(&mut self, wait_status: i32) {
        (self.state, self.wait_status) = ('Z', wait_status);
        self.flags |= Self::EXITING;
        self.write();
    }

    pub fn exit(mut self) {
        // A stat file that is held open outlives the directory.
        self.flags |= Self::EXITING;
        self.write();
        fs::remove_dir_all(&self.directory).unwrap();
    }
}

/// A directory that looks like a cgroup's.
pub struct FakeCgroup(TempDir);

impl FakeCgroup {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let cgroup = Self(tempfile::tempdir().unwrap());
        files
            .iter()
            .for_each(|(name, text)| cgroup.write(name, text));
        cgroup
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    pub fn open(&self) -> Arc<CgroupDirectory> {
        let open = |name: &str| fs::File::open(self.0.path().join(name)).ok();
        Arc::new(CgroupDirectory::open(open).unwrap())
    }
}
