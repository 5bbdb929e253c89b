//! Summarises each target for people. `list`, `top`, `/api/targets` and the status page all show this
//! report.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Finding, Identity, Problem, TargetSnapshot};
use crate::source::process;
use crate::targets::{Assessment, EndedService, PushRecord, SelfMetrics, TargetAssessment};
use crate::{procfs, sampler};

const TWIN: &str = "another target has the same name, so this one has a slot; for better names set \
    labels.naming = \"service\", or add a [[target]] that matches its port, directory, property or variable";
const RENAMED: &str = "some of its own labels have the prefix exported_ although nothing collides; \
    to keep their names, set labels.exported = \"on_collision\"";

#[derive(Serialize)]
pub struct Report {
    pub version: &'static str,
    pub host: String,
    /// The pids are those of this namespace.
    pub pid_namespace: u64,
    pub targets: Vec<TargetReport>,
    /// The services that are remembered or expected, and have no process.
    pub ended: Vec<TargetReport>,
    /// Warnings that concern no single target, such as "[[rule]] number 2 matches nothing".
    pub warnings: Vec<String>,
    pub last_push: Option<PushRecord>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TargetReport {
    /// Only a target that is served has an ID.
    pub id: Option<String>,
    pub pid: Option<u32>,
    pub path: Option<String>,
    pub name: String,
    pub source: Option<String>,
    pub version: Option<String>,
    pub state: Cow<'static, str>,
    pub series: usize,
    /// What the exporter is estimated to need for it, whether or not it gets that.
    pub memory_bytes: usize,
    pub read_seconds: f64,
    pub labels: BTreeMap<String, String>,
    pub heap: Option<Heap>,
    /// The share of time spent in each state, in order of precedence, with the idle state last.
    pub time_shares: Vec<Share>,
    pub problems: Vec<Explanation>,
    /// What more could be read, and how.
    pub hint: Option<Explanation>,
    /// Whether a signal, a debugger or the cgroup freezer has stopped its process.
    pub stopped: bool,
    /// Why its name or its labels may not be what the operator wants, and what to do.
    pub notes: Vec<Cow<'static, str>>,
    /// What is wrong with the program, or with its service.
    pub findings: Vec<Finding>,
    /// These two are in Unix time.
    pub started: Option<f64>,
    pub ended: Option<f64>,
    /// How often a process of its service has followed one that ended, since the daemon started.
    pub restarts: Option<u32>,
    pub cpu_cores: Option<f64>,
    pub resident_bytes: Option<f64>,
    /// The share of its time that it spends in pauses for garbage collection.
    pub paused_ratio: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Heap {
    pub used_bytes: i64,
    pub max_bytes: i64,
}

#[derive(Serialize, Deserialize)]
pub struct Share {
    pub state: String,
    pub ratio: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Explanation {
    pub reason: Cow<'static, str>,
    pub cause: String,
    pub remedy: String,
}

impl Report {
    pub fn new(assessment: Assessment, self_metrics: &SelfMetrics) -> Self {
        let no_targets = self_metrics.no_targets_reason().map(|it| it.to_string());
        let warnings = no_targets
            .into_iter()
            .chain(assessment.snapshot.matches.warnings())
            .collect();
        let (targets, ended) = entries(assessment);
        Self {
            version: env!("CARGO_PKG_VERSION"),
            host: procfs::host_name(),
            pid_namespace: procfs::own_pid_namespace(),
            targets,
            ended,
            warnings,
            last_push: self_metrics.last_push(),
        }
    }
}

/// The targets, and the services that have none.
pub fn entries(assessment: Assessment) -> (Vec<TargetReport>, Vec<TargetReport>) {
    let targets = assessment.snapshot.targets.iter().zip(assessment.targets);
    (
        targets
            .map(|(target, its)| TargetReport::new(target, its))
            .collect(),
        assessment
            .ended
            .into_iter()
            .map(TargetReport::of_ended)
            .collect(),
    )
}

impl TargetReport {
    pub const ENDED: &str = "ended";
    pub const STOPPED: &str = "stopped";

    /// The state for people, to whom a stopped process is not up.
    pub fn shown_state(&self) -> &str {
        if self.stopped {
            Self::STOPPED
        } else {
            &self.state
        }
    }

    /// Its ID, which tells it from others of its name, or else that name.
    pub fn title(&self) -> &str {
        self.id.as_ref().unwrap_or(&self.name)
    }

    fn of_identity(identity: &Identity) -> Self {
        let (labels, info) = (identity.labels.iter(), &identity.info);
        Self {
            id: Some(identity.id.clone()),
            path: info.path.as_ref().map(|path| path.to_string_lossy().into()),
            name: info.name.clone(),
            source: Some(info.source.clone()),
            version: info.version.clone(),
            labels: labels
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect(),
            ..Self::default()
        }
    }

    fn of_ended(service: EndedService) -> Self {
        Self {
            state: Self::ENDED.into(),
            findings: service.findings,
            ended: service.ended,
            restarts: Some(service.restarts),
            ..Self::of_identity(&service.identity)
        }
    }

    fn new(target: &TargetSnapshot, assessment: TargetAssessment) -> Self {
        let (identity, info) = (&target.identity, &target.identity.info);
        let shares = target
            .numbers(sampler::SHARE.name())
            .filter_map(|(labels, ratio)| {
                let state = labels.get("state")?.into();
                Some(Share { state, ratio })
            });
        let twin = identity
            .labels
            .iter()
            .any(|it| it.0 == "slot")
            .then_some(TWIN);
        let renamed = target.has_needless_renames.then_some(RENAMED);
        let notes = info.notes.iter().copied().chain(twin).chain(renamed);
        let heap = assessment
            .heap
            .filter(|it| it.1 > 0.0)
            .map(|(used, max)| Heap {
                used_bytes: used as i64,
                max_bytes: max as i64,
            });
        Self {
            id: target.state.is_served().then(|| identity.id.clone()),
            pid: info.pid,
            state: target.state.as_str().into(),
            series: target.series_count(),
            memory_bytes: target.memory_bytes,
            read_seconds: target.read_time.as_secs_f64(),
            heap,
            time_shares: shares.collect(),
            problems: target.problems.iter().map(Into::into).collect(),
            hint: info.hint.as_deref().map(Into::into),
            stopped: target.sum(process::STOPPED.name()) > Some(0.0),
            notes: notes.map(Cow::from).collect(),
            findings: assessment.condition.findings,
            started: target.sum(process::START_TIME.name()).or(info.started),
            restarts: assessment.restarts,
            cpu_cores: assessment.condition.cpu_cores,
            resident_bytes: target.sum(process::RESIDENT.name()),
            paused_ratio: assessment.condition.paused_ratio,
            ..Self::of_identity(identity)
        }
    }
}

impl From<&Problem> for Explanation {
    fn from(problem: &Problem) -> Self {
        Self {
            reason: problem.reason.as_str().into(),
            cause: problem.cause.to_string(),
            remedy: problem.remedy.to_string(),
        }
    }
}
