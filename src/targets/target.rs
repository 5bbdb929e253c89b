//! One target: its name, its state, and its place in a snapshot.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Commons;
use super::readers::Readers;
use super::series_table::SeriesTable;
use super::status::Status;
use crate::discovery::DiscoveredTarget;
use crate::model::{
    Identity, Matches, Problem, ReaderInfo, Reason, Section, State, TargetInfo, TargetSnapshot,
    names,
};
use crate::os::clock;
use crate::os::clock::unix_seconds;
use crate::rules::{self, Choice};
use crate::series::Reading;

const MEASURING_PERIOD: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Target {
    discovered: DiscoveredTarget,
    /// What its regions have told. It stands while they cannot be read.
    reader_info: ReaderInfo,
    choice: Choice,
    inputs: Readers,
    table: SeriesTable,
    status: Option<Status>,
    /// While `limits.series` has no room for it, the lines that it wanted. Its regions are closed.
    over_series_limit: Option<usize>,
    /// When to see whether it still wants as many. `None` for the next read.
    next_measuring: Option<Instant>,
    read_time: Duration,
}

impl Target {
    pub fn update(&mut self, discovered: DiscoveredTarget, commons: &Commons) {
        self.discovered = discovered;
        self.choose(commons);
        self.next_measuring = None;
        if self.over_series_limit.is_none() {
            self.inputs.open(&self.discovered, commons);
        }
    }

    pub fn info(&self) -> &TargetInfo {
        &self.choice.info
    }

    /// The lines of a scrape that it wants.
    pub fn claim(&self) -> usize {
        self.over_series_limit.unwrap_or(self.table.lines)
    }

    /// True if that is a change.
    pub fn grant(&mut self, is_granted: bool, commons: &mut Commons) -> bool {
        let is_change = is_granted != self.over_series_limit.is_none();
        if is_change && is_granted {
            self.table.lines = self.over_series_limit.take().unwrap_or(0);
            self.inputs.open(&self.discovered, commons);
        } else if is_change {
            self.evict(commons);
        }
        is_change
    }

    fn evict(&mut self, commons: &mut Commons) {
        self.over_series_limit = Some(self.table.lines);
        self.next_measuring = Some(clock::now() + MEASURING_PERIOD);
        self.inputs.close();
        self.table.release(&mut commons.family_registry);
    }

    fn measure_again(&mut self, commons: &mut Commons) {
        let unheard = &mut Vec::new();
        self.inputs.open(&self.discovered, commons);
        let mut readings = self.inputs.read_regions(commons, unheard);
        if let Some(usage) = self.inputs.measure(&self.discovered) {
            self.inputs
                .read_process(usage, commons, &mut readings, unheard);
        }
        self.table
            .arrange(readings, &mut commons.family_registry, unheard);
        self.evict(commons);
    }

    pub fn is_quick(&self) -> bool {
        self.read_time < Duration::from_millis(1) && self.claim() < 1000 && !self.inputs.may_block()
    }

    /// Zero for all that read as fast as they should.
    pub fn slowness(&self) -> u128 {
        self.read_time.as_millis() / 20
    }

    /// Before the catalog, or with `is_renamed` the roster too, is replaced.
    pub fn withdraw(&mut self, is_renamed: bool, commons: &mut Commons) {
        self.table.release(&mut commons.family_registry);
        self.status.take_if(|_| is_renamed);
    }

    pub fn reconfigure(&mut self, commons: &Commons) {
        self.over_series_limit = None;
        self.inputs.reopen(&self.discovered, commons);
        self.choose(commons);
        self.inputs.open(&self.discovered, commons);
    }

    /// `None` if the process has ended, in which case the target has retired.
    pub fn read(&mut self, commons: &mut Commons) -> Option<TargetSnapshot> {
        let started = clock::now();
        if self.over_series_limit.is_some() && self.next_measuring.is_none_or(|it| it <= started) {
            self.measure_again(commons);
        }
        let (snapshot, is_alive) = self.take_reading(commons);
        if is_alive {
            let read_time = clock::since(started);
            self.read_time = read_time;
            return snapshot.map(|it| TargetSnapshot { read_time, ..it });
        }
        self.leave(snapshot, commons);
        None
    }

    /// For a target that discovery has seen end. Its regions are still open, even if deleted.
    pub fn retire(&mut self, commons: &mut Commons) {
        let last = commons
            .ended_targets
            .is_wanted
            .then(|| self.take_reading(commons).0);
        self.leave(last.flatten(), commons);
    }

    /// With whether the process lives. Of a dead one, only what is worth a last push.
    fn take_reading(&mut self, commons: &mut Commons) -> (Option<TargetSnapshot>, bool) {
        let mut problems = self.discovered.problems.clone();
        let mut readings = self.inputs.read_regions(commons, &mut problems);
        let has_read = readings.iter().any(Option::is_some);
        // After the regions, so that what was read is known to be a living process's.
        let usage = self.inputs.measure(&self.discovered);
        let is_alive = !matches!(usage, Some(Ok(None)));
        // A successor with the same pid may have taken over the file.
        let info = readings
            .iter()
            .flatten()
            .next()
            .map(|it| &it.resolved.schema.info);
        let has_new_writer = info.is_some_and(|it| {
            self.reader_info.started.is_some() && it.started != self.reader_info.started
        });
        if !is_alive && (!commons.ended_targets.is_wanted || has_new_writer || !has_read) {
            return (None, false);
        }
        if self.update_reader_info(&readings) {
            // Its name may bring other rules.
            self.choose(commons);
            problems.clone_from(&self.discovered.problems);
            readings = self.inputs.read_regions(commons, &mut problems);
        }
        if self.choice.is_excluded {
            // Until a region has told its name, another table may yet match.
            if has_read {
                self.inputs.close();
            }
            self.table.release(&mut commons.family_registry);
            return (
                Some(self.report(State::Excluded, Vec::new(), None, commons)),
                is_alive,
            );
        }
        if let Some(usage) = usage {
            self.inputs
                .read_process(usage, commons, &mut readings, &mut problems);
        }
        problems.extend(self.over_series_limit.map(|lines| {
            let limit = commons.family_registry.limits.series;
            let cause = format!("its {lines} series would make over {limit} in all, and its user or container has the most");
            Problem::past_limit("series", cause)
        }));
        let state = self.derive_state(has_read, &problems);
        let section = (state.is_served() && self.over_series_limit.is_none()).then(|| {
            self.table
                .arrange(readings, &mut commons.family_registry, &mut problems)
        });
        (
            Some(self.report(state, problems, section, commons)),
            is_alive,
        )
    }

