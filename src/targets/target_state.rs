//! One read of one target: it runs the readers, names the target, and advances its lifecycle.
//!
//! Everything here runs under the target's own lock, and never waits for a reader that may block.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::context::Context;
use super::demand::Demand;
use super::health::{Health, HealthReport};
use super::label_settings::Exported;
use super::lifecycle::{Event, Lifecycle};
use super::reader_result::ReaderResult;
use super::readers::{Readers, Scope};
use super::served_series::ServedSeries;
use super::status::Status;
use super::writer_info::WriterInfo;
use crate::discovery::{DiscoveredTarget, TargetKey};
use crate::memory::WorkingSet;
use crate::model::{
    Claim, Identity, Matches, Problem, Row, Sections, State, TargetInfo, TargetSnapshot, names,
};
use crate::os::{clock, panics};
use crate::rules::{self, Choice, RuleSet};
use crate::series::{PendingRead, SeriesConfig};
use crate::source::{ParsePermit, Writer};

pub struct TargetState {
    key: TargetKey,
    pub context: Arc<Context>,
    discovered: Arc<DiscoveredTarget>,
    lifecycle: Lifecycle,
    pub readers: Readers,
    pub served: ServedSeries,
    writer: WriterInfo,
    /// The result of the `[[target]]` tables, or `None` if they must be applied again.
    choice: Option<Box<Choice>>,
    /// The indexes of the `[[field]]` tables that apply to it.
    fields: Vec<usize>,
    /// Whether `choice` may differ from what `status` was made of.
    has_new_choice: bool,
    /// The value of `DaemonState::slot_moves` when `status` was made.
    slot_moves: u64,
    /// What it wants, whether or not it gets it.
    pub demand: Demand,
    claim: Option<Claim<2>>,
    /// Since when a reader has been waiting for its turn to parse a layout.
    awaits_parse_since: Option<Instant>,
    pub status: Option<Arc<Status>>,
}

pub struct ReadRequest<'a> {
    /// Values must be no older than this.
    pub since: Instant,
    /// If false, a reader that has not answered counts as timed out.
    pub may_wait: bool,
    /// A scrape parses large layouts only within the budget, and never measures a refused target.
    pub is_scrape: bool,
    pub row: &'a mut Row,
}

pub enum Progress {
    Done(TargetSnapshot),
    /// The caller should wait for these without holding the lock, and then ask again.
    Waiting(Vec<PendingRead>),
    Ended,
}

impl TargetState {
    pub fn new(key: TargetKey, discovered: Arc<DiscoveredTarget>, context: Arc<Context>) -> Self {
        Self {
            key,
            context,
            discovered,
            lifecycle: Lifecycle::Starting { until: None },
            readers: Readers::default(),
            served: ServedSeries::default(),
            writer: WriterInfo::default(),
            choice: None,
            fields: Vec::new(),
            has_new_choice: true,
            slot_moves: 0,
            demand: Demand::NONE,
            claim: None,
            awaits_parse_since: None,
            status: None,
        }
    }

    pub fn working_set(&self) -> WorkingSet {
        let (mut set, discovered) = (WorkingSet::default(), &self.discovered);
        set.add_counts(discovered);
        set.add(&discovered.program);
        set.add(&discovered.problems);
        set.add(&discovered.inputs);
        set.add(&*discovered.inputs);
        set.add(&discovered.info.source);
        set.add(&*discovered.info.source);
        self.choice.iter().for_each(|it| set.add(&it.matched));
        self.status
            .iter()
            .for_each(|it| it.add_to_working_set(&mut set));
        self.served.add_to_working_set(&mut set);
        self.readers.add_to_working_set(&mut set);
        set
    }

    /// Catches up with discovery and with reloads. The next read acts on what has changed.
    pub fn update(&mut self, discovered: Arc<DiscoveredTarget>, context: Arc<Context>) {
        if !Arc::ptr_eq(&context, &self.context) {
            self.served.release(&self.context.families);
            if !Arc::ptr_eq(&context.ids, &self.context.ids) {
                self.status = None;
            }
            self.readers.reopen(&context);
            self.fields.clear();
            (self.context, self.choice, self.claim) = (context, None, None);
        }
        if !Arc::ptr_eq(&discovered, &self.discovered) {
            self.writer.set_inputs(&discovered.inputs);
            self.readers.invalidate();
            (self.discovered, self.choice) = (discovered, None);
        }
    }

