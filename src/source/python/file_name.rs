//! Parses file names of the form `<kind>[_<mode>]_<id>.db`. A metric's type and a gauge's mode are
//! stored nowhere else.

use std::ffi::OsStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    Histogram,
    Summary,
    Counter,
    Gauge(Mode),
}

/// How the workers' values of a gauge are merged. The prefix `live` is ignored, since it only tells
/// the application to delete the file when its worker dies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    Sum,
    Min,
    Max,
    MostRecent,
    All,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FileName {
    pub class: Class,
    /// Usually a pid, but the application may choose any text.
    pub id: String,
}

impl Class {
    pub fn accumulates(self) -> bool {
        !matches!(self, Self::Gauge(_))
    }
}

impl FileName {
    pub fn parse(name: &OsStr) -> Option<Self> {
        let (kind, rest) = name.to_str()?.strip_suffix(".db")?.split_once('_')?;
        let (class, id) = match kind {
            "counter" => (Class::Counter, rest),
            "histogram" => (Class::Histogram, rest),
            "summary" => (Class::Summary, rest),
            "gauge" => {
                let (mode, id) = rest.split_once('_')?;
                let mode = match mode.strip_prefix("live").unwrap_or(mode) {
                    "sum" => Mode::Sum,
                    "min" => Mode::Min,
                    "max" => Mode::Max,
                    "mostrecent" => Mode::MostRecent,
                    "all" => Mode::All,
                    _ => return None,
                };
                (Class::Gauge(mode), id)
            }
            _ => return None,
        };
        (!id.is_empty()).then(|| Self {
            class,
            id: id.into(),
        })
    }

    /// Whether the application moves dead workers' totals into this file.
    pub fn is_archive(&self) -> bool {
        ["archive", "aggregat", "merge"]
            .iter()
            .any(|word| self.id.contains(word))
    }
}
