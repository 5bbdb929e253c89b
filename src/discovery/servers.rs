//! Tells a server's master from its workers, and makes it a target.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::DiscoveredTarget;
use super::process_details::{ProcessDetails, bare_target};
use crate::model::{Problem, Reason};
use crate::os::clock;
use crate::process_memory::{ProcessMemory, find_in_executable};
use crate::procfs::{Credentials, Maps, Program, Stat};
use crate::source::{Input, Master, Origin, ServerProcess, Sources};

/// A process that does not serve by this age is inspected only as often as any other.
const LONGEST_START: Duration = Duration::from_secs(20);

pub enum Role {
    Master(Box<DiscoveredTarget>),
    Worker,
    /// It runs a server's executable, and may be about to serve.
    Starting,
    Other,
}

/// A master is either started by `exec`, or forks into the background and begins a session there. A worker does
/// neither, so the workers of a master that was killed do not become targets.
fn is_worker(program: &Program, stat: &Stat) -> bool {
    stat.is_fork() && stat.session != program.process.pid()
}

pub fn find_role(
    sources: &Sources,
    program: &Arc<Program>,
    stat: &Stat,
    maps: &Maps,
) -> io::Result<Role> {
    let mut servers = sources.servers();
    let Some((source, server)) =
        servers.find(|(_, it)| maps.code.iter().any(|name| it.is_executable(name)))
    else {
        return Ok(Role::Other);
    };
    let command_line = program.process.command_line(&stat.command);
    if !server.is_executable(&command_line.executable) {
        return Ok(Role::Other);
    }
    let Some(version) = find_in_executable(&program.process, server.version_pattern()) else {
        return Ok(Role::Other);
    };
    if is_worker(program, stat) {
        return Ok(Role::Worker);
    }
    let mappings = Vec::from_iter(
        maps.shared
            .iter()
            .filter(|it| server.is_counter_file(&it.path))
            .cloned(),
    );
    let age = clock::since_boot().saturating_sub(program.started);
    if !server.is_serving(&ServerProcess {
        command_line: &command_line,
        mappings: &mappings,
        age,
    }) {
        return Ok(if age < LONGEST_START {
            Role::Starting
        } else {
            Role::Other
        });
    }

    let details = ProcessDetails::new(program, stat)?;
    let credentials = details.credentials;
    let mut target = details.describe(std::slice::from_ref(source), &sources.options, maps);
    target.info.name = without_ending(&command_line.executable).into();
    let refusal = match (server.needs_memory(), sources.options.no_memory_access) {
        (false, _) => None,
        (true, true) => Some(Problem::new(
            Reason::Disabled,
            "its counters are in its memory, and discovery.read_memory is false",
            "set that to true, if the exporter may read processes' memory, which holds their secrets too",
        )),
        (true, false) => ProcessMemory::open(program, credentials).err(),
    };
    match refusal {
        Some(problem) => target.leave_out(problem),
        None => {
            let master = Master {
                program: Arc::clone(program),
                credentials,
                version,
                code: maps.code.clone(),
                mappings,
            };
            target
                .inputs
                .push(Input::new(source, Origin::Server(Arc::new(master))));
        }
    }
    Ok(Role::Master(target.into()))
}

/// Describes a process whose mappings we may not read, if it has the name of a server and is no worker.
pub fn denied_master(
    sources: &Sources,
    program: &Arc<Program>,
    stat: &Stat,
    credentials: Credentials,
) -> Option<DiscoveredTarget> {
    let (source, _) = sources
        .servers()
        .find(|(_, it)| it.is_executable(&stat.command) && !is_worker(program, stat))?;
    let mut target = bare_target(program, &stat.command, std::slice::from_ref(source));
    target.info.uid = Some(credentials.uid);
    target.leave_out(credentials.denial("the process's mappings"));
    Some(target)
}

/// An upgrade renames a running executable to `name.old` or `name.dpkg-tmp`. A version, as in `name8.2`, stays.
fn without_ending(name: &str) -> &str {
    let mut dots = name.match_indices('.').map(|it| it.0);
    &name[..dots
        .find(|&dot| name[dot + 1..].starts_with(char::is_alphabetic))
        .unwrap_or(name.len())]
}
