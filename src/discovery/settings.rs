//! The `[discovery]` table of the configuration.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use crate::model::Interval;
use crate::procfs::KubeletLogs;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Settings {
    pub processes: bool,
    pub read_memory: bool,
    pub directories: Vec<PathBuf>,
    pub interval: Interval<100>,
    pub keep_ended: Interval<0>,
    pub pod_logs: PathBuf,
    pub container_logs: PathBuf,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            processes: true,
            read_memory: true,
            directories: Vec::new(),
            interval: Interval(Duration::from_secs(2)),
            keep_ended: Interval(Duration::from_secs(15 * 60)),
            pod_logs: "/var/log/pods".into(),
            container_logs: "/var/log/containers".into(),
        }
    }
}

impl Settings {
    pub(super) fn kubelet_logs(&self) -> KubeletLogs {
        KubeletLogs {
            pods: self.pod_logs.clone(),
            containers: self.container_logs.clone(),
        }
    }
}
