//! Keeps the services, which outlive their processes: counts their starts and exits, and forgets them in time.
//!
//! A process is *running* until its program ends. The kernel may tell how it ended only later, so it is
//! *exiting* until then.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::exit_reason::ExitReason;
use super::service::{Service, section_of};
use crate::discovery::TargetKey;
use crate::model::{Identity, Section, keyed_hash};
use crate::os::clock;
use crate::procfs::{Exit, Program};

/// How long to wait for an exit's status. A process with much memory takes long to give it back.
const MAX_EXITING_TIME: Duration = Duration::from_secs(60);
/// How long to wait for the exit of a process that is no target any more, as after it closed its region.
const MAX_LINGERING_TIME: Duration = Duration::from_secs(10);
/// Each holds two descriptors.
const MAX_EXITING: usize = 256;
const MAX_WITHDRAWN: usize = 1024;

#[derive(Default)]
pub struct ServiceRegistry {
    /// A process that began before this time since boot was not seen to start.
    daemon_started: Duration,
    keep_ended: Duration,
    max_ended: usize,
    /// They go by their rendered labels.
    services: BTreeMap<String, Service>,
    members: BTreeMap<TargetKey, Member>,
    exiting: Vec<Exiting>,
    /// The hashes of the latest processes to be withdrawn, each with its service. One that is back has not started again.
    withdrawn: VecDeque<u64>,
    /// The services' series, or `None` if one has changed since they were made.
    section: Option<Section>,
}

struct Member {
    service: Arc<Identity>,
    /// It is `None` for a target whose process cannot be seen.
    program: Option<Arc<Program>>,
    is_running: bool,
}

struct Exiting {
    service: Arc<Identity>,
    program: Arc<Program>,
    /// Whether it was ever counted as running.
    was_member: bool,
    since: Instant,
    run_time: Duration,
}

impl ServiceRegistry {
    pub fn new(daemon_started: Duration) -> Self {
        Self {
            daemon_started,
            ..Self::default()
        }
    }

    /// If two expected services have the same labels, the later one counts.
    pub fn configure<'a>(
        &mut self,
        keep_ended: Duration,
        max_ended: usize,
        expected: impl Iterator<Item = (&'a Identity, u32)>,
    ) {
        (self.keep_ended, self.max_ended, self.section) = (keep_ended, max_ended, None);
        let were_expected = self.services.values_mut().filter_map(|it| {
            it.counts.expected.take()?;
            Some(Arc::clone(&it.identity))
        });
        let were_expected = Vec::from_iter(were_expected);
        for (identity, count) in expected {
            self.service(identity).counts.expected = Some(count);
        }
        were_expected.iter().for_each(|it| self.remove_if_ended(it));
    }

    /// Says which service a target is in, and which process stands for it. Either may change.
    pub fn join(&mut self, key: &TargetKey, service: &Identity, program: Option<&Arc<Program>>) {
        let address = |it: Option<&Arc<Program>>| it.map(Arc::as_ptr);
        match self.members.get(key) {
            Some(it) if address(it.program.as_ref()) != address(program) => drop(self.end(key)),
            Some(it) if !it.is_running || it.service.rendered_labels == service.rendered_labels => {
                return;
            }
            Some(_) => self.withdraw(key),
            None => {}
        }
        // A process that becomes a target again, as after an `exec`, has neither exited nor started.
        let is_same = |it: &mut Exiting| {
            program.is_some_and(|program| it.program.shares_process_with(program))
        };
        let exits = Vec::from_iter(self.exiting.extract_if(.., is_same));
        for exit in exits.iter().filter(|it| it.was_member) {
            let service = self.services.get_mut(&exit.service.rendered_labels);
            service
                .into_iter()
                .for_each(|it| it.unreplaced = it.unreplaced.saturating_sub(1));
        }
        let is_back = !exits.is_empty()
            || program.is_some_and(|it| self.withdrawn.contains(&hash_of(it, service)));
        let is_start = !is_back && program.is_some_and(|it| it.started > self.daemon_started);
        let service = self.service(service);
        service.counts.running += 1;
        if is_start {
            service.count_start();
        }
        let member = Member {
            service: Arc::clone(&service.identity),
            program: program.cloned(),
            is_running: true,
        };
        self.members.insert(key.clone(), member);
    }

    /// Takes out a target that runs on, but is renamed or no longer served. That is no exit, so a service
    /// that it leaves empty has not died, and is forgotten at once unless it has counted others.
    pub fn withdraw(&mut self, key: &TargetKey) {
        if let Some(member) = self.members.remove(key).filter(|it| it.is_running) {
            if self.withdrawn.len() == MAX_WITHDRAWN {
                self.withdrawn.pop_front();
            }
            self.withdrawn
                .extend(member.program.map(|it| hash_of(&it, &member.service)));
            let service = self.service(&member.service);
            service.counts.running -= 1;
            service.last_active = clock::now();
            service
                .counts
                .last_run
                .take_if(|_| service.counts.running == 0);
            if service.counts.exits.iter().all(|&it| it == 0) {
                self.remove_if_ended(&member.service);
            }
        }
    }

    /// Takes out a target that has ended. Returns whether it was in a service.
    pub fn end(&mut self, key: &TargetKey) -> bool {
        let Some(member) = self.members.remove(key) else {
            return false;
        };
        if member.is_running {
            self.note_end(member.service, member.program);
        }
        true
    }

