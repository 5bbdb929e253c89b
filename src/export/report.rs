//! Summarises each target for people. `list`, `/api/targets` and the status page all show this
//! report.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Family, LabelText, Problem, Snapshot, TargetSnapshot, Value};
use crate::source::process;
use crate::targets::{PushRecord, SelfMetrics};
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
    pub fn new(snapshot: &Snapshot, self_metrics: &SelfMetrics) -> Self {
        Self {
            version: env!("CARGO_PKG_VERSION"),
            host: procfs::host_name(),
            pid_namespace: procfs::own_pid_namespace(),
            targets: entries(snapshot),
            warnings: self_metrics
                .no_targets_reason()
                .map(|it| it.to_string())
                .into_iter()
                .chain(snapshot.matches.warnings())
                .collect(),
            last_push: self_metrics.last_push(),
        }
    }
}

pub fn entries(snapshot: &Snapshot) -> Vec<TargetReport> {
    snapshot
        .targets
        .iter()
        .map(|target| TargetReport::new(target, snapshot))
        .collect()
}

impl TargetReport {
    /// The state for people, to whom a stopped process is not up.
    pub fn shown_state(&self) -> &str {
        if self.stopped { "stopped" } else { &self.state }
    }

    fn new(target: &TargetSnapshot, snapshot: &Snapshot) -> Self {
        let (identity, info) = (&target.identity, &target.identity.info);
        let numbers = |family: &'static Family| {
            target
                .samples()
                .filter_map(move |sample| match *sample.value {
                    Value::Number(number) if sample.family.name() == family.name() => {
                        Some((sample.labels, number.as_f64()))
                    }
                    _ => None,
                })
        };
        let is_heap = |it: &(LabelText<'_>, f64)| it.0.get("area").is_none_or(|it| it == "heap");
        let heap = snapshot
            .semconv_mappings_of(info)
            .find_map(|semconv_mapping| {
                let [used, max] = semconv_mapping
                    .heap?
                    .map(|family| Some(numbers(family).find(is_heap)?.1 as i64));
                Some(Heap {
                    used_bytes: used?,
                    max_bytes: max.filter(|&max| max > 0)?,
                })
            });
        let shares = numbers(&sampler::SHARE).filter_map(|(labels, ratio)| {
            let state = labels.get("state")?;
            Some(Share {
                state: state.to_string(),
                ratio,
            })
        });
        let labels = identity.labels.iter();
        let twin = labels.clone().any(|it| it.0 == "slot").then_some(TWIN);
        let renamed = target.has_needless_renames.then_some(RENAMED);
        Self {
            id: target.state.is_served().then(|| identity.id.clone()),
            pid: info.pid,
            path: info.path.as_ref().map(|path| path.to_string_lossy().into()),
            name: info.name.clone(),
            source: Some(info.source.clone()),
            version: info.version.clone(),
            state: target.state.as_str().into(),
            series: target.series_count(),
            memory_bytes: target.memory_bytes,
            read_seconds: target.read_time.as_secs_f64(),
            labels: labels
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect(),
            heap,
            time_shares: shares.collect(),
            problems: target.problems.iter().map(Into::into).collect(),
            hint: info.hint.as_deref().map(Into::into),
            stopped: numbers(&process::STOPPED).any(|it| it.1 > 0.0),
            notes: info
                .notes
                .iter()
                .copied()
                .chain(twin)
                .chain(renamed)
                .map(Cow::from)
                .collect(),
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
