//! Finds out who a process is, and opens the files that it has mapped.

use std::io;
use std::sync::Arc;

use super::DiscoveredTarget;
use super::pool_directory::PoolDirectory;
use crate::model::{Lookup, Problem, Reason, TargetInfo, names};
use crate::os::thread_pool::{self, Permit, Queue};
use crate::os::{ForeignFile, OpenError, REMOTE_TIMEOUT};
use crate::process_memory::ProcessMemory;
use crate::procfs::{
    CommandLine, Credentials, MappedFile, Maps, Process, Procfs, Program, Root, Stat,
};
use crate::source::{Input, Region, Runtime, RuntimeProcess, Source, Writer};

/// A process that is known to be a target, or a pool's worker.
pub struct ProcessDetails<'a> {
    program: &'a Arc<Program>,
    process: &'a Process,
    stat: &'a Stat,
    pub credentials: Credentials,
    pub command_line: CommandLine,
    root: io::Result<Root>,
}

impl<'a> ProcessDetails<'a> {
    pub fn new(program: &'a Arc<Program>, stat: &'a Stat) -> io::Result<Self> {
        let process = &program.process;
        let credentials = process.credentials()?;
        Ok(Self {
            command_line: process.command_line(&stat.command),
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
        let root = self.root()?;
        let path = root.inner_path(mapped.path.parent().unwrap_or(&mapped.path));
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

    /// Returns the worker's parent, if that is the same program and so will replace the worker.
    pub fn master(&self, source: &Source, procfs: &Procfs) -> Option<(u32, Stat)> {
        let parent = procfs.open(self.stat.parent).ok()?;
        let stat = parent.stat().ok()?;
        // A master that stays root hides its path from us. An orphan's parent is some other program.
        let is_same = match parent.command_line(&stat.command).path {
            None => stat.command == self.stat.command,
            path => path == self.command_line.path,
        };
        let is_spawned = source
            .directory
            .as_ref()?
            .is_spawned_by_master(&self.command_line);
        (is_same && (self.stat.is_fork() || is_spawned)).then_some((parent.pid(), stat))
    }

    pub fn diagnose(&self, runtime: &dyn Runtime, maps: &Maps) -> Problem {
        self.runtime_process(maps)
            .map_or_else(|problem| problem, |it| runtime.diagnose(&it))
    }

    fn look_up(
        &self,
        lookups: &[Lookup],
        sources: &[Arc<Source>],
        maps: &Maps,
    ) -> Vec<(Lookup, String)> {
        let value = |lookup: &Lookup| match lookup {
            Lookup::Variable(name) => self.process.environment_variable(name),
            Lookup::Property(name) => {
                let runtime_process = self.runtime_process(maps).ok()?;
                let mut runtimes = sources.iter().filter_map(|source| source.runtime);
                runtimes.find_map(|runtime| {
                    // A launcher's options are all known, so what they lack is empty, and is not
                    // looked for in the region.
                    let is_launcher = runtime
                        .launchers()
                        .contains(&&*self.command_line.executable);
                    runtime
                        .property(&runtime_process, name)
                        .or(is_launcher.then(String::new))
                })
            }
        };
        let entry =
            |lookup: &Lookup| Some((lookup.clone(), names::shorten(&value(lookup)?).into()));
        lookups.iter().filter_map(entry).collect()
    }

    fn runtime_process<'b>(&'b self, maps: &'b Maps) -> Result<RuntimeProcess<'b>, Problem> {
        Ok(RuntimeProcess {
            process: self.process,
            credentials: self.credentials,
            command_line: &self.command_line,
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
        lookups: &[Lookup],
        maps: &Maps,
    ) -> DiscoveredTarget {
        let command_line = &self.command_line;
        let executable = command_line.executable.as_str();
        // The arguments of a program that merely embeds a runtime mean nothing to us.
        let runtimes = sources.iter().filter_map(|source| source.runtime);
        let mut launched = runtimes.filter(|it| it.launchers().contains(&executable));
        let mut pools = sources
            .iter()
            .filter_map(|source| source.directory.as_ref());
        let name = (launched.find_map(|it| it.program(command_line)))
            .or_else(|| pools.find_map(|it| it.program(command_line)));
        let mut target = bare_target(self.program, name.as_deref().unwrap_or(executable), sources);

        let (info, root) = (&mut target.info, self.root.as_ref().ok());
        let uid = self.process.inner_uid(self.credentials.uid);
        let user = root.and_then(|root| root.user_name(uid));
        let path = root.zip(command_line.path.as_ref());
        let path = path.map(|(root, path)| root.inner_path(path).to_string_lossy().into());
        info.executable = Some(path.unwrap_or_else(|| executable.into()));
        info.uid = Some(self.credentials.uid);
        info.user = Some(user.unwrap_or_else(|| uid.to_string()));
        info.looked_up = self.look_up(lookups, sources, maps);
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