    /// `is_gone` says that discovery has seen the target end. `refusal` is the index of the limit that
    /// has no room for it.
    pub fn read(
        &mut self,
        request: &mut ReadRequest<'_>,
        is_gone: bool,
        refusal: Option<usize>,
    ) -> Progress {
        if self.lifecycle == Lifecycle::Ended {
            return Progress::Ended;
        }
        self.raise(match refusal {
            Some(_) => Event::Refused(self.demand.measuring_period()),
            None => Event::Granted,
        });
        let progress = match is_gone && !self.is_pushing() {
            true => Progress::Ended,
            false => panics::catch(|| self.read_series(request, refusal))
                .unwrap_or_else(|it| self.reset(it)),
        };
        match progress {
            Progress::Ended => self.end(None),
            Progress::Done(last) if is_gone || self.has_process_ended() => self.end(Some(last)),
            progress => progress,
        }
    }

    pub fn count_matches(&self) -> Matches {
        let mut matches = self.context.config.no_matches();
        for &index in &self.fields {
            matches.fields[index] += 1;
        }
        for &index in self.choice.iter().flat_map(|it| &it.matched) {
            matches.targets[index] += 1;
        }
        for (index, series) in self.served.matches() {
            matches.rules[index] += series;
        }
        matches
    }

    /// When discovery's thread should read the target, to parse a layout or to measure it.
    pub fn maintenance_due(&self) -> Option<Instant> {
        self.lifecycle.measure_at().or(self.awaits_parse_since)
    }

    fn is_pushing(&self) -> bool {
        self.context.daemon.is_pushing.load(Relaxed)
    }

    fn raise(&mut self, event: Event) {
        self.lifecycle = self.lifecycle.after(event, clock::now());
    }

    fn scope(&self, is_measured: bool) -> Scope {
        match is_measured {
            true => Scope::Everything,
            false => self.lifecycle.scope(),
        }
    }

    fn has_process_ended(&self) -> bool {
        self.discovered.program.iter().any(|it| it.has_ended())
    }

    fn read_series(&mut self, request: &mut ReadRequest<'_>, refusal: Option<usize>) -> Progress {
        if self.choice.is_none() {
            self.choose();
        }
        let started = clock::now();
        let is_measured =
            !request.is_scrape && self.lifecycle.measure_at().is_some_and(|it| it <= started);
        let budget = &self.context.daemon.parse_budget;
        let mut permit = ParsePermit::new(!request.is_scrape || budget.allows_scrape(started));
        // Only a read that opens the readers shows what measuring the target would cost.
        let cpu_at_opening =
            (!self.readers.is_open(self.scope(is_measured))).then(clock::thread_cpu_time);
        let results = match self.run_readers(request, is_measured, &mut permit) {
            Continue(results) => results,
            Break(progress) => return progress,
        };

        let mut report = HealthReport::new(&self.discovered, &results);
        self.raise(Event::Read(report.health));
        let mut sections = Sections::new();
        let is_served = matches!(self.lifecycle, Lifecycle::Up | Lifecycle::Down);
        if is_served || is_measured {
            let info = self
                .choice
                .as_ref()
                .map_or(&self.discovered.info, |it| &it.info);
            let served = self
                .served
                .sections(results, info, &self.context, &mut report.problems);
            sections = served
                .map_err(|it| report.problems.push(it))
                .unwrap_or_default();
            let fits = !report.problems.iter().any(Problem::is_past_memory_limit);
            let bytes = self.readers.heap_bytes + self.served.heap_bytes();
            self.demand.set(self.served.lines, fits.then_some(bytes));
        }
        let cpu_time = cpu_at_opening.map(|it| clock::thread_cpu_time().saturating_sub(it));
        self.demand.cost = self
            .demand
            .cost
            .max(cpu_time.unwrap_or_default() + permit.background_time);
        if permit.uses > 0 || is_measured {
            let cost = clock::since(started) + permit.background_time;
            self.context.daemon.parse_budget.charge(cost);
        }
        self.awaits_parse_since = permit
            .was_refused
            .then(|| self.awaits_parse_since.unwrap_or(started));
        if is_measured {
            self.raise(Event::Measured(self.demand.measuring_period()));
        }

        if !is_served {
            sections.clear();
            self.served.release(&self.context.families);
            self.readers
                .open(&self.discovered, self.scope(false), &self.context);
            match refusal.filter(|_| self.lifecycle.measure_at().is_some()) {
                Some(limit) => {
                    report = HealthReport::new(&self.discovered, &[]);
                    let refusal =
                        self.demand
                            .refusal(limit, self.context.limits(), self.is_pushing());
                    report.problems.push(refusal);
                }
                None => self.demand = Demand::NONE,
            }
        }
        self.report(report, sections)
    }

