//! Finds out who a process is, and opens the files that it has mapped.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::DiscoveredTarget;
use super::naming::Naming;
use super::pool_directory::PoolDirectory;
use crate::model::{Problem, Reason, TargetInfo};
use crate::os::thread_pool::{self, Permit, Queue};
use crate::os::{ForeignFile, OpenError, REMOTE_TIMEOUT};
use crate::process_memory::ProcessMemory;
use crate::procfs::{
    CommandLine, Credentials, Environment, MappedFile, Maps, Process, Procfs, Program, Root, Stat,
};
use crate::source::{Input, ReaderOptions, Region, Runtime, RuntimeProcess, Source, Writer};

/// A process that is known to be a target, or a pool's worker.
pub struct ProcessDetails<'a> {
    program: &'a Arc<Program>,
    process: &'a Process,
    stat: &'a Stat,
    pub credentials: Credentials,
    pub command_line: CommandLine,
    master_command_line: Option<CommandLine>,
    environment: Environment,
    root: io::Result<Root>,
}

impl<'a> ProcessDetails<'a> {
    pub fn new(program: &'a Arc<Program>, stat: &'a Stat) -> io::Result<Self> {
        let process = &program.process;
        let credentials = process.credentials()?;
        Ok(Self {
            command_line: process.command_line(&stat.command),
            master_command_line: None,
            environment: process.environment(),
            root: process.root(credentials),
            program,
            process,
            stat,
            credentials,
        })
    }

    pub fn open_region(&self, mapped: &MappedFile, known: &[Input]) -> Result<Region, Problem> {
        let is_same = |region: &&Region| region.mapped.iter().any(|it| it.id == mapped.id);
        let file = match known.iter().filter_map(Input::region).find(is_same) {
            Some(region) => Arc::clone(&region.file),
            None => Arc::new(self.open(mapped)?),
        };
        let writer = Writer::Process {
            started: self.program.started,
            monotonic_lead: self.process.monotonic_lead(),
        };
        Ok(Region {
            file,
            writer,
            mapped: Some(mapped.clone()),
        })
    }

    /// The error is a hint, which says what the memory would give.
    pub fn open_memory(
        &self,
        source: &Source,
        known: &[Input],
    ) -> Result<Arc<ProcessMemory>, Problem> {
        if let Some(memory) = known.iter().find_map(Input::memory) {
            return Ok(Arc::clone(memory));
        }
        let gain = source.memory.as_ref().map_or("", |it| it.gain());
        let explain = |problem: Problem| Problem {
            cause: format!("its memory would give {gain}, but {}", problem.cause).into(),
            ..problem
        };
        ProcessMemory::open(self.program, self.credentials)
            .map(Arc::new)
            .map_err(explain)
    }

    /// Fails at once if the file's file system is known to hang, so that it takes no further thread.
    fn enter_file_system(&self, mapped: &MappedFile) -> Result<Permit, Problem> {
        let (device, uid) = (mapped.id.device, self.credentials.uid);
        thread_pool::enter(Queue::FileSystem { device, uid }, REMOTE_TIMEOUT)
            .ok_or_else(|| OpenError::timed_out().into_problem(mapped.path.display()))
    }

    fn open(&self, mapped: &MappedFile) -> Result<ForeignFile, Problem> {
        let _permit = self.enter_file_system(mapped)?;
        let root = self.root()?;
        let path = root.inner_path(&mapped.path);
        let by_name = match root.directory.open_file(&path) {
            Ok(file) if mapped.is(&file) => return Ok(file),
            outcome => outcome,
        };
        if let Ok(file) = self.process.open_mapped(mapped)
            && mapped.is(&file)
        {
            return Ok(file);
        }
        let fate = match by_name {
            Ok(_) => "was replaced by another file".into(),
            Err(OpenError::NotRegular(what)) => format!("was replaced by {what}"),
            Err(error) if mapped.deleted || error.is(io::ErrorKind::NotFound) => {
                "was deleted".into()
            }
            Err(error) => return Err(self.explain(error, &path.to_string_lossy())),
        };
        Err(Problem::new(
            Reason::Deleted,
            format!("{} {fate} while the process ran", path.display()),
            "grant the exporter CAP_CHECKPOINT_RESTORE, which reaches such a file, or restart the \
             process; and keep tmp cleaners away from that directory",
        ))
    }

    /// Opens the directory of a worker's file. Returns `None` if the file has gone from it meanwhile.
    pub fn open_pool(
        &self,
        source: &Arc<Source>,
        mapped: &MappedFile,
    ) -> Result<Option<PoolDirectory>, Problem> {
        let _permit = self.enter_file_system(mapped)?;
        let (root, path) = (self.root()?, self.directory_of(mapped)?);
        let open = || {
            let directory = root.directory.subdirectory(&path)?;
            let file = directory.open_file(mapped.path.file_name().unwrap_or_default().as_ref())?;
            let pool_directory = PoolDirectory::new(source, Arc::new(directory), &path)?;
            Ok::<_, OpenError>(mapped.is(&file).then_some(pool_directory))
        };
        match open() {
            Err(error) if error.is(io::ErrorKind::NotFound) => Ok(None),
            outcome => outcome.map_err(|error| self.explain(error, &path.to_string_lossy())),
        }
    }