    pub fn id(&self) -> Option<&str> {
        let status = self.status.as_ref().filter(|it| it.state.is_served())?;
        Some(&status.identity.id)
    }

    /// Stands in for `read` when a scrape has no time left.
    pub fn skip(&mut self, commons: &mut Commons) -> TargetSnapshot {
        if let Some(status) = self.status.as_ref().filter(|it| !it.state.is_served()) {
            return self.report(status.state, status.problems.to_vec(), None, commons);
        }
        let problem = Problem::new(
            Reason::Timeout,
            "the scrape's time ran out before this target was read",
            "raise the scrape timeout",
        );
        self.report(State::Down, vec![problem], None, commons)
    }

    fn leave(&mut self, last: Option<TargetSnapshot>, commons: &mut Commons) {
        if let Some(last) = last.filter(|it| it.state == State::Up) {
            commons.ended_targets.add(last);
        }
        self.table.release(&mut commons.family_registry);
        if let Some(status) = self.status.take().filter(|it| it.state.is_served()) {
            commons.target_ids.release(&status.identity);
            let (id, pid) = (status.identity.id.as_str(), self.discovered.info.pid);
            tracing::info!(id, pid, "target is gone");
        }
    }

    pub fn count(&self, matches: &mut Matches) {
        self.choice
            .matched
            .iter()
            .for_each(|&index| matches.targets[index] += 1);
        self.table
            .matches()
            .for_each(|(index, series)| matches.rules[index] += series);
    }

    /// True if the first region that could be read tells something new.
    fn update_reader_info(&mut self, readings: &[Option<Reading>]) -> bool {
        let info = readings
            .iter()
            .flatten()
            .next()
            .map(|it| &it.resolved.schema.info);
        let news = info.filter(|&info| *info != self.reader_info);
        news.map(|info| self.reader_info.clone_from(info)).is_some()
    }

    fn choose(&mut self, commons: &Commons) {
        let found = &self.discovered.info;
        let found = TargetInfo {
            name: names::shorten(self.reader_info.program.as_ref().unwrap_or(&found.name)).into(),
            version: self
                .reader_info
                .version
                .as_deref()
                .map(|it| names::shorten(it).into()),
            runtime: self.reader_info.runtime.clone(),
            started: self.reader_info.started.or(found.started),
            // A command line is whole, where a region may have cut it.
            looked_up: [&found.looked_up[..], &self.reader_info.looked_up[..]].concat(),
            ..found.clone()
        };
        self.choice = rules::choose(&commons.collect_config.targets, &found);
        self.inputs
            .set_up(&self.discovered, &self.choice.info, commons);
    }

    fn derive_state(&self, has_read: bool, problems: &[Problem]) -> State {
        let mut reasons = problems.iter().map(|problem| problem.reason);
        let is_young = || {
            self.discovered
                .quiet_until
                .is_some_and(|end| clock::now() < end)
        };
        let was_served = self.status.as_ref().is_some_and(|it| it.state.is_served());
        if self.discovered.is_refused {
            State::Refused
        } else if self.discovered.is_stale {
            State::Stale
        } else if has_read {
            match reasons.any(|reason| reason == Reason::Corrupt) {
                true => State::Down,
                false => State::Up,
            }
        } else if !was_served
            && is_young()
            && reasons.all(|reason| matches!(reason, Reason::NotReady | Reason::NoRegion))
        {
            State::Starting
        } else {
            State::Down
        }
    }

    fn report(
        &mut self,
        state: State,
        problems: Vec<Problem>,
        section: Option<Section>,
        commons: &mut Commons,
    ) -> TargetSnapshot {
        let status = match self.status.take() {
            Some(status)
                if status.state == state
                    && *status.problems == *problems
                    && status.identity.info == self.choice.info =>
            {
                status
            }
            before => {
                let identity = self.identify(state, before.as_ref(), commons);
                let status = Status::new(Arc::new(identity), state, problems);
                status.log(before.as_ref());
                status
            }
        };
        let own_section = state.is_served().then(|| status.section.clone());
        let snapshot = TargetSnapshot {
            identity: Arc::clone(&status.identity),
            state,
            problems: Arc::clone(&status.problems),
            sections: own_section.into_iter().chain(section).collect(),
            time: unix_seconds(),
            read_time: Duration::ZERO,
        };
        self.status = Some(status);
        snapshot
    }

    /// Only a target that is served holds a slot.
    fn identify(&self, state: State, before: Option<&Status>, commons: &mut Commons) -> Identity {
        let enrolled = before.filter(|before| before.state.is_served());
        let enrolled = enrolled.map(|before| &*before.identity);
        let info = self.choice.info.clone();
        if state.is_served() {
            return commons.target_ids.assign(info, enrolled);
        }
        if let Some(identity) = enrolled {
            commons.target_ids.release(identity);
        }
        Identity {
            id: info.name.clone(),
            labels: Vec::new(),
            info,
        }
    }
}
