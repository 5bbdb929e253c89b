//! A target's metadata, and the identity that tells it from other targets.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;

use super::{Interner, Labels, LaunchDigest, Problem, keyed_hash, render_labels};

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

/// Something about a process that the operator asks for exactly. Nothing else from a process's options
/// or environment can reach a label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// A property that is set on the command line as `-Dname=value`.
    Property(String),
    Variable(String),
    WorkingDirectory,
    /// Its result is empty, and is there if the process listens on this TCP port.
    Port(u16),
}

/// The values of OpenTelemetry's `process.runtime.*` attributes.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct RuntimeName {
    pub name: String,
    pub version: Option<String>,
    pub description: Option<String>,
}

impl RuntimeName {
    /// Returns the equal name of another target, or else this one.
    pub fn intern(self) -> Arc<Self> {
        static NAMES: Interner<RuntimeName> = Interner::new();
        NAMES.intern(keyed_hash(&self), Arc::new(self))
    }
}

/// What is known about a target apart from its counters.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetInfo {
    pub name: String,
    /// With `labels.naming = "service"`, the name that replaces the program's, if one was found.
    pub service_name: Option<String>,
    /// Whether it is left out unless a table names it. That is so for a runtime's own tools, and for a process
    /// whose only counters are in memory that we may not read.
    pub is_optional: bool,
    pub launch: LaunchDigest,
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
    pub runtime: Option<Arc<RuntimeName>>,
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
    /// Why its name or a label may not be the one that the operator expects.
    pub notes: Vec<&'static str>,
}

impl TargetInfo {
    pub fn has_source(&self, name: &str) -> bool {
        self.source.split(',').any(|it| it == name)
    }

    pub fn result_of(&self, lookup: &Lookup) -> Option<&str> {
        let (_, result) = self.looked_up.iter().find(|(it, _)| it == lookup)?;
        Some(result)
    }
}

/// A target's unique ID and identifying labels, with its metadata.
#[derive(Clone, Debug)]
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
