//! What is remembered of one target ID, across the processes that have held it.

use std::borrow::Cow;
use std::sync::Arc;

use super::timeline::Timeline;
use crate::model::{Finding, Identity, Overview, Plot, State, TargetSnapshot};
use crate::source::process;

/// The kind of the finding that a target's first problem makes.
pub const NOT_MONITORED: &str = "not monitored";
/// A finding that is back within this many seconds keeps its start. Its series may only have been withheld.
const FINDING_GAP: f64 = 30.0;

pub struct TargetHistory {
    /// The process that held the ID last.
    pub identity: Arc<Identity>,
    pub service: Option<Arc<Identity>>,
    pub timeline: Timeline,
    sightings: Vec<Sighting>,
    was_checked: bool,
    cpu: RateMeter,
    paused: RateMeter,
}

struct Sighting {
    kind: Cow<'static, str>,
    since: f64,
    may_be_older: bool,
    /// When the first check came that did not find it.
    missing_since: Option<f64>,
}

/// How a target is doing now.
#[derive(Default)]
pub struct Condition {
    pub findings: Vec<Finding>,
    pub cpu_cores: Option<f64>,
    /// The share of its time that it spends in pauses for garbage collection.
    pub paused_ratio: Option<f64>,
}

/// What one read alone shows to be wrong.
pub fn findings_in(target: &TargetSnapshot, overviews: &[&Overview]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for overview in overviews {
        (overview.check)(target, &mut findings);
    }
    if let (State::Down | State::Refused, Some(problem)) = (target.state, target.problems.first()) {
        let text = format!("The exporter has no counters for it: {}.", problem.cause);
        findings.push(Finding::warning(
            NOT_MONITORED,
            text,
            format!("Remedy: {}.", problem.remedy),
        ));
    }
    findings
}

pub fn plots_of<'a>(
    overviews: &'a [&'static Overview],
) -> impl Iterator<Item = &'static Plot> + 'a {
    overviews.iter().flat_map(|it| it.plots)
}

impl TargetHistory {
    pub fn new(identity: &Arc<Identity>) -> Self {
        Self {
            identity: Arc::clone(identity),
            service: None,
            timeline: Timeline::default(),
            sightings: Vec::new(),
            was_checked: false,
            cpu: RateMeter::default(),
            paused: RateMeter::default(),
        }
    }

    /// If another process holds the ID now, its findings and rates start afresh, and the plots go on.
    pub fn follow(&mut self, identity: &Arc<Identity>) {
        if identity.info.fingerprint != self.identity.info.fingerprint {
            self.timeline.interrupt();
            self.sightings.clear();
            (self.cpu, self.paused) = Default::default();
        }
        self.identity = Arc::clone(identity);
    }

    pub fn check(&mut self, target: &TargetSnapshot, overviews: &[&'static Overview]) -> Condition {
        let mut findings = findings_in(target, overviews);
        let of_plots =
            plots_of(overviews).filter_map(|plot| plot.check?(self.timeline.recent_mean(plot)?));
        findings.extend(of_plots);
        self.date(&mut findings, target.time);
        let paused = overviews.iter().find_map(|it| (it.paused_seconds)(target));
        Condition {
            findings,
            cpu_cores: self
                .cpu
                .update(target.sum(process::CPU.name()), target.time),
            paused_ratio: self
                .paused
                .update(paused, target.time)
                .map(|it| it.min(1.0)),
        }
    }

    /// Gives each finding that does not know its start the time when it was first seen.
    fn date(&mut self, findings: &mut [Finding], now: f64) {
        let may_be_older = !std::mem::replace(&mut self.was_checked, true);
        self.sightings
            .retain(|it| it.missing_since.is_none_or(|time| now - time < FINDING_GAP));
        for sighting in &mut self.sightings {
            let is_there = findings.iter().any(|it| it.kind == sighting.kind);
            sighting.missing_since = sighting.missing_since.or(Some(now)).filter(|_| !is_there);
        }
        for finding in findings.iter_mut().filter(|it| it.since.is_none()) {
            let known = self.sightings.iter().position(|it| it.kind == finding.kind);
            let index = known.unwrap_or_else(|| {
                self.sightings.push(Sighting {
                    kind: finding.kind.clone(),
                    since: now,
                    may_be_older,
                    missing_since: None,
                });
                self.sightings.len() - 1
            });
            let sighting = &self.sightings[index];
            (finding.since, finding.may_be_older) = (Some(sighting.since), sighting.may_be_older);
        }
    }
}

/// The growth of a total per second, over at least a second.
#[derive(Default)]
struct RateMeter {
    last: Option<(f64, f64)>,
    rate: Option<f64>,
}

impl RateMeter {
    fn update(&mut self, total: Option<f64>, now: f64) -> Option<f64> {
        let total = total?;
        let (before, then) = *self.last.get_or_insert((total, now));
        if (now - then).abs() >= 1.0 {
            self.rate = (now > then).then(|| (total - before).max(0.0) / (now - then));
            self.last = Some((total, now));
        }
        self.rate
    }
}
