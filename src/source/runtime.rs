//! What discovery needs to know about a runtime that publishes counters unasked.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::time::Duration;

use rustix::fs::StatVfsMountFlags;

use crate::model::{Problem, Reason};
use crate::procfs::{CommandLine, Credentials, Environment, Process, Root};

/// The variable by which operators name a service for OpenTelemetry.
pub const SERVICE_VARIABLE: &str = "OTEL_SERVICE_NAME";

/// Knows the processes that ought to have a region, and why one has none.
pub trait Runtime: Sync {
    /// What to call it in a sentence.
    fn name(&self) -> &'static str;

    /// Whether an operator who writes `word` means it.
    fn is_called(&self, word: &str) -> bool {
        let mut words = self
            .name()
            .split(' ')
            .chain(self.launchers().iter().copied());
        words.any(|it| it.eq_ignore_ascii_case(word))
    }

    /// The executables that start it. The first names a program that nothing else names.
    fn launchers(&self) -> &'static [&'static str];

    /// The name of one of its first threads, which shows it in a process that is closed to us.
    fn own_thread(&self) -> &'static str;

    /// Where it makes its regions, as it sees the file system, if it makes any.
    fn home(&self) -> Option<&'static Path> {
        None
    }

    /// Whether a process holds this runtime. `code` has the file names of a process's executable and libraries.
    fn runs_in(&self, code: &BTreeSet<String>) -> bool;

    /// Names the program that a launcher was told to run. In doubt it returns `None`, since an
    /// argument must never become a name.
    fn program(&self, command_line: &CommandLine) -> Option<String>;

    /// Names the program by the files that the command line refers to, where `program` could not.
    fn program_by_files(&self, _process: &RuntimeProcess<'_>) -> Option<String> {
        None
    }

    /// The name that an operator would say, if the runtime has ways of its own to give one or launchers
    /// that hide it.
    fn service(&self, _process: &RuntimeProcess<'_>) -> Option<String> {
        None
    }

    /// The executables of the runtime's own tools, which run on it too.
    fn tools(&self) -> &'static [&'static str] {
        &[]
    }

    /// The value that a process was started with for a property, if this runtime has any. It is empty
    /// if the process certainly has none, and `None` if only its region can tell.
    fn property(&self, _process: &RuntimeProcess<'_>, _name: &str) -> Option<String> {
        None
    }

    /// Explains why the process has no region. The reason is `NoRegion` if nothing shows why.
    fn diagnose(&self, _process: &RuntimeProcess<'_>) -> Problem {
        let cause = format!(
            "{} writes no counter file, so only its memory has its counters",
            self.name()
        );
        Problem::new(
            Reason::NoRegion,
            cause,
            "let the exporter read its memory: run it with CAP_SYS_PTRACE, and leave discovery.read_memory on",
        )
    }
}

/// A process that holds a runtime.
pub struct RuntimeProcess<'a> {
    pub process: &'a Process,
    pub credentials: Credentials,
    pub command_line: &'a CommandLine,
    pub environment: &'a Environment,
    /// When it started, since boot.
    pub started: Duration,
    pub code: &'a BTreeSet<String>,
    pub root: &'a Root,
}

impl RuntimeProcess<'_> {
    /// What keeps the process from making a file in `directory`, if anything shows.
    pub(super) fn cannot_write_to(&self, directory: &Path) -> Option<Problem> {
        let shown = directory.display();
        let unusable = |fault: &str| {
            Problem::new(
                Reason::UnusableDirectory,
                format!("the process's {shown} {fault}"),
                format!("give it a {shown} that it can write to, and restart it"),
            )
        };
        let metadata = match self.root.directory.metadata(directory) {
            Ok(metadata) => metadata,
            Err(error) => {
                let missing = error.kind() == io::ErrorKind::NotFound;
                return missing.then(|| unusable("does not exist"));
            }
        };
        if metadata.is_symlink() {
            return None;
        }
        let file_system = self.root.directory.file_system(directory).ok()?;
        if file_system.f_flag.contains(StatVfsMountFlags::RDONLY) {
            Some(Problem::new(
                Reason::ReadOnlyDirectory,
                format!("the process's {shown} is read-only"),
                format!("mount a writable volume at {shown}, such as a tmpfs, and restart it"),
            ))
        } else if file_system.f_blocks > 0 && file_system.f_bavail == 0 {
            Some(unusable("is full"))
        } else if self.credentials.uid != 0 && !self.root.permits(&metadata, 0o3) {
            Some(unusable("is not writable by its uid"))
        } else {
            None
        }
    }
}
