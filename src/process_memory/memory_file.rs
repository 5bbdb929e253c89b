//! `/proc/<pid>/mem`.
//!
//! The descriptor is tied to the address space that it was opened on. After an exit or an `exec` it gives
//! end-of-file, and never the bytes of another program.

use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::private_symbols::SymbolTable;
use super::{Address, AddressSpace, EXECUTABLE, Fault, private_symbols};
use crate::model::{Problem, Reason};
use crate::os::thread_pool::{self, Queue};
use crate::os::{ForeignFile, OpenError, PinnedFd, REMOTE_TIMEOUT};
use crate::procfs::{Credentials, MappedFile, Program};

pub struct ProcessMemory {
    pub program: Arc<Program>,
    /// Where on the thread pool its reads must run.
    pub queue: Queue,
    credentials: Credentials,
    file: PinnedFd,
}

impl ProcessMemory {
    /// This can block, as a read can.
    pub fn open(program: &Arc<Program>, credentials: Credentials) -> Result<Self, Problem> {
        if PinnedFd::room() == 0 {
            return Err(Problem::new(
                Reason::TooLarge,
                "the exporter has no descriptor to spare for the process's memory",
                "raise the exporter's hard limit on open files",
            ));
        }
        let file = program
            .process
            .open_memory()
            .map_err(|error| match error.kind() {
                io::ErrorKind::PermissionDenied => credentials.memory_denial(),
                _ => OpenError::Io(error).into_problem("the process's memory"),
            })?;
        Ok(Self {
            program: Arc::clone(program),
            queue: program.process.queue(),
            credentials,
            file: PinnedFd::new(file),
        })
    }

    /// The mappings are read after the memory was opened, so they are not those of an earlier program.
    fn library(&self, file_name: &str) -> Result<MappedFile, Fault> {
        let process = &self.program.process;
        let executable = (file_name == EXECUTABLE).then(|| process.command_line("").executable);
        match process.library(executable.as_deref().unwrap_or(file_name)) {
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
            let read_at = |buffer: &mut [u8], at| file.as_file().read_exact_at(buffer, at).ok();
            private_symbols::find(&read_at, SymbolTable::All, names)
        };
        find().unwrap_or_else(|| vec![None; names.len()])
    }
}
