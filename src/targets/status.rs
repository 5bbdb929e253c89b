//! `shm_target_*`: whether a target can be read, what it is, and what is wrong with it.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::health::{Health, HealthReport};
use crate::memory::WorkingSet;
use crate::model::{
    ESTIMATED, Family, Identity, Labels, Problem, Reason, Section, Sections, State, TargetSnapshot,
    label,
};
use crate::os::clock::unix_seconds;

static UP: Family = Family::gauge(
    "shm_target_up",
    "1 if the target's counters can be read, and 0 if not.",
);
static SOURCE_UP: Family = Family::gauge(
    "shm_target_source_up",
    "Only for a target with several sources: 1 if the counters of the one in the label source can be read, and 0 if not.",
);
static INFO: Family = Family::info("shm_target", "The target's source, version and ids.");
static PROBLEM: Family = Family::gauge(
    "shm_target_problem",
    "1 for each reason why series of the target are missing or in doubt.",
);

pub static FAMILIES: &[&Family] = &[&UP, &SOURCE_UP, &INFO, &PROBLEM, &ESTIMATED];

static SHARED: LazyLock<[Arc<Family>; 4]> =
    LazyLock::new(|| [&UP, &SOURCE_UP, &INFO, &PROBLEM].map(|family| Arc::new(family.clone())));

/// A status is kept from read to read, and made anew only when something in it changes.
pub struct Status {
    pub identity: Arc<Identity>,
    pub state: State,
    problems: Arc<[Problem]>,
    sources: Vec<(String, bool)>,
    section: Section,
}

impl Status {
    pub fn new(identity: Arc<Identity>, state: State, report: HealthReport) -> Self {
        let HealthReport {
            problems, sources, ..
        } = report;
        let [up, source_up, info, problem] = &*SHARED;
        let mut samples = vec![
            (up, Labels::new(), i64::from(state == State::Up)),
            (info, info_labels(&identity), 1),
        ];
        for (name, is_up) in &sources {
            samples.push((
                source_up,
                vec![label("source", name.clone())],
                i64::from(*is_up),
            ));
        }
        let reasons = reasons(&problems).into_iter();
        samples.extend(reasons.map(|it| (problem, vec![label("reason", it.as_str())], 1)));
        let samples = samples.into_iter();
        Self {
            section: Section::of_samples(
                samples.map(|(family, labels, value)| (family, labels, Some(value.into()))),
            ),
            identity,
            state,
            // `Arc::default` allocates nothing, so healthy targets share one empty list.
            problems: match problems.is_empty() {
                true => Arc::default(),
                false => problems.into(),
            },
            sources,
        }
    }

    /// Whether a new status for the same identity would be the same as this one.
    pub fn is_for(&self, state: State, report: &HealthReport) -> bool {
        self.state == state && *self.problems == *report.problems && self.sources == report.sources
    }

    pub fn add_to_working_set(&self, set: &mut WorkingSet) {
        set.add(self);
        set.add_counts(&self.identity);
        set.add_counts(&self.section.table);
        set.add_counts(&self.section.values);
    }

    /// `sections` hold the target's other series.
    pub fn snapshot(&self, mut sections: Sections) -> TargetSnapshot {
        if self.state.is_served() {
            sections.insert(0, self.section.clone());
        }
        TargetSnapshot {
            identity: Arc::clone(&self.identity),
            state: self.state,
            problems: Arc::clone(&self.problems),
            sections,
            memory_bytes: 0,
            has_needless_renames: false,
            time: unix_seconds(),
            read_time: Duration::ZERO,
        }
    }

    /// Shows a target that was served last time as down, since the scrape had no time to read it.
    pub fn snapshot_without_reading(&self) -> TargetSnapshot {
        if !self.state.is_served() {
            return self.snapshot(Sections::new());
        }
        let problem = Problem::new(
            Reason::Timeout,
            "the scrape's time ran out before this target was read",
            "raise the scrape timeout",
        );
        let report = HealthReport {
            health: Health::Unreadable,
            problems: vec![problem],
            sources: self
                .sources
                .iter()
                .map(|it| (it.0.clone(), false))
                .collect(),
        };
        Self::new(Arc::clone(&self.identity), State::Down, report).snapshot(Sections::new())
    }

    /// Logs what is new since `before`.
    pub fn log(&self, before: Option<&Self>) {
        if !self.state.is_served() {
            return;
        }
        let before = before.filter(|before| before.state.is_served());
        let Identity { id, info, .. } = &*self.identity;
        let (id, pid, source) = (id.as_str(), info.pid, info.source.as_str());
        if self.state == State::Up && before.is_none_or(|before| before.state != State::Up) {
            tracing::info!(id, pid, source, "target is up");
        }
        for note in &info.notes {
            if before.is_none_or(|it| !it.identity.info.notes.contains(note)) {
                tracing::warn!(id, pid, "{note}");
            }
        }
        let mut logged = before.map_or_else(BTreeSet::new, |before| reasons(&before.problems));
        for problem in self.problems.iter() {
            // A busy program meets a scrape with a collection again and again, which is no news.
            if !logged.insert(problem.reason) || problem.reason == Reason::Collecting {
                continue;
            }
            let (state, reason) = (self.state.as_str(), problem.reason.as_str());
            let (cause, remedy) = (&*problem.cause, &*problem.remedy);
            tracing::warn!(
                id,
                pid,
                state,
                reason,
                cause,
                remedy,
                "target has a problem"
            );
        }
    }
}

fn reasons(problems: &[Problem]) -> BTreeSet<Reason> {
    problems.iter().map(|problem| problem.reason).collect()
}

fn info_labels(identity: &Identity) -> Labels {
    let info = &identity.info;
    let facts = [
        ("source", Some(info.source.clone())),
        ("version", info.version.clone()),
        ("pid", info.pid.map(|pid| pid.to_string())),
        ("container_id", info.placement.container_id.clone()),
        ("pod_uid", info.placement.pod_uid.clone()),
        (
            "path",
            info.path.as_ref().map(|path| path.to_string_lossy().into()),
        ),
    ];
    let is_identity = |name: &str| identity.labels.iter().any(|(other, _)| other == name);
    let facts = facts.into_iter().filter(|(name, _)| !is_identity(name));
    facts
        .filter_map(|(name, value)| Some(label(name, value?)))
        .collect()
}