    /// The directory of a file, as the process knows it.
    pub fn directory_of(&self, mapped: &MappedFile) -> Result<PathBuf, Problem> {
        Ok(self
            .root()?
            .inner_path(mapped.path.parent().unwrap_or(&mapped.path)))
    }

    /// Finds the ancestor of a worker that runs the same program, and so will replace the worker.
    pub fn find_master(&mut self, source: &Source, procfs: &Procfs) -> Option<(u32, Stat)> {
        // A helper that the master has started, such as a fork server, may stand between the two.
        const MAX_GENERATIONS: usize = 3;
        let is_spawned = |line: &CommandLine| {
            source
                .directory
                .iter()
                .any(|it| it.is_spawned_by_master(line))
        };
        let (mut master, mut child) = (None, self.stat.clone());
        for _ in 0..MAX_GENERATIONS {
            let line = self
                .master_command_line
                .as_ref()
                .unwrap_or(&self.command_line);
            let has_master = is_spawned(line) || (master.is_none() && child.is_fork());
            let parent = procfs.open(child.parent).ok().filter(|_| has_master);
            let Some((stat, parent)) = parent.and_then(|it| Some((it.stat().ok()?, it))) else {
                break;
            };
            let parents_line = parent.command_line(&stat.command);
            // A master that stays root hides its path from us. An orphan's parent is some other program.
            let is_same = match &parents_line.path {
                None => stat.command == child.command,
                path => *path == line.path,
            };
            if !is_same {
                break;
            }
            self.master_command_line = Some(parents_line);
            (master, child) = (Some((parent.pid(), stat.clone())), stat);
        }
        master
    }

    pub fn diagnose(&self, runtime: &dyn Runtime, maps: &Maps) -> Problem {
        self.runtime_process(maps)
            .map_or_else(|problem| problem, |it| runtime.diagnose(&it))
    }

    fn runtime_process<'b>(&'b self, maps: &'b Maps) -> Result<RuntimeProcess<'b>, Problem> {
        Ok(RuntimeProcess {
            process: self.process,
            credentials: self.credentials,
            command_line: &self.command_line,
            environment: &self.environment,
            started: self.program.started,
            code: &maps.code,
            root: self.root()?,
        })
    }

    fn root(&self) -> Result<&Root, Problem> {
        let explain = |error: &io::Error| {
            self.explain(
                io::Error::from(error.kind()).into(),
                "the process's root directory",
            )
        };
        self.root.as_ref().map_err(explain)
    }

    fn explain(&self, error: OpenError, what: &str) -> Problem {
        if error.is(io::ErrorKind::PermissionDenied) {
            self.credentials.denial(what)
        } else {
            error.into_problem(what)
        }
    }

    /// Describes the process as a target that has no inputs yet.
    pub fn describe(
        &self,
        sources: &[Arc<Source>],
        options: &ReaderOptions,
        maps: &Maps,
    ) -> DiscoveredTarget {
        let command_line = &self.command_line;
        let executable = command_line.executable.as_str();
        let mut target = bare_target(self.program, executable, sources);
        self.program.locate_cgroup(self.root.as_ref().ok());

        let (info, root) = (&mut target.info, self.root.as_ref().ok());
        let uid = self.process.inner_uid(self.credentials.uid);
        let user = root.and_then(|root| root.user_name(uid));
        let path = root.zip(command_line.path.as_ref());
        let path = path.map(|(root, path)| root.inner_path(path).to_string_lossy().into());
        info.executable = Some(path.unwrap_or_else(|| executable.into()));
        info.uid = Some(self.credentials.uid);
        info.user = Some(user.unwrap_or_else(|| uid.to_string()));
        let naming = Naming {
            sources,
            process: self.process,
            command_line,
            master_command_line: self.master_command_line.as_ref(),
            environment: &self.environment,
            runtime_process: self.runtime_process(maps).ok(),
        };
        naming.fill_in(info, options);
        target
    }
}

/// Describes a process by what can be read without its memory or its file systems.
pub fn bare_target(
    program: &Arc<Program>,
    name: &str,
    sources: &[Arc<Source>],
) -> DiscoveredTarget {
    let (placement, cgroups) = program.process.placement();
    let info = TargetInfo {
        name: name.into(),
        pid: Some(program.process.pid()),
        started: program.start_time(),
        fingerprint: program.fingerprint(),
        source: Vec::from_iter(sources.iter().map(|it| it.name)).join(","),
        placement,
        cgroups,
        ..TargetInfo::default()
    };
    DiscoveredTarget {
        info,
        program: Some(Arc::clone(program)),
        ..DiscoveredTarget::default()
    }
}
