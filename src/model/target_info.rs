use std::path::PathBuf;

use serde::Deserialize;

use super::Labels;

/// Where a process runs, as far as the node tells.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    pub namespace: Option<String>,
    pub pod: Option<String>,
    pub pod_uid: Option<String>,
    /// The container's name, or else the start of its id.
    pub container: Option<String>,
    pub container_id: Option<String>,
    pub unit: Option<String>,
}

impl Placement {
    /// `None` where the start of its id stands in for it.
    pub fn container_name(&self) -> Option<&str> {
        let is_id = |name: &str| {
            name.len() > 8
                && self
                    .container_id
                    .as_ref()
                    .is_some_and(|id| id.starts_with(name))
        };
        self.container.as_deref().filter(|name| !is_id(name))
    }
}

/// The one way for a process's options or environment to reach a label: by its exact name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// As in `-Dname=value`.
    Property(String),
    Variable(String),
}

/// As in OpenTelemetry's `process.runtime.*`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RuntimeName {
    pub name: String,
    pub version: Option<String>,
    pub description: Option<String>,
}

/// What is known about a target apart from its counters.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetInfo {
    pub name: String,
    /// As the daemon sees it.
    pub pid: Option<u32>,
    pub user: Option<String>,
    /// As the daemon sees it.
    pub uid: Option<u32>,
    /// Its path in the process's own root, or else its name.
    pub executable: Option<String>,
    pub cgroups: Vec<String>,
    /// Only for a target that is a file or a directory.
    pub path: Option<PathBuf>,
    pub placement: Placement,
    /// The names of its sources, joined by commas.
    pub source: String,
    pub version: Option<String>,
    pub runtime: Option<RuntimeName>,
    /// When its totals were zero, in Unix time. It is the same in each run of the daemon.
    pub started: Option<f64>,
    /// Tells it from every other target since the host booted, in each run of the daemon alike.
    pub fingerprint: String,
    /// Those of the operator's lookups that have a value.
    pub looked_up: Vec<(Lookup, String)>,
    /// Added by `[[target]]`, in the order of their names.
    pub labels: Labels,
}

/// A subject under the name that it has among all targets.
#[derive(Debug)]
pub struct Identity {
    /// Unique among the targets that are served, and the same after a restart of the process.
    pub id: String,
    /// Every series of the target carries these.
    pub labels: Labels,
    pub info: TargetInfo,
}

/// A label that operators can choose to identify targets by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IdentityLabel {
    Namespace,
    Pod,
    Container,
    Unit,
    User,
    ProcessName,
    Pid,
    Instance,
}

impl IdentityLabel {
    /// Whether a series' own label of this name could be taken for ours, or for the scraper's.
    pub fn is_reserved(name: &str) -> bool {
        matches!(
            name,
            "namespace"
                | "pod"
                | "container"
                | "unit"
                | "user"
                | "process_name"
                | "pid"
                | "instance"
                | "slot"
                | "container_id"
                | "pod_uid"
                | "job"
        )
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Namespace => "namespace",
            Self::Pod => "pod",
            Self::Container => "container",
            Self::Unit => "unit",
            Self::User => "user",
            Self::ProcessName => "process_name",
            Self::Pid => "pid",
            Self::Instance => "instance",
        }
    }
}
