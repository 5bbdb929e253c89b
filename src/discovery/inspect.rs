//! Inspects one process: finds the inputs among its mappings, or the reason why it has none.
//!
//! This runs on the thread pool, since it may block for as long as the process's file systems do.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::DiscoveredTarget;
use super::pool_directory::{DeletedFiles, Worker, WorkerProcess};
use super::process_details::{ProcessDetails, bare_target};
use super::servers::{self, Role};
use crate::model::{Problem, Reason};
use crate::os::clock;
use crate::procfs::{Credentials, KubeletLogs, Maps, Procfs, Program, Stat};
use crate::source::{Input, MemoryPart, Origin, ReaderOptions, Source, Sources};

/// A process can work for several applications, but not for any number.
const MAX_POOLS: usize = 4;

pub struct Inspector {
    pub procfs: Procfs,
    pub sources: Sources,
    pub kubelet: KubeletLogs,
}

/// The process to inspect. Discovery's thread and the inspection's share it.
pub struct Candidate {
    pub inspector: Arc<Inspector>,
    /// If set, the process is inspected only if it has unmapped one of its known regions.
    pub only_if_unmapped: bool,
    pub program: Arc<Program>,
    pub stat: Stat,
    /// The inputs that it is known to have. Their files are not opened again, since they may have
    /// been deleted meanwhile.
    pub known: Vec<Input>,
    /// The inspection sets this as soon as it knows the process to be a target, in case it then hangs.
    pub sources: OnceLock<Vec<Arc<Source>>>,
}

pub struct Inspection {
    pub access: Access,
    pub target: Option<DiscoveredTarget>,
    /// Its part in each pool that it writes to.
    pub workers: Vec<Worker>,
    pub deleted_files: Vec<DeletedFiles>,
    pub duration: Duration,
    pub cpu_time: Duration,
}

#[derive(Clone, Copy)]
pub enum Access {
    Open,
    /// It only maps the region of the process that it was forked from.
    ForkedChild,
    /// It shares the counters of a server's master.
    ServerWorker,
    /// It may be about to serve, which no page fault need show.
    StartingServer,
    /// We may not read its mappings. It is a target if its name or threads are those of a runtime.
    Denied(Credentials),
}

impl Inspector {
    /// Returns `None` if the inspection turns out not to be needed.
    pub fn inspect(&self, candidate: &Candidate) -> io::Result<Option<Inspection>> {
        let (process, started) = (&candidate.program.process, Instant::now());
        let cpu_at_start = clock::thread_cpu_time();
        let regions = candidate.known.iter().filter_map(Input::region);
        let mut mappings = regions.flat_map(|it| &it.mapped);
        if candidate.only_if_unmapped && mappings.all(|it| process.still_maps(it)) {
            return Ok(None);
        }
        let mut inspection = Inspection {
            access: Access::Open,
            target: None,
            workers: Vec::new(),
            deleted_files: Vec::new(),
            duration: Duration::ZERO,
            cpu_time: Duration::ZERO,
        };
        if candidate.stat.has_lost_main_thread() {
            // This finds a thread whose directory still shows the process's mappings.
            process.stat()?;
        }
        let is_wanted = |path: &Path| {
            let name = path.file_name().unwrap_or_default();
            self.sources.claim(path).is_some()
                || self.sources.source_of_worker_file(name).is_some()
                || self
                    .sources
                    .servers()
                    .any(|(_, it)| it.is_counter_file(path))
        };
        match process.maps(is_wanted) {
            Ok(maps) => {
                self.find_inputs(candidate, &maps, &mut inspection)?;
                self.find_pools(candidate, &maps, &mut inspection)?;
                self.find_server(candidate, &maps, &mut inspection)?;
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                let credentials = process.credentials()?;
                inspection.access = Access::Denied(credentials);
                let master = || {
                    servers::denied_master(
                        &self.sources,
                        &candidate.program,
                        &candidate.stat,
                        credentials,
                    )
                };
                inspection.target = self.denied_target(candidate)?.or_else(master);
            }
            Err(error) => return Err(error),
        }
        let of_workers = inspection.workers.iter_mut().map(|it| &mut it.process);
        let of_workers = of_workers.chain(
            inspection
                .deleted_files
                .iter_mut()
                .map(|it| &mut it.process),
        );
        for info in of_workers
            .map(|it| &mut it.info)
            .chain(inspection.target.as_mut().map(|it| &mut it.info))
        {
            self.kubelet.name(&mut info.placement);
        }
        inspection.duration = started.elapsed();
        inspection.cpu_time = clock::thread_cpu_time().saturating_sub(cpu_at_start);
        Ok(Some(inspection))
    }

