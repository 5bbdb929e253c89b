//! One read of one target: it runs the readers, names the target, and advances its lifecycle.
//!
//! Everything here runs under the target's own lock, and never waits for a reader that may block.

use std::sync::Arc;
use std::time::Instant;

use super::context::Context;
use super::health::{Health, HealthReport};
use super::lifecycle::{Event, Lifecycle};
use super::reader_result::ReaderResult;
use super::readers::Readers;
use super::series_table::SeriesTable;
use super::status::Status;
use crate::discovery::{DiscoveredTarget, TargetKey};
use crate::model::{
    Claim, Identity, Matches, Problem, ReaderInfo, Row, Section, State, TargetInfo, TargetSnapshot,
    names,
};
use crate::os::{clock, panics};
use crate::rules::{self, Choice, RuleSet};
use crate::series::{PendingRead, SeriesConfig};
use crate::source::{Input, Writer};

pub struct TargetState {
    key: TargetKey,
    pub context: Arc<Context>,
    discovered: Arc<DiscoveredTarget>,
    lifecycle: Lifecycle,
    pub readers: Readers,
    pub table: SeriesTable,
    /// What the input in `named_by` has told about the writer. It stands while that cannot be read.
    reader_info: ReaderInfo,
    named_by: Option<Input>,
    /// The result of the `[[target]]` tables, or `None` if they must be applied again.
    choice: Option<Choice>,
    /// How many sample lines it wants in a scrape, whether or not it gets them.
    pub lines: usize,
    claim: Option<Claim>,
    pub status: Option<Arc<Status>>,
}

