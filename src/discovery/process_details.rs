//! Opens what a process has mapped, and finds out who it is.

use std::io;
use std::sync::Arc;

use super::pool_directory::PoolDirectory;
use super::{DiscoveredTarget, Region};
use crate::model::{Lookup, Problem, Reason, TargetInfo, names};
use crate::os::{ForeignFile, OpenError};
use crate::procfs::{
    self, CommandLine, Credentials, Maps, Process, Procfs, Root, SharedFile, Stat,
};
use crate::source::{Runtime, RuntimeProcess, Source, Writer};

/// A process that is known to be a target.
pub struct ProcessDetails {
    process: Arc<Process>,
    stat: Stat,
    pub credentials: Credentials,
    pub command_line: CommandLine,
    root: io::Result<Root>,
}

impl ProcessDetails {
    pub fn new(process: Arc<Process>, stat: Stat, credentials: Credentials) -> Self {
        Self {
            command_line: process.command_line(&stat.command),
            root: process.root(credentials),
            process,
            stat,
            credentials,
        }
    }

    pub fn attach(
        &self,
        source: &Arc<dyn Source>,
        mapped: &SharedFile,
        known: &[Region],
    ) -> Result<Region, Problem> {
        let is_same = |region: &&Region| region.mapped.as_ref().is_some_and(|m| m.id == mapped.id);
        let file = match known.iter().find(is_same) {
            Some(region) => Arc::clone(&region.file),
            None => Arc::new(self.open(mapped)?),
        };
        let writer = Writer::Process {
            started: self.stat.started(),
            monotonic_lead: self.process.monotonic_lead(),
        };
        Ok(Region {
            source: Arc::clone(source),
            file,
            writer,
            mapped: Some(mapped.clone()),
        })
    }

    fn open(&self, mapped: &SharedFile) -> Result<ForeignFile, Problem> {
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

    /// The directory of `files`. `None` if they have gone from it meanwhile.
    pub fn enter(
        &self,
        source: &Arc<dyn Source>,
        files: &[&SharedFile],
    ) -> Result<Option<PoolDirectory>, Problem> {
        let root = self.root()?;
        let path = root.inner_path(files[0].path.parent().unwrap_or(&files[0].path));
        let enter = || {
            let directory = root.directory.subdirectory(&path)?;
            let file =
                directory.open_file(files[0].path.file_name().unwrap_or_default().as_ref())?;
            let pool_directory = PoolDirectory::new(source, Arc::new(directory), &path)?;
            Ok::<_, OpenError>(files[0].is(&file).then_some(pool_directory))
        };
        match enter() {
            Err(error) if error.is(io::ErrorKind::NotFound) => Ok(None),
            outcome => outcome.map_err(|error| self.explain(error, &path.to_string_lossy())),
        }
    }

    /// Its parent, if that is the same program and so will replace it.
    pub fn master(&self, procfs: &Procfs) -> Option<(u32, Stat)> {
        let parent = procfs.open(self.stat.parent).ok()?;
        let stat = parent.stat().ok()?;
        let command_line = parent.command_line(&stat.command);
        // A master that stays root is closed to us. An orphan's parent is some other program.
        let is_same = command_line
            .path
            .map_or(stat.command == self.stat.command, |it| {
                Some(it) == self.command_line.path
            });
        // Python's `multiprocessing` starts its workers anew where it does not fork them.
        let is_spawned = self
            .command_line
            .arguments
            .last()
            .is_some_and(|it| it == "--multiprocessing-fork");
        (is_same && (self.stat.is_fork() || is_spawned)).then_some((parent.pid(), stat))
    }

    pub fn diagnose(&self, runtime: &dyn Runtime, maps: &Maps) -> Problem {
        self.runtime_process(maps)
            .map_or_else(|problem| problem, |it| runtime.diagnose(&it))
    }

    pub fn look_up(
        &self,
        lookups: &[Lookup],
        sources: &[&Arc<dyn Source>],
        maps: &Maps,
    ) -> Vec<(Lookup, String)> {
        let value = |lookup: &Lookup| match lookup {
            Lookup::Variable(name) => self.process.environment_variable(name),
            Lookup::Property(name) => {
                let runtime_process = self.runtime_process(maps).ok()?;
                let mut runtimes = sources.iter().filter_map(|source| source.runtime());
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

    fn runtime_process<'a>(&'a self, maps: &'a Maps) -> Result<RuntimeProcess<'a>, Problem> {
        Ok(RuntimeProcess {
            process: &self.process,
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

    pub fn into_discovered(
        self,
        sources: &[&Arc<dyn Source>],
        regions: Vec<Region>,
        problems: Vec<Problem>,
    ) -> Box<DiscoveredTarget> {
        let command_line = &self.command_line;
        // The arguments of a program that merely embeds a runtime mean nothing to us.
        let program = (sources.iter().filter_map(|source| source.runtime()))
            .filter(|runtime| {
                runtime
                    .launchers()
                    .contains(&command_line.executable.as_str())
            })
            .find_map(|runtime| runtime.program(command_line))
            .or_else(|| {
                sources
                    .iter()
                    .find_map(|source| source.pool()?.program(command_line))
            });
        let uid = self.process.inner_uid(self.credentials.uid);
        let root = self.root.ok();
        let user = root.as_ref().and_then(|root| root.user_name(uid));
        let path = root
            .zip(command_line.path.as_ref())
            .map(|(root, path)| root.inner_path(path));
        let (placement, cgroups) = self.process.placement();
        let source_names: Vec<_> = sources.iter().map(|source| source.name()).collect();
        let info = TargetInfo {
            executable: Some(path.map_or(command_line.executable.clone(), |it| {
                it.to_string_lossy().into()
            })),
            name: program.unwrap_or(self.command_line.executable),
            started: crate::os::clock::boot_time()
                .map(|boot| boot + self.stat.started().as_secs_f64()),
            fingerprint: procfs::fingerprint(self.process.pid(), &self.stat),
            uid: Some(self.credentials.uid),
            pid: Some(self.process.pid()),
            user: user.or_else(|| Some(uid.to_string())),
            placement,
            cgroups,
            source: source_names.join(","),
            ..TargetInfo::default()
        };
        Box::new(DiscoveredTarget {
            info,
            process: Some((self.process, self.stat)),
            regions,
            problems,
            ..DiscoveredTarget::default()
        })
    }
}