    /// Reads every reader that the lifecycle wants open. A `Break` is for the caller to return.
    fn run_readers(
        &mut self,
        request: &mut ReadRequest<'_>,
        is_measured: bool,
        permit: &mut ParsePermit,
    ) -> ControlFlow<Progress, Vec<ReaderResult>> {
        // The name in a region may bring other rules, which take a second read.
        let mut may_read_again = true;
        loop {
            self.readers
                .open(&self.discovered, self.scope(is_measured), &self.context);
            let pending = self.readers.request(request.since, permit.is_granted);
            if request.may_wait && !pending.is_empty() {
                return Break(Progress::Waiting(pending));
            }
            let results = self.readers.read(request.row, permit, &self.context);
            let known_start = self.writer.info.started;
            if !self.writer.update(&self.discovered.inputs, &results) {
                return Continue(results);
            }
            // A successor with the same pid may have taken over the file.
            let has_new_writer = known_start.is_some() && known_start != self.writer.info.started;
            if has_new_writer && self.has_process_ended() {
                return Break(Progress::Ended);
            }
            if !self.choose() || !std::mem::take(&mut may_read_again) {
                return Continue(results);
            }
        }
    }

    /// Applies the `[[target]]` tables. Returns whether other rules apply to its series now.
    fn choose(&mut self) -> bool {
        let (found, told) = (&self.discovered.info, &self.writer.info);
        let found = TargetInfo {
            name: names::shorten(told.program.as_ref().unwrap_or(&found.name)).into(),
            version: told.version.as_deref().map(|it| names::shorten(it).into()),
            runtime: told.runtime.clone(),
            started: told.started.or(found.started),
            // The command line comes first, since a region may hold only the start of a value.
            looked_up: [&found.looked_up[..], &told.looked_up[..]].concat(),
            notes: [&found.notes[..], &told.notes[..]].concat(),
            ..found.clone()
        };
        let config = &self.context.config;
        let choice = rules::choose(&config.targets, &found);
        let is_saved = self
            .discovered
            .regions()
            .any(|it| it.writer == Writer::Saved);
        let started = self.discovered.program.as_ref().map(|it| it.started);
        let reads_memory = !choice.is_excluded && self.discovered.memory().is_some();
        let applies =
            |&index: &usize| reads_memory && config.fields[index].applies_to(&choice.info);
        self.fields = (0..config.fields.len()).filter(applies).collect();
        let fields = self
            .fields
            .iter()
            .map(|&it| config.fields[it].field.clone());
        let has_new_rules = self.readers.configure(SeriesConfig {
            settings: Arc::clone(&config.sampler),
            limits: *self.context.limits(),
            names: config
                .sources
                .settings
                .metric_names(&choice.info, &choice.matched),
            rules: RuleSet::new(&config.rules, &choice.info),
            fields: fields.collect(),
            is_first_to_attach: is_saved || started > Some(self.context.daemon.started),
        });
        self.raise(match choice.is_excluded {
            true => Event::Excluded,
            false => Event::Included(self.discovered.availability),
        });
        if self.context.config.labels.exported == Exported::OnCollision {
            self.served.invalidate();
        }
        (self.choice, self.has_new_choice) = (Some(Box::new(choice)), true);
        has_new_rules
    }

    /// Starts afresh after a panic outside the readers.
    fn reset(&mut self, panic: Problem) -> Progress {
        self.served.release(&self.context.families);
        self.readers = Readers::default();
        self.raise(Event::Read(Health::Unreadable));
        let mut report = HealthReport::new(&self.discovered, &[]);
        report.problems.push(panic);
        let progress = self.report(report, Sections::new());
        self.choice = None;
        progress
    }