pub struct ReadRequest<'a> {
    /// Values must be no older than this.
    pub since: Instant,
    /// If false, a reader that has not answered counts as timed out.
    pub may_wait: bool,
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
            table: SeriesTable::default(),
            reader_info: ReaderInfo::default(),
            named_by: None,
            choice: None,
            lines: 0,
            claim: None,
            status: None,
        }
    }

    /// Catches up with discovery and with reloads. The next read acts on what has changed.
    pub fn update(&mut self, discovered: Arc<DiscoveredTarget>, context: Arc<Context>) {
        if !Arc::ptr_eq(&context, &self.context) {
            self.table.release(&self.context.families);
            if !Arc::ptr_eq(&context.ids, &self.context.ids) {
                self.status = None;
            }
            self.readers.reopen(&context);
            (self.context, self.choice, self.claim) = (context, None, None);
        }
        if !Arc::ptr_eq(&discovered, &self.discovered) {
            let is_kept = |known: &Input| discovered.inputs.iter().any(|it| it.is_same(known));
            self.named_by = self.named_by.take().filter(is_kept);
            self.readers.invalidate();
            (self.discovered, self.choice) = (discovered, None);
        }
    }

    /// `is_gone` says that discovery has seen the target end, and `is_refused` that
    /// `limits.series` has no room for it.
    pub fn read(
        &mut self,
        request: &mut ReadRequest<'_>,
        is_gone: bool,
        is_refused: bool,
    ) -> Progress {
        if self.lifecycle == Lifecycle::Ended {
            return Progress::Ended;
        }
        self.raise(match is_refused {
            true => Event::SeriesRefused,
            false => Event::SeriesGranted,
        });
        let progress = match is_gone && !self.context.daemon.ended_targets.lock().is_wanted {
            true => Progress::Ended,
            false => {
                panics::catch(|| self.read_series(request)).unwrap_or_else(|it| self.reset(it))
            }
        };
        match progress {
            Progress::Ended => self.end(None),
            Progress::Done(last) if is_gone || self.has_process_ended() => self.end(Some(last)),
            progress => progress,
        }
    }

    pub fn count_matches(&self) -> Matches {
        let config = &self.context.config;
        let mut matches = Matches::none(config.targets.len(), config.rules.len());
        for &index in self.choice.iter().flat_map(|it| &it.matched) {
            matches.targets[index] += 1;
        }
        for (index, series) in self.table.matches() {
            matches.rules[index] += series;
        }
        matches
    }

    fn raise(&mut self, event: Event) {
        self.lifecycle = self.lifecycle.after(event, clock::now());
    }

    fn has_process_ended(&self) -> bool {
        self.discovered.program.iter().any(|it| it.has_ended())
    }

    fn read_series(&mut self, request: &mut ReadRequest<'_>) -> Progress {
        if self.choice.is_none() {
            self.choose();
        }
        // The name in a region may bring other rules, which take a second read.
        let mut may_read_again = true;
        let (results, has_read_inputs) = loop {
            let with_inputs = self.lifecycle.reads_counters(clock::now());
            self.readers
                .open(&self.discovered, with_inputs, &self.context);
            let pending = self.readers.request(request.since);
            if request.may_wait && !pending.is_empty() {
                return Progress::Waiting(pending);
            }
            let results = self.readers.read(request.row, &self.context);
            let known_start = self.reader_info.started;
            if !self.update_reader_info(&results) {
                break (results, with_inputs);
            }
            // A successor with the same pid may have taken over the file.
            let has_new_writer = known_start.is_some() && known_start != self.reader_info.started;
            if has_new_writer && self.has_process_ended() {
                return Progress::Ended;
            }
            if !self.choose() || !std::mem::take(&mut may_read_again) {
                break (results, with_inputs);
            }
        };

        let mut report = HealthReport::new(&self.discovered, &results);
        if has_read_inputs {
            self.raise(Event::Read(report.health));
        }
        let mut section = None;
        match self.lifecycle {
            Lifecycle::Up | Lifecycle::Down => {
                section = Some(
                    self.table
                        .arrange(results, &self.context, &mut report.problems),
                );
                self.lines = self.table.lines;
            }
            Lifecycle::OverSeriesLimit { .. } => {
                if has_read_inputs {
                    self.table.arrange(results, &self.context, &mut Vec::new());
                    self.lines = self.table.lines;
                }
                report = HealthReport::new(&self.discovered, &[]);
                report.problems.push(self.over_series_limit());
            }
            _ => self.lines = 0,
        }
        if section.is_none() {
            self.table.release(&self.context.families);
            let with_inputs = self.lifecycle.reads_counters(clock::now());
            self.readers
                .open(&self.discovered, with_inputs, &self.context);
        }
        self.report(report, section)
    }

    fn over_series_limit(&self) -> Problem {
        let (lines, limit) = (self.lines, self.context.limits().series);
        let cause = format!(
            "its {lines} series would make over {limit} in all, and its user or container has the most"
        );
        Problem::past_limit("series", cause)
    }

    /// Takes the writer's name and version from the first input that has ever told them, so that
    /// they stay when that input fails. Returns whether they have changed.
    fn update_reader_info(&mut self, results: &[ReaderResult]) -> bool {
        for result in results {
            let Some(input) = result.input.map(|index| &self.discovered.inputs[index]) else {
                break;
            };
            let is_naming = self.named_by.iter().any(|it| it.is_same(input));
            if let (Ok(_), Some(ruled)) = (&result.outcome, &result.schema) {
                if !is_naming {
                    self.named_by = Some(input.clone());
                }
                let is_change = ruled.schema.info != self.reader_info;
                if is_change {
                    self.reader_info.clone_from(&ruled.schema.info);
                }
                return is_change;
            } else if is_naming {
                break;
            }
        }
        false
    }

    /// Applies the `[[target]]` tables. Returns whether other rules apply to its series now.
    fn choose(&mut self) -> bool {
        let (found, told) = (&self.discovered.info, &self.reader_info);
        let found = TargetInfo {
            name: names::shorten(told.program.as_ref().unwrap_or(&found.name)).into(),
            version: told.version.as_deref().map(|it| names::shorten(it).into()),
            runtime: told.runtime.clone(),
            started: told.started.or(found.started),
            // The command line comes first, since a region may hold only the start of a value.
            looked_up: [&found.looked_up[..], &told.looked_up[..]].concat(),
            ..found.clone()
        };
        let config = &self.context.config;
        let choice = rules::choose(&config.targets, &found);
        let is_saved = self
            .discovered
            .regions()
            .any(|it| it.writer == Writer::Saved);
        let started = self.discovered.program.as_ref().map(|it| it.started);
        let has_new_rules = self.readers.configure(SeriesConfig {
            settings: Arc::clone(&config.sampler),
            rules: RuleSet::new(&config.rules, &choice.info),
            is_first_to_attach: is_saved || started > Some(self.context.daemon.started),
        });
        self.raise(match choice.is_excluded {
            true => Event::Excluded,
            false => Event::Included(self.discovered.availability),
        });
        self.choice = Some(choice);
        has_new_rules
    }

    /// Starts afresh after a panic outside the readers.
    fn reset(&mut self, panic: Problem) -> Progress {
        self.table.release(&self.context.families);
        self.readers = Readers::default();
        self.raise(Event::Read(Health::Unreadable));
        let mut report = HealthReport::new(&self.discovered, &[]);
        report.problems.push(panic);
        let progress = self.report(report, None);
        self.choice = None;
        progress
    }

    fn report(&mut self, mut report: HealthReport, section: Option<Section>) -> Progress {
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
        let claim = Claim::new(info, self.lines);
        if self.claim.replace(claim) != Some(claim) {
            self.context.series_limit.lock().claim(&self.key, claim);
        }
        let status = match self.status.take() {
            Some(status) if status.is_for(info, state, &report) => status,
            before => {
                let identity = self.identify(info.clone(), state, before.as_deref());
                let status = Status::new(Arc::new(identity), state, report);
                status.log(before.as_deref());
                Arc::new(status)
            }
        };
        Progress::Done(self.status.insert(status).snapshot(section))
    }

    /// Only a target that is served holds an ID.
    fn identify(&self, info: TargetInfo, state: State, before: Option<&Status>) -> Identity {
        let held = before.filter(|it| it.state.is_served());
        let held = held.map(|it| &*it.identity);
        let mut ids = self.context.ids.lock();
        if state.is_served() {
            return ids.assign(&self.key, info, held);
        }
        if let Some(identity) = held {
            ids.release(identity);
        }
        Identity {
            id: info.name.clone(),
            labels: Vec::new(),
            info,
        }
    }

    /// Gives back everything that the target holds, and keeps its `last` values for a push.
    fn end(&mut self, last: Option<TargetSnapshot>) -> Progress {
        self.raise(Event::Ended);
        let context = &self.context;
        if let Some(last) = last.filter(|it| it.state == State::Up) {
            context.daemon.ended_targets.lock().add(last);
        }
        self.table.release(&context.families);
        context.series_limit.lock().withdraw(&self.key);
        (self.readers, self.choice) = (Readers::default(), None);
        if let Some(status) = self.status.take().filter(|it| it.state.is_served()) {
            context.ids.lock().release(&status.identity);
            let (id, pid) = (status.identity.id.as_str(), self.discovered.info.pid);
            tracing::info!(id, pid, "target is gone");
        }
        Progress::Ended
    }
}
