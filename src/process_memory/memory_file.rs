//! `/proc/<pid>/mem`.
//!
//! The descriptor is tied to the address space that it was opened on. After an exit or an `exec` it gives
//! end-of-file, and never the bytes of another program.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{Address, AddressSpace, Fault, private_symbols};
use crate::model::{Problem, Reason};
use crate::os::thread_pool::{self, Queue};
use crate::os::{CachedFd, FdBudget, ForeignFile, OpenError, REMOTE_TIMEOUT};
use crate::procfs::{Credentials, MappedFile, Program};

static OPEN: AtomicUsize = AtomicUsize::new(0);

pub struct ProcessMemory {
    pub program: Arc<Program>,
    /// Where on the thread pool its reads must run.
    pub queue: Queue,
    credentials: Credentials,
    /// It counts among the cached files, so that the others are closed first when descriptors are short.
    file: CachedFd<File>,
}

impl ProcessMemory {
    /// This can block, as a read can.
    pub fn open(program: &Arc<Program>, credentials: Credentials) -> Result<Self, Problem> {
        if OPEN.load(Relaxed) >= FdBudget::now().cached_files() {
            return Err(Problem::new(
                Reason::TooLarge,
                "the exporter has no descriptor to spare for the process's memory",
                "raise its hard limit on open files",
            ));
        }
        let file = program
            .process
            .open_memory()
            .map_err(|error| match error.kind() {
                io::ErrorKind::PermissionDenied => credentials.memory_denial(),
                _ => OpenError::Io(error).into_problem("the process's memory"),
            })?;
        OPEN.fetch_add(1, Relaxed);
        Ok(Self {
            program: Arc::clone(program),
            queue: program.process.queue(),
            credentials,
            file: CachedFd::new(file),
        })
    }

    /// The mappings are read after the memory was opened, so they are not those of an earlier program.
    fn library(&self, file_name: &str) -> Result<MappedFile, Fault> {
        match self.program.process.library(file_name) {
            Ok(Some(library)) => Ok(library),
            Ok(None) => Err(Fault::Invalid("the runtime's library")),
            Err(_) => Err(Fault::Unreadable),
        }
    }

    /// After an upgrade the library's path leads to another file, which is not taken.
    fn open_file(&self, library: &MappedFile) -> Option<ForeignFile> {
        let process = &self.program.process;
        let by_name = || {
            let root = process.root(self.credentials).ok()?;
            root.directory
                .open_file(&root.inner_path(&library.path))
                .ok()
        };
        let is_mapped = |file: &ForeignFile| library.is(file);
        by_name()
            .filter(is_mapped)
            .or_else(|| process.open_mapped(library).ok().filter(is_mapped))
    }
}

impl AddressSpace for ProcessMemory {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        match self.file.read_at(buffer, address.0) {
            Ok(length) if length == buffer.len() => Ok(()),
            Ok(0) => Err(Fault::Ended),
            _ => Err(Fault::Unreadable),
        }
    }

    fn library_base(&self, file_name: &str) -> Result<Address, Fault> {
        Ok(Address(self.library(file_name)?.start))
    }

    fn private_symbols(&self, file_name: &str, names: &[&str]) -> Vec<Option<u64>> {
        let find = || {
            let library = self.library(file_name).ok()?;
            let (device, uid) = (library.id.device, self.credentials.uid);
            let _permit = thread_pool::enter(Queue::FileSystem { device, uid }, REMOTE_TIMEOUT)?;
            let file = self.open_file(&library)?;
            private_symbols::find(
                &|buffer, at| file.as_file().read_exact_at(buffer, at).ok(),
                names,
            )
        };
        find().unwrap_or_else(|| vec![None; names.len()])
    }
}

impl Drop for ProcessMemory {
    fn drop(&mut self) {
        OPEN.fetch_sub(1, Relaxed);
    }
}
