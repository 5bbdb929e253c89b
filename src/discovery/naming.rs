//! Finds what a process is called, and what the configuration wants to know of how it was started.

use std::sync::Arc;

use crate::model::{LaunchDigest, Lookup, TargetInfo, names};
use crate::procfs::{CommandLine, Environment, Process};
use crate::source::{ReaderOptions, Runtime, RuntimeProcess, SERVICE_VARIABLE, Source};

const OVERWRITTEN_ENVIRONMENT: &str = "the process has overwritten its environment with a title, so none of its \
    variables can be read; if it uses setproctitle, start it with SPT_NOENV=1";

pub struct Naming<'a> {
    pub sources: &'a [Arc<Source>],
    pub process: &'a Process,
    pub command_line: &'a CommandLine,
    /// A worker that was not forked has a command line that says nothing of its application.
    pub master_command_line: Option<&'a CommandLine>,
    pub environment: &'a Environment,
    /// This is `None` if the process's root is closed to us.
    pub runtime_process: Option<RuntimeProcess<'a>>,
}

impl Naming<'_> {
    pub fn fill_in(&self, info: &mut TargetInfo, options: &ReaderOptions) {
        let executable = self.command_line.executable.as_str();
        let directory = self
            .runtime_process
            .as_ref()
            .map(|it| it.root.working_directory());
        let directory = directory.as_ref().map(|it| it.to_string_lossy());
        let directory = directory.as_deref();
        if let Some(name) = self.program() {
            info.name = name;
        }
        if options.names_services {
            info.service_name = self.service().map(|it| names::shorten(&it).into());
        }
        info.is_optional = self.runtimes().any(|it| it.tools().contains(&executable));
        // A server puts its arguments in its title.
        let line = self.master_command_line.unwrap_or(self.command_line);
        let arguments = [&line.called].into_iter().chain(&line.arguments);
        let command = Vec::from_iter(directory.into_iter().chain(arguments.map(String::as_str)));
        info.launch = LaunchDigest::new(&command, self.environment.entries());

        let ports = options.lookups.iter().filter_map(|it| match it {
            Lookup::Port(port) => Some(*port),
            _ => None,
        });
        let ports = self.process.listening_ports(&Vec::from_iter(ports));
        let result = |lookup: &Lookup| match lookup {
            Lookup::Variable(name) => self.environment.get(name).map(Into::into),
            Lookup::Property(name) => self
                .runtimes()
                .find_map(|it| it.property(self.runtime_process.as_ref()?, name)),
            Lookup::WorkingDirectory => directory.map(Into::into),
            Lookup::Port(port) => ports.contains(port).then(String::new),
        };
        let entry =
            |lookup: &Lookup| Some((lookup.clone(), names::shorten(&result(lookup)?).into()));
        info.looked_up = options.lookups.iter().filter_map(entry).collect();

        let wants_variable = options.names_services
            || options
                .lookups
                .iter()
                .any(|it| matches!(it, Lookup::Variable(_)));
        if wants_variable && self.environment.is_overwritten() {
            info.notes.push(OVERWRITTEN_ENVIRONMENT);
        }
    }

    fn runtimes(&self) -> impl Iterator<Item = &'static dyn Runtime> {
        self.sources.iter().filter_map(|source| source.runtime)
    }

    fn command_lines(&self) -> impl Iterator<Item = &CommandLine> {
        [self.command_line]
            .into_iter()
            .chain(self.master_command_line)
    }

    fn program(&self) -> Option<String> {
        // The arguments of a program that merely embeds a runtime mean nothing to us.
        let executable = self.command_line.executable.as_str();
        let mut launched = self
            .runtimes()
            .filter(|it| it.launchers().contains(&executable));
        let of_runtime = |runtime: &dyn Runtime| {
            let by_files = || runtime.program_by_files(self.runtime_process.as_ref()?);
            runtime.program(self.command_line).or_else(by_files)
        };
        let mut pools = self
            .sources
            .iter()
            .filter_map(|source| source.directory.as_ref());
        let of_pool =
            || pools.find_map(|pool| self.command_lines().find_map(|it| pool.program(it)));
        launched.find_map(of_runtime).or_else(of_pool)
    }

    fn service(&self) -> Option<String> {
        let process = self.runtime_process.as_ref()?;
        let given = || {
            self.environment
                .get(SERVICE_VARIABLE)
                .filter(|it| !it.is_empty())
                .map(Into::into)
        };
        let mut pools = self
            .sources
            .iter()
            .filter_map(|source| source.directory.as_ref());
        let directory = process.root.working_directory();
        let of_pool = || {
            pools.find_map(|pool| {
                self.command_lines()
                    .find_map(|it| pool.application(it, &directory))
            })
        };
        self.runtimes()
            .find_map(|it| it.service(process))
            .or_else(given)
            .or_else(of_pool)
    }
}

/// Keeps what an earlier inspection of the same program found. A deployment replaces the files that names come
/// from while the old process runs, and a server closes its port before it ends.
pub fn keep_earlier(
    info: &mut TargetInfo,
    earlier: &TargetInfo,
    options: &ReaderOptions,
    is_starting: bool,
) {
    let executable = info
        .executable
        .as_deref()
        .and_then(|it| it.rsplit('/').next());
    if executable == Some(&info.name) && earlier.executable == info.executable {
        info.name.clone_from(&earlier.name);
    }
    if options.names_services && earlier.service_name.is_some() {
        info.service_name.clone_from(&earlier.service_name);
    }
    // A program may still change its directory while it starts.
    let is_final = |it: &Lookup| {
        options.lookups.contains(it) && !(is_starting && *it == Lookup::WorkingDirectory)
    };
    for result in earlier.looked_up.iter().filter(|it| is_final(&it.0)) {
        info.looked_up.retain(|it| it.0 != result.0);
        info.looked_up.push(result.clone());
    }
}
