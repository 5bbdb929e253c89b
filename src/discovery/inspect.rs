//! One hard look at one process: its regions, or why it has none.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::pools::Worker;
use super::process_details::ProcessDetails;
use super::{DiscoveredTarget, Region};
use crate::model::TargetInfo;
use crate::procfs::{Credentials, Maps, Process, Procfs, Stat};
use crate::source::Sources;

pub enum Inspection {
    Unrelated,
    /// It maps the region of the process that it was forked from.
    ForkedChild,
    /// Its mappings are closed to us. It is a target if its name or threads are those of a runtime.
    Denied(Credentials, Option<Box<DiscoveredTarget>>),
    Target(Box<DiscoveredTarget>),
}

/// A process can work for several applications, but not for any number.
const MAX_POOLS: usize = 4;

/// May block for as long as the process's file systems do. `known` regions are not reopened,
/// since their files may have been deleted meanwhile.
pub fn inspect(
    procfs: &Procfs,
    process: Arc<Process>,
    stat: Stat,
    sources: &Sources,
    known: &[Region],
) -> io::Result<(Inspection, Vec<Worker>)> {
    let maps = match process.maps() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            return Ok((denied(process, stat, sources)?, Vec::new()));
        }
        outcome => outcome?,
    };
    let (workers, problem) = workers(procfs, &process, &stat, sources, &maps)?;
    let inspection = match (
        inspect_regions(process, stat, sources, known, &maps)?,
        problem,
    ) {
        (Inspection::Unrelated, Some(discovered)) => Inspection::Target(discovered),
        (inspection, _) => inspection,
    };
    Ok((inspection, workers))
}

/// Its part in each directory whose files it maps. If one is closed to us, it is a target that
/// says so.
fn workers(
    procfs: &Procfs,
    process: &Arc<Process>,
    stat: &Stat,
    sources: &Sources,
    maps: &Maps,
) -> io::Result<(Vec<Worker>, Option<Box<DiscoveredTarget>>)> {
    let mut by_directory: BTreeMap<_, (_, Vec<_>)> = BTreeMap::new();
    for file in maps.shared.iter().filter(|it| !it.deleted) {
        if let Some(source) = file
            .path
            .file_name()
            .and_then(|it| sources.source_of_worker_file(it))
        {
            by_directory
                .entry(file.path.parent())
                .or_insert((source, Vec::new()))
                .1
                .push(file);
        }
    }
    let (mut workers, mut closed) = (Vec::new(), None);
    for (source, files) in by_directory.into_values().take(MAX_POOLS) {
        let details =
            ProcessDetails::new(Arc::clone(process), stat.clone(), process.credentials()?);
        let (credentials, master) = (details.credentials, details.master(procfs));
        let looked_up = details.look_up(&sources.options.lookups, &[source], maps);
        match details.enter(source, &files) {
            Ok(None) => {}
            Ok(Some(pool_directory)) => workers.push(Worker {
                info: TargetInfo {
                    looked_up,
                    ..details
                        .into_discovered(&[source], Vec::new(), Vec::new())
                        .info
                },
                mapped: files
                    .iter()
                    .filter_map(|it| Some(it.path.file_name()?.into()))
                    .collect(),
                started: stat.started(),
                pool_directory,
                credentials,
                master,
            }),
            Err(problem) => {
                closed = Some(details.into_discovered(&[source], Vec::new(), vec![problem]))
            }
        }
    }
    Ok((workers, closed))
}

fn inspect_regions(
    process: Arc<Process>,
    stat: Stat,
    sources: &Sources,
    known: &[Region],
    maps: &Maps,
) -> io::Result<Inspection> {
    let claims = (maps.shared.iter()).filter_map(|file| Some((file, sources.claim(&file.path)?)));
    let mut claims: Vec<_> = claims.collect();
    let runtime = sources
        .runtimes()
        .find(|(_, runtime)| runtime.runs_in(&maps.code));
    if claims.is_empty() && runtime.is_none() {
        return Ok(Inspection::Unrelated);
    }

    let credentials = process.credentials()?;
    let maps_a_region = !claims.is_empty();
    claims.retain(|(_, (_, pid))| *pid == credentials.inner_pid);
    if maps_a_region && claims.is_empty() {
        return Ok(Inspection::ForkedChild);
    }
    // Of more regions than a format can have, take those that still have their names.
    claims.sort_by_key(|(file, (source, _))| (source.name(), file.deleted, file.id));
    claims.dedup_by_key(|(file, _)| file.id);
    let by_source = claims.chunk_by(|(_, (a, _)), (_, (b, _))| a.name() == b.name());
    let claims: Vec<_> = by_source
        .flat_map(|it| it.iter().take(it[0].1.0.regions_per_process()).copied())
        .collect();

    let details = ProcessDetails::new(process, stat, credentials);
    let mut found: Vec<_> = claims.iter().map(|(_, (source, _))| *source).collect();
    found.dedup_by_key(|source| source.name());
    let (mut regions, mut problems) = (Vec::new(), Vec::new());
    for (mapped, (source, _)) in claims {
        match details.attach(source, mapped, known) {
            Ok(region) => regions.push(region),
            Err(problem) => problems.push(problem),
        }
    }
    if let Some((source, runtime)) =
        runtime.filter(|_| found.iter().all(|it| it.runtime().is_none()))
    {
        found.insert(0, source);
        problems.push(details.diagnose(runtime, maps));
    }
    let looked_up = details.look_up(&sources.options.lookups, &found, maps);
    let mut discovered = details.into_discovered(&found, regions, problems);
    discovered.info.looked_up = looked_up;
    Ok(Inspection::Target(discovered))
}

fn denied(process: Arc<Process>, stat: Stat, sources: &Sources) -> io::Result<Inspection> {
    let credentials = process.credentials()?;
    // Mono gives the process the name of its main thread.
    let names = [Some(stat.command.clone()), process.called()];
    let threads = process.first_thread_names();
    let runtime = sources.runtimes().find_map(|(source, runtime)| {
        let is_launcher = |name: &&String| runtime.launchers().contains(&name.as_str());
        let launcher = names.iter().flatten().find(is_launcher);
        let is_embedded = threads.iter().any(|name| name == runtime.own_thread());
        (launcher.is_some() || is_embedded).then_some((source, launcher))
    });
    let discovered = runtime.map(|(source, launcher)| {
        let problem = credentials.denial("the process's mappings");
        let mut details = ProcessDetails::new(process, stat, credentials);
        if let Some(launcher) = launcher {
            details.command_line.executable.clone_from(launcher);
        }
        details.into_discovered(&[source], Vec::new(), vec![problem])
    });
    Ok(Inspection::Denied(credentials, discovered))
}
