//! What discovery needs to know about a server, and what it finds out about its master.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::process_memory::TextPattern;
use crate::procfs::{CommandLine, Credentials, MappedFile, Program, is_anonymous};
use crate::source::{Reader, ReaderOptions};

pub trait ServerSource: Send + Sync {
    /// Whether an executable with this file name may be the server.
    fn is_executable(&self, name: &str) -> bool;

    /// Where its executable has its version. One that has none is another program with a similar name.
    fn version_pattern(&self) -> TextPattern;

    /// Whether a shared mapping with this path may hold its counters.
    fn is_counter_file(&self, path: &Path) -> bool {
        is_anonymous(path)
    }

    /// The same executable also checks a configuration, sends a signal, or only starts the master.
    fn is_serving(&self, process: &ServerProcess<'_>) -> bool;

    /// Whether its counters are in no file, so that they take the permission to read the master's memory.
    fn needs_memory(&self) -> bool {
        true
    }

    fn open(&self, master: &Arc<Master>, options: &ReaderOptions) -> Box<dyn Reader>;
}

/// A process that runs a server's executable, and is no worker.
pub struct ServerProcess<'a> {
    pub command_line: &'a CommandLine,
    /// Its mappings that may hold counters.
    pub mappings: &'a [MappedFile],
    pub age: Duration,
}

pub struct Master {
    pub program: Arc<Program>,
    pub credentials: Credentials,
    pub version: String,
    /// The file names of its executable and its libraries.
    pub code: BTreeSet<String>,
    /// Its mappings that may hold counters, when it was found.
    pub mappings: Vec<MappedFile>,
}