    /// Counts a process that ended while it was starting, and so was never served.
    pub fn end_unserved(&mut self, service: Identity, program: &Arc<Program>) {
        self.await_exit(Arc::new(service), Arc::clone(program), false);
    }

    fn note_end(&mut self, identity: Arc<Identity>, program: Option<Arc<Program>>) {
        let service = self.service(&identity);
        service.counts.running -= 1;
        service.unreplaced += 1;
        service.last_active = clock::now();
        if let Some(program) = program {
            self.await_exit(identity, program, true);
        }
    }

    fn await_exit(&mut self, service: Arc<Identity>, program: Arc<Program>, was_member: bool) {
        // A supervisor removes the cgroup soon after its last process has gone.
        for directory in &program.cgroup.lock().directories {
            directory.count_oom_kills();
        }
        let exiting = Exiting {
            run_time: clock::since_boot().saturating_sub(program.started),
            since: clock::now(),
            service,
            program,
            was_member,
        };
        if !self.settle(&exiting, self.exiting.len() >= MAX_EXITING) {
            self.exiting.push(exiting);
        }
    }

    /// Counts the exit if its status is known, or cannot be waited for. Returns whether that was so.
    fn settle(&mut self, exiting: &Exiting, is_urgent: bool) -> bool {
        let Exiting { program, since, .. } = exiting;
        let (exit, waited) = (program.exit(), clock::since(*since));
        match exit {
            Exit::NotYet => return is_urgent || waited > MAX_LINGERING_TIME,
            Exit::Pending if !is_urgent && waited <= MAX_EXITING_TIME => return false,
            _ => {}
        }
        let take_oom_kill = || {
            program
                .cgroup
                .lock()
                .directories
                .iter()
                .any(|it| it.take_oom_kill(*since))
        };
        let reason = ExitReason::of(exit, take_oom_kill);
        // The name of a process that is still starting may not be its last, so a clean end makes no service.
        let is_known = self.services.contains_key(&exiting.service.rendered_labels);
        if !(exiting.was_member || is_known || reason.is_failure()) {
            return true;
        }
        let is_start = !exiting.was_member && program.started > self.daemon_started;
        let service = self.service(&exiting.service);
        if is_start {
            service.count_start();
        }
        service.unreplaced += u32::from(!exiting.was_member);
        service.count_exit(reason, exiting.run_time);
        if reason.is_failure() {
            let (id, pid) = (exiting.service.id.as_str(), program.process.pid());
            let (code, signal) = match exit {
                Exit::Code(code) => (Some(code), None),
                Exit::Signal(signal) => (None, Some(signal)),
                _ => (None, None),
            };
            tracing::warn!(
                id,
                pid,
                reason = reason.as_str(),
                code,
                signal,
                "a process has failed"
            );
        }
        true
    }

    /// Catches up with the processes that have ended, and forgets the services that ended long ago.
    pub fn maintain(&mut self) {
        let mut ended = Vec::new();
        for member in self.members.values_mut() {
            if member.is_running && member.program.iter().any(|it| it.has_ended()) {
                member.is_running = false;
                ended.push((Arc::clone(&member.service), member.program.clone()));
            }
        }
        for (service, program) in ended {
            self.note_end(service, program);
        }
        let mut exiting = std::mem::take(&mut self.exiting);
        exiting.retain(|it| !self.settle(it, false));
        self.exiting = exiting;

        let (keep_ended, count) = (self.keep_ended, self.services.len());
        self.services
            .retain(|_, it| !it.has_ended() || clock::since(it.last_active) < keep_ended);
        self.section.take_if(|_| self.services.len() != count);
        let mut ended = Vec::from_iter(self.services.values().filter(|it| it.has_ended()));
        if let Some(excess @ 1..) = ended.len().checked_sub(self.max_ended) {
            // A flood of short jobs must not push out a service that has died.
            ended.sort_by_key(|it| {
                (
                    it.counts.last_run.is_some_and(|it| it.0.is_failure()),
                    it.last_active,
                )
            });
            for identity in
                Vec::from_iter(ended[..excess].iter().map(|it| Arc::clone(&it.identity)))
            {
                self.remove_if_ended(&identity);
            }
        }
    }

    /// Returns the series of all services, and the services that are expected and have no process.
    pub fn snapshot(&mut self) -> (Section, Vec<Arc<Identity>>) {
        self.maintain();
        let services = self.services.values();
        let section = self
            .section
            .get_or_insert_with(|| section_of(services.clone()));
        let missing = services
            .filter(|it| it.is_missing())
            .map(|it| Arc::clone(&it.identity));
        (section.clone(), missing.collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Service> {
        self.services.values()
    }

    pub fn get(&self, identity: &Identity) -> Option<&Service> {
        self.services.get(&identity.rendered_labels)
    }

    pub fn service_of(&self, key: &TargetKey) -> Option<&Service> {
        self.get(&self.members.get(key)?.service)
    }

    /// Returns a service that is about to be changed.
    fn service(&mut self, identity: &Identity) -> &mut Service {
        self.section = None;
        let entry = self.services.entry(identity.rendered_labels.clone());
        entry.or_insert_with(|| Service::new(identity))
    }

    fn remove_if_ended(&mut self, identity: &Identity) {
        let labels = &identity.rendered_labels;
        if self.services.get(labels).is_some_and(Service::has_ended) {
            self.services.remove(labels);
            self.section = None;
        }
    }
}

fn hash_of(program: &Program, service: &Identity) -> u64 {
    keyed_hash((
        program.process.pid(),
        program.started,
        &service.rendered_labels,
    ))
}
