//! A target's metadata, and the identity that tells it from other targets.

use std::path::PathBuf;

use serde::Deserialize;

use super::{Labels, Problem, render_labels};

/// The pod, container and systemd unit of a process, as far as the host can tell.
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
    /// The container's real name, or `None` if `container` only holds the start of its id.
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

/// An option or environment variable that the operator asks for by its exact name. Nothing else
/// from a process's options or environment can reach a label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// A property that is set on the command line as `-Dname=value`.
    Property(String),
    Variable(String),
}

/// The values of OpenTelemetry's `process.runtime.*` attributes.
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
    /// The pid in the exporter's PID namespace.
    pub pid: Option<u32>,
    pub user: Option<String>,
    /// The uid in the exporter's user namespace.
    pub uid: Option<u32>,
    /// The executable's path under the process's own root, or else only its name.
    pub executable: Option<String>,
    pub cgroups: Vec<String>,
    /// Set only for a target that is a file or a directory.
    pub path: Option<PathBuf>,
    pub placement: Placement,
    /// The names of its sources, joined by commas.
    pub source: String,
    pub version: Option<String>,
    pub runtime: Option<RuntimeName>,
    /// The Unix time at which the target's counters were zero. It does not change when the exporter
    /// restarts.
    pub started: Option<f64>,
    /// Tells this target from every other since the host booted. It does not change when the
    /// exporter restarts.
    pub fingerprint: String,
    /// The results of the operator's lookups. A lookup that found nothing is left out.
    pub looked_up: Vec<(Lookup, String)>,
    /// The labels that `[[target]]` tables add, sorted by name.
    pub labels: Labels,
    /// What more could be read, and how. Unlike a problem, it is shown only to people.
    pub hint: Option<Box<Problem>>,
}

/// A target's unique ID and identifying labels, with its metadata.
#[derive(Debug)]
pub struct Identity {
    /// Unique among the targets that are served, and the same after a restart of the process.
    pub id: String,
    /// The labels that every series of the target carries.
    pub labels: Labels,
    /// The same labels in the form of `LabelText`.
    pub rendered_labels: String,
    pub info: TargetInfo,
}

impl Identity {
    pub fn new(id: String, labels: Labels, info: TargetInfo) -> Self {
        Self {
            id,
            rendered_labels: render_labels(&labels),
            labels,
            info,
        }
    }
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
    /// Whether the exporter or the scraper uses this label to identify targets, so that a series
    /// must not use it for something else.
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