    fn report(&mut self, mut report: HealthReport, sections: Sections) -> Progress {
        let Some(state) = self.lifecycle.state() else {
            return Progress::Ended;
        };
        // The last read of a process is not logged, and is kept only if it worked.
        if self.has_process_ended() && state != State::Up {
            return Progress::Ended;
        }
        if state == State::Excluded {
            report.problems.clear();
        }
        let info = self
            .choice
            .as_ref()
            .map_or(&self.discovered.info, |it| &it.info);
        let memory_bytes = self.demand.memory(self.context.limits(), self.is_pushing());
        let has_new_choice = std::mem::take(&mut self.has_new_choice) || self.choice.is_none();
        let costs = [self.demand.lines, memory_bytes];
        let known = self.claim.filter(|_| !has_new_choice);
        let claim = known.map_or_else(|| Claim::new(info, costs), |it| it.with_costs(costs));
        if self.claim.replace(claim) != Some(claim) {
            self.context.daemon.shares.lock().claim(&self.key, claim);
        }
        let slot_moves = self.context.daemon.slot_moves.load(Relaxed);
        let may_have_moved = std::mem::replace(&mut self.slot_moves, slot_moves) != slot_moves;
        if has_new_choice
            || self
                .status
                .as_ref()
                .is_none_or(|it| it.state.is_served() != state.is_served())
        {
            self.update_service(state);
        }
        let status = match self.status.take() {
            Some(status)
                if status.is_for(state, &report)
                    && !may_have_moved
                    && (!has_new_choice || status.identity.info == *info) =>
            {
                status
            }
            before => {
                let identity = self.identify(info.clone(), state, before.as_deref());
                let status = Status::new(Arc::new(identity), state, report);
                status.log(before.as_deref());
                Arc::new(status)
            }
        };
        let snapshot = self.status.insert(status).snapshot(sections);
        Progress::Done(TargetSnapshot {
            memory_bytes,
            has_needless_renames: self.served.has_needless_renames,
            ..snapshot
        })
    }

    /// Only a target that is served holds an ID.
    fn identify(&self, info: TargetInfo, state: State, before: Option<&Status>) -> Identity {
        let held = before.filter(|it| it.state.is_served());
        let held = held.map(|it| &*it.identity);
        if state.is_served() {
            return self
                .context
                .with_ids(|ids| ids.assign(&self.key, info, held));
        }
        if let Some(identity) = held {
            self.context
                .with_ids(|ids| ids.release(&self.key, identity));
        }
        Identity::new(info.name.clone(), Vec::new(), info)
    }

    /// Only a target that is served is in a service.
    fn update_service(&self, state: State) {
        let Some(choice) = &self.choice else { return };
        let leader = self.discovered.leader();
        let services = &mut self.context.daemon.services.lock();
        match state.is_served() && (leader.is_some() || choice.expected_by.is_some()) {
            true => services.join(&self.key, &self.context.service_of(choice), leader),
            false => services.withdraw(&self.key),
        }
    }

    fn leave_service(&mut self) {
        let was_served = self.status.as_ref().is_some_and(|it| it.state.is_served());
        if !was_served && self.choice.is_none() && self.discovered.program.is_some() {
            self.choose();
        }
        let is_starting = self
            .status
            .as_ref()
            .is_none_or(|it| it.state == State::Starting);
        let services = &mut self.context.daemon.services.lock();
        let was_member = services.end(&self.key);
        if let (Some(choice), Some(program)) = (&self.choice, &self.discovered.program)
            && is_starting
            && !was_member
            && !choice.is_excluded
        {
            services.end_unserved(self.context.service_of(choice), program);
        }
    }

    /// Gives back everything that the target holds, and keeps its `last` values for a push.
    fn end(&mut self, last: Option<TargetSnapshot>) -> Progress {
        self.leave_service();
        self.raise(Event::Ended);
        let context = &self.context;
        if let Some(last) = last.filter(|it| it.state == State::Up && self.is_pushing()) {
            context.daemon.ended_targets.lock().add(last);
        }
        self.served.release(&context.families);
        context.daemon.shares.lock().withdraw(&self.key);
        (self.readers, self.choice) = (Readers::default(), None);
        if let Some(status) = self.status.take().filter(|it| it.state.is_served()) {
            context.with_ids(|ids| ids.release(&self.key, &status.identity));
            let (id, pid) = (status.identity.id.as_str(), self.discovered.info.pid);
            tracing::info!(id, pid, "target is gone");
        }
        Progress::Ended
    }
}