    fn find_inputs(
        &self,
        candidate: &Candidate,
        maps: &Maps,
        inspection: &mut Inspection,
    ) -> io::Result<()> {
        let files = maps.shared.iter();
        let mut claims =
            Vec::from_iter(files.filter_map(|it| Some((it, self.sources.claim(&it.path)?))));
        let reads_memory = !self.sources.options.no_memory_access;
        let process = &candidate.program.process;
        let holds_counters =
            |source: &&Arc<Source>| source.memory.iter().any(|it| it.is_in(maps, process));
        let in_memory = Vec::from_iter(self.sources.iter().filter(holds_counters).cloned());
        let has_memory = |source: &Source| in_memory.iter().any(|it| it.name == source.name);
        let is_in_memory = |source: &Source| reads_memory && has_memory(source);
        let mut runtimes = self.sources.runtimes();
        let runtime = runtimes.find(|(source, it)| source.file.is_some() && it.runs_in(&maps.code));
        if !claims.is_empty() {
            let inner_pid = candidate.program.process.credentials()?.inner_pid;
            claims.retain(|(_, (_, pid))| *pid == inner_pid);
            if claims.is_empty() {
                inspection.access = Access::ForkedChild;
                return Ok(());
            }
        }
        // If there are more regions than a format can have, those that still have their names win.
        claims.sort_by_key(|(file, _)| (file.deleted, file.id));
        claims.dedup_by_key(|(file, _)| file.id);
        let regions_of = |source: &Source| {
            let its_claims = claims.iter().filter(|(_, (it, _))| it.name == source.name);
            let limit = source
                .file
                .as_ref()
                .map_or(0, |it| it.regions_per_process());
            Vec::from_iter(its_claims.map(|(file, _)| *file).take(limit))
        };
        let has_inputs =
            |source: &&Arc<Source>| !regions_of(source).is_empty() || is_in_memory(source);
        let mut found = Vec::from_iter(self.sources.iter().filter(has_inputs).cloned());
        let has_region =
            |source: &Arc<Source>| source.runtime.is_some() && !regions_of(source).is_empty();
        let silent_runtime = runtime.filter(|_| !found.iter().any(has_region));
        if let Some((source, _)) = silent_runtime.filter(|(source, _)| !is_in_memory(source)) {
            found.insert(0, Arc::clone(source));
        }
        if found.is_empty() {
            found.clone_from(&in_memory);
        }
        if found.is_empty() {
            return Ok(());
        }
        let found = candidate.sources.get_or_init(|| found);

        let details = ProcessDetails::new(&candidate.program, &candidate.stat)?;
        let mut target = details.describe(found, &self.sources.options, maps);
        for source in found {
            let (inputs_before, mut problems) = (target.inputs.len(), Vec::new());
            for mapped in regions_of(source) {
                match details.open_region(mapped, &candidate.known) {
                    Ok(region) => target.inputs.push(Input::new(source, Origin::File(region))),
                    Err(problem) => problems.push(problem),
                }
            }
            if let Some((_, runtime)) = silent_runtime.filter(|(it, _)| it.name == source.name) {
                problems.push(details.diagnose(runtime, maps));
            }
            let lacks_region = source.file.is_some() && target.inputs.len() == inputs_before;
            match is_in_memory(source).then(|| details.open_memory(source, &candidate.known)) {
                Some(Ok(memory)) => {
                    let parts = lacks_region.then_some(MemoryPart::Region).into_iter();
                    for part in parts.chain([MemoryPart::Runtime]) {
                        target.inputs.push(Input::new(
                            source,
                            Origin::Memory(Arc::clone(&memory), part),
                        ));
                    }
                    target.problems_without_memory.append(&mut problems);
                }
                // The same permission is lacking for its region, which the problem says already.
                Some(Err(hint)) if problems.iter().any(|it| it.reason == hint.reason) => {}
                Some(Err(hint)) => target.info.hint = Some(Box::new(hint)),
                None if (!problems.is_empty() || source.file.is_none()) && has_memory(source) => {
                    target.info.hint = Some(Box::new(Problem::new(
                        Reason::Disabled,
                        "its counters could be read from its memory, but discovery.read_memory is false",
                        "set that to true, if the exporter may read processes' memory, which holds their secrets too",
                    )));
                }
                None => {}
            }
            target.problems.append(&mut problems);
        }
        let has_only_memory = target.inputs.is_empty() && found.iter().all(|it| it.file.is_none());
        if let Some(hint) = target.info.hint.take_if(|_| has_only_memory) {
            target.leave_out(*hint);
        }
        inspection.target = Some(target);
        Ok(())
    }

