//! The parts of the configuration that belong to a source, and what they say about one target.

use std::sync::Arc;

use serde::Deserialize;

use super::{Reader, hotspot, xtensa};
use crate::model::{SeriesList, TargetInfo};
use crate::procfs::Program;

/// The sources' sections of the file.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub(super) hotspot: hotspot::Settings,
    pub(super) xtensa: xtensa::Devices,
    /// One for each `[[target]]`.
    #[serde(skip)]
    pub targets: Vec<TargetSettings>,
}

/// The sources' keys of one `[[target]]`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct TargetSettings {
    pub(super) hotspot: hotspot::TargetSettings,
}

impl TargetSettings {
    pub const KEYS: &[&str] = &["hotspot"];
}

impl Settings {
    pub const SECTIONS: &[&str] = &["hotspot", "xtensa"];

    /// `matched` are the indexes of the `[[target]]` tables that match the target. The last one wins.
    pub fn metric_names(&self, target: &TargetInfo, matched: &[usize]) -> MetricNames {
        let mut tables = matched.iter().rev().filter_map(|&it| self.targets.get(it));
        let names = tables.find_map(|it| it.hotspot.names);
        MetricNames(
            Some(names.unwrap_or(self.hotspot.names)).filter(|_| target.has_source(hotspot::NAME)),
        )
    }
}

/// Which names one target's series get, where its source offers a choice. Rules come after it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MetricNames(Option<hotspot::Names>);

impl MetricNames {
    pub fn apply(self, list: Arc<SeriesList>) -> Arc<SeriesList> {
        self.0.and_then(|it| it.apply(&list)).map_or(list, Arc::new)
    }

    /// Opens the reader of the series that exist only under these names, if there are any.
    pub fn reader(self, program: &Arc<Program>) -> Option<Box<dyn Reader>> {
        self.0?.reader(program)
    }
}
