//! Sources that read a pool: a directory in which each worker of one application writes files.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::{Reader, ReaderOptions};
use crate::os::Directory;
use crate::os::thread_pool::Queue;
use crate::procfs::{CommandLine, Credentials};

pub trait DirectorySource: Send + Sync {
    fn is_worker_file(&self, name: &OsStr) -> bool;

    /// Names the application that a worker belongs to. In doubt it returns `None`, since an
    /// argument must never become a name.
    fn program(&self, command_line: &CommandLine) -> Option<String>;

    /// Names the application that a server was told to run. `directory` is the working directory.
    fn application(&self, command_line: &CommandLine, directory: &Path) -> Option<String>;

    /// Whether a master has started this process with `exec`, as a worker or to make workers.
    fn is_spawned_by_master(&self, command_line: &CommandLine) -> bool;

    fn open(&self, directory: &Arc<WorkerDirectory>, options: &ReaderOptions) -> Box<dyn Reader>;
}

pub struct WorkerDirectory {
    pub directory: Arc<Directory>,
    pub queue: Queue,
    /// If set, only files that this user could read are read.
    pub on_behalf_of: Option<Credentials>,
    /// If set, only the file of this name is read.
    pub only: Option<OsString>,
    /// Discovery sets this with each pass. It is `None` while no worker or master is visible.
    pub mapped_files: Mutex<Option<Arc<MappedFiles>>>,
}

pub struct MappedFiles {
    /// The files that the visible workers map.
    pub mapped: HashSet<OsString>,
    /// Discovery may not yet have seen a mapping that was made after this time.
    pub horizon: SystemTime,
}