    /// A master that also publishes counters of its own is one target with both.
    fn find_server(
        &self,
        candidate: &Candidate,
        maps: &Maps,
        inspection: &mut Inspection,
    ) -> io::Result<()> {
        let role = servers::find_role(&self.sources, &candidate.program, &candidate.stat, maps)?;
        match (role, &mut inspection.target) {
            (Role::Master(master), None) => inspection.target = Some(*master),
            (Role::Master(master), Some(target)) if !master.inputs.is_empty() => {
                target.info.source += &format!(",{}", master.info.source);
                target.inputs.extend(master.inputs);
            }
            (Role::Worker, None) if inspection.workers.is_empty() => {
                inspection.access = Access::ServerWorker
            }
            (Role::Starting, None) => inspection.access = Access::StartingServer,
            _ => {}
        }
        Ok(())
    }

    /// Lists the pools that the process writes to. If one cannot be opened, the process becomes a
    /// target with that problem.
    fn find_pools(
        &self,
        candidate: &Candidate,
        maps: &Maps,
        inspection: &mut Inspection,
    ) -> io::Result<()> {
        let mut by_directory = BTreeMap::new();
        for file in &maps.shared {
            let name = file.path.file_name().unwrap_or_default();
            if let Some(source) = self.sources.source_of_worker_file(name) {
                let entry = by_directory.entry(file.path.parent());
                entry.or_insert((source, Vec::new())).1.push(file);
            }
        }
        for (source, files) in by_directory.into_values().take(MAX_POOLS) {
            let mut details = ProcessDetails::new(&candidate.program, &candidate.stat)?;
            let master = details.find_master(source, &self.procfs);
            let mut target =
                details.describe(std::slice::from_ref(source), &self.sources.options, maps);
            let process = || WorkerProcess {
                pid: candidate.program.process.pid(),
                stat: candidate.stat.clone(),
                info: target.info.clone(),
                credentials: details.credentials,
                cgroup: candidate.program.cgroup.lock().clone(),
                master: master.clone(),
            };
            let (deleted, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|it| it.deleted);
            if let Some(path) = deleted.first().and_then(|it| details.directory_of(it).ok()) {
                let master = master.as_ref().and_then(|it| self.procfs.open(it.0).ok());
                let are_inherited =
                    master.is_some_and(|master| deleted.iter().all(|it| master.still_maps(it)));
                let process = process();
                inspection.deleted_files.push(DeletedFiles {
                    path,
                    process,
                    are_inherited,
                });
            }
            let Some(first) = files.first() else { continue };
            let names = files.iter().filter_map(|it| it.path.file_name());
            match details.open_pool(source, first) {
                Ok(None) => {}
                Ok(Some(pool_directory)) => inspection.workers.push(Worker {
                    pool_directory,
                    mapped: names.map(Into::into).collect(),
                    process: process(),
                }),
                Err(problem) if matches!(inspection.access, Access::Open) => {
                    target.problems.push(problem);
                    inspection.target.get_or_insert(target);
                }
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn denied_target(&self, candidate: &Candidate) -> io::Result<Option<DiscoveredTarget>> {
        let process = &candidate.program.process;
        // A runtime may rename the process after its main thread, so `argv[0]` is tried as well.
        let names = [Some(candidate.stat.command.clone()), process.called()];
        let threads = process.first_thread_names();
        for (source, runtime) in self.sources.runtimes() {
            let is_launcher = |name: &&String| runtime.launchers().contains(&name.as_str());
            let launcher = names.iter().flatten().find(is_launcher);
            if launcher.is_none() && threads.iter().all(|it| it != runtime.own_thread()) {
                continue;
            }
            let mut details = ProcessDetails::new(&candidate.program, &candidate.stat)?;
            if let Some(launcher) = launcher {
                details.command_line.executable.clone_from(launcher);
            }
            let mut target = details.describe(
                std::slice::from_ref(source),
                &ReaderOptions::default(),
                &Maps::default(),
            );
            let denial = details.credentials.denial("the process's mappings");
            match source.file {
                Some(_) => target.problems.push(denial),
                None => target.leave_out(denial),
            }
            return Ok(Some(target));
        }
        Ok(None)
    }

    /// Describes a process whose inspection has not finished, if it is known to be a target. This
    /// reads only files that cannot block.
    pub fn unfinished_target(&self, candidate: &Candidate) -> Option<DiscoveredTarget> {
        let command = candidate.stat.command.as_str();
        let mut runtimes = self.sources.runtimes();
        let by_name = runtimes.find(|(_, it)| it.launchers().contains(&command));
        let by_name = by_name.map(|(source, _)| std::slice::from_ref(source));
        let sources = candidate.sources.get().map(Vec::as_slice).or(by_name)?;
        let mut target = bare_target(&candidate.program, command, sources);
        target.info.uid = candidate
            .program
            .process
            .credentials()
            .ok()
            .map(|it| it.uid);
        target.problems.push(unfinished_inspection());
        Some(target)
    }
}

pub fn unfinished_inspection() -> Problem {
    Problem::new(
        Reason::Timeout,
        "the exporter is still reading the process's mappings and opening its files",
        "if this lasts, check the file systems that the process uses",
    )
}
