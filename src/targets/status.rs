//! `shm_target_*`: whether a target can be read, what it is, and what is wrong with it.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use crate::model::{Family, Identity, Labels, Problem, Reason, Section, Series, State, label};

crate::model::families! {
    FAMILIES:
    UP = gauge("shm_target_up", "1 if the target's counters can be read, and 0 if not."),
    INFO = info("shm_target", "The target's source, version and ids."),
    PROBLEM = gauge("shm_target_problem", "1 for each reason why series of the target are missing or in doubt."),
    ESTIMATED = counter("shm_target_estimated_observations", "Observations of the histogram in the label metric that are an average over several operations."),
}

static SHARED: LazyLock<[Arc<Family>; 3]> =
    LazyLock::new(|| [&UP, &INFO, &PROBLEM].map(|family| Arc::new(family.clone())));

pub fn estimated() -> &'static Arc<Family> {
    static SHARED: LazyLock<Arc<Family>> = LazyLock::new(|| Arc::new(ESTIMATED.clone()));
    &SHARED
}

/// Kept from read to read, and made anew only when something in it changes.
pub struct Status {
    pub identity: Arc<Identity>,
    pub state: State,
    pub problems: Arc<[Problem]>,
    pub section: Section,
}

impl Status {
    pub fn new(identity: Arc<Identity>, state: State, problems: Vec<Problem>) -> Self {
        let [up, info, problem] = &*SHARED;
        let mut samples = vec![
            (up, Labels::new(), i64::from(state == State::Up)),
            (info, info_labels(&identity), 1),
        ];
        let reasons = reasons(&problems).into_iter();
        samples.extend(reasons.map(|it| (problem, vec![label("reason", it.as_str())], 1)));
        let values = samples
            .iter()
            .map(|&(.., value)| Some(value.into()))
            .collect();
        let series = samples.into_iter().map(|(family, labels, _)| Series {
            family: Arc::clone(family),
            labels,
        });
        Self {
            section: Section {
                series: series.collect(),
                values,
                starts: Vec::new(),
            },
            identity,
            state,
            problems: problems.into(),
        }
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
        let mut logged = before.map_or_else(BTreeSet::new, |before| reasons(&before.problems));
        for problem in self.problems.iter().filter(|it| logged.insert(it.reason)) {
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
