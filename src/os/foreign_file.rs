//! Opens and copies a file that another program owns, and may change or replace at any time.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{FileType, Mode, OFlags};

use super::thread_pool::{self, Queue};
use crate::model::{Problem, Reason};

pub(super) const READ_FLAGS: OFlags = OFlags::RDONLY
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY)
    .union(OFlags::CLOEXEC);

/// How long a call on a network or FUSE file system may take before it counts as stuck.
pub const REMOTE_TIMEOUT: Duration = Duration::from_millis(500);

const TMPFS_MAGIC: u32 = 0x0102_1994;
/// FUSE (and virtiofs), NFS, SMB, CIFS, SMB2, 9P, Ceph, AFS, Coda, GFS2, OCFS2 and Lustre.
const REMOTE_MAGICS: [u32; 12] = [
    0x6573_5546,
    0x0000_6969,
    0x0000_517b,
    0xff53_4d42,
    0xfe53_4d42,
    0x0102_1997,
    0x00c3_6400,
    0x6b41_4653,
    0x7375_7245,
    0x0116_1970,
    0x7461_636f,
    0x0bd0_0bd0,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

impl From<&Metadata> for FileId {
    fn from(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("it is {0}, not a regular file")]
    NotRegular(&'static str),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<rustix::io::Errno> for OpenError {
    fn from(errno: rustix::io::Errno) -> Self {
        match errno {
            rustix::io::Errno::LOOP => Self::SYMLINK,
            errno => Self::Io(errno.into()),
        }
    }
}

impl OpenError {
    pub const SYMLINK: Self = Self::NotRegular("a symbolic link");

    pub fn is(&self, kind: io::ErrorKind) -> bool {
        matches!(self, Self::Io(error) if error.kind() == kind)
    }

    pub fn timed_out() -> Self {
        Self::Io(io::ErrorKind::TimedOut.into())
    }

    /// `what` names the file in the message.
    pub fn into_problem(self, what: impl std::fmt::Display) -> Problem {
        let (reason, remedy) = match &self {
            Self::NotRegular(_) => (
                Reason::NotRegularFile,
                "counters are in a plain file that their runtime made; find out what made this one, and move it away only if nothing needs it",
            ),
            Self::Io(error) => match error.kind() {
                io::ErrorKind::PermissionDenied => (
                    Reason::PermissionDenied,
                    "run as the file's owner, or with CAP_DAC_READ_SEARCH",
                ),
                io::ErrorKind::TimedOut => (Reason::Timeout, "check the file system that it is on"),
                io::ErrorKind::NotFound => (Reason::ReadFailed, "check the path"),
                _ => (
                    Reason::ReadFailed,
                    "check the file system and the exporter's limits",
                ),
            },
        };
        Problem::new(reason, format!("cannot read {what}: {self}"), remedy)
    }
}

/// A regular file of someone else's, open for reading.
#[derive(Debug)]
pub struct ForeignFile {
    /// `None` only while the file is being dropped.
    file: Option<File>,
    /// The metadata at the time of opening.
    metadata: Metadata,
    file_system: u32,
}

impl ForeignFile {
    /// Opens a path that the operator named, following links.
    pub fn open_named(path: &Path) -> Result<Self, OpenError> {
        // Checked first as well, because merely opening a device can have effects.
        require_regular(rustix::fs::stat(path)?.st_mode)?;
        Self::adopt(rustix::fs::open(path, READ_FLAGS, Mode::empty())?)
    }

    /// Opens the very inode that an `O_PATH` descriptor refers to, if it is a regular file.
    pub fn reopen(handle: &OwnedFd) -> Result<Self, OpenError> {
        require_regular(rustix::fs::fstat(handle)?.st_mode)?;
        let path = format!("/proc/self/fd/{}", handle.as_raw_fd());
        Self::adopt(rustix::fs::open(path, READ_FLAGS, Mode::empty())?)
    }

    pub(super) fn adopt(descriptor: OwnedFd) -> Result<Self, OpenError> {
        let file = File::from(descriptor);
        let metadata = file.metadata()?;
        require_regular(metadata.mode())?;
        let file_system = rustix::fs::fstatfs(&file)?.f_type as u32;
        Ok(Self {
            file_system,
            file: Some(file),
            metadata,
        })
    }

    pub fn id(&self) -> FileId {
        FileId::from(&self.metadata)
    }

    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Whether the file is on a tmpfs, and so cannot be from before the last boot.
    pub fn is_in_memory(&self) -> bool {
        self.file_system == TMPFS_MAGIC
    }

    /// Refuses a hard link, which could make us read a file for someone who may not read it.
    pub fn require_single_link(self) -> Result<Self, OpenError> {
        match self.metadata.nlink() {
            ..=1 => Ok(self),
            _ => Err(OpenError::NotRegular("a hard link")),
        }
    }

    /// Copies up to `limit` bytes from the start. It blocks for as long as the file system does.
    pub fn copy(&self, limit: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; limit];
        let mut filled = 0;
        while filled < limit {
            match self.read_at(&mut bytes[filled..], filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        bytes.truncate(filled);
        Ok(bytes)
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.as_file().read_at(buffer, offset)
    }

    /// A fault on a remote page can block for good, and one on a hole fills the owner's tmpfs.
    pub fn is_safe_to_map(&self) -> bool {
        let is_dense = |now: Metadata| now.blocks().saturating_mul(512) >= now.len();
        self.remote_queue().is_none() && self.as_file().metadata().is_ok_and(is_dense)
    }

    pub fn as_file(&self) -> &File {
        self.file.as_ref().expect("it is there until the drop")
    }

    /// If the file is on a network or FUSE file system, the queue for calls on it.
    pub fn remote_queue(&self) -> Option<Queue> {
        let (device, uid) = (self.metadata.dev(), self.metadata.uid());
        let is_remote = REMOTE_MAGICS.contains(&self.file_system);
        is_remote.then_some(Queue::FileSystem { device, uid })
    }
}

impl Drop for ForeignFile {
    /// Closing a remote file can hang too, so the thread pool does it.
    fn drop(&mut self) {
        if let Some(queue) = self.remote_queue().filter(|_| !thread_pool::is_in_job()) {
            let file = self.file.take();
            thread_pool::submit(queue, move || drop(file));
        }
    }
}

fn require_regular(mode: u32) -> Result<(), OpenError> {
    Err(match FileType::from_raw_mode(mode) {
        FileType::RegularFile => return Ok(()),
        FileType::Symlink => OpenError::SYMLINK,
        FileType::Directory => OpenError::NotRegular("a directory"),
        FileType::Fifo => OpenError::NotRegular("a FIFO"),
        FileType::Socket => OpenError::NotRegular("a socket"),
        _ => OpenError::NotRegular("a device"),
    })
}
