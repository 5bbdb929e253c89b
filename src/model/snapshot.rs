//! A snapshot is one read of every target. Every output is made from it and from nothing else.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::{Identity, LabelText, Problem, Sample, Section, SemconvMapping, TargetInfo, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Up,
    Down,
    /// The process is too young to have a region. It has no series yet, so that a start is no outage.
    Starting,
    /// A file that its writer left behind. It has no series.
    Stale,
    /// A `[[target]]` leaves it out. It has no series.
    Excluded,
    /// It is past `limits.targets`. It has no series.
    Refused,
}

impl State {
    pub const ALL: [Self; 6] = [
        Self::Up,
        Self::Down,
        Self::Starting,
        Self::Stale,
        Self::Excluded,
        Self::Refused,
    ];

    pub fn is_served(self) -> bool {
        matches!(self, Self::Up | Self::Down)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::Down => "down",
            Self::Starting => "starting",
            Self::Stale => "stale",
            Self::Excluded => "excluded",
            Self::Refused => "refused",
        }
    }
}

/// A JVM has up to four: its status, its region, its memory and its process.
pub type Sections = SmallVec<[Section; 4]>;

#[derive(Debug)]
pub struct TargetSnapshot {
    pub identity: Arc<Identity>,
    pub state: State,
    pub problems: Arc<[Problem]>,
    pub sections: Sections,
    /// When the read ended, in Unix time, and how long it took.
    pub time: f64,
    pub read_time: Duration,
    /// The memory that the target is estimated to need, whether or not it gets it.
    pub memory_bytes: usize,
    /// Whether one of its series' labels got the prefix `exported_` although the target has no such label.
    pub has_needless_renames: bool,
}

impl TargetSnapshot {
    /// The samples of the family with this name.
    pub fn named(&self, name: &str) -> impl Iterator<Item = Sample<'_>> {
        self.sections.iter().flat_map(move |it| it.named(name))
    }

    /// The labels and the value of each series of a gauge or a counter.
    pub fn numbers(&self, name: &str) -> impl Iterator<Item = (LabelText<'_>, f64)> {
        self.named(name).filter_map(|sample| match *sample.value {
            Value::Number(number) => Some((sample.labels, number.as_f64())),
            _ => None,
        })
    }

    /// The sum of those series, if there are any.
    pub fn sum(&self, name: &str) -> Option<f64> {
        self.numbers(name).map(|it| it.1).reduce(|a, b| a + b)
    }

    /// The sum of those among them whose `label` has a value that `is_wanted` accepts.
    pub fn sum_where(
        &self,
        name: &str,
        label: &str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Option<f64> {
        let wanted = self
            .numbers(name)
            .filter(|it| it.0.get(label).is_some_and(|it| is_wanted(&it)));
        wanted.map(|it| it.1).reduce(|a, b| a + b)
    }

    /// Gives its series the UTF-8 names that their program chose, if those are offered.
    pub fn use_utf8_names(&mut self) {
        for section in &mut self.sections {
            if let Some(table) = section.table.utf8.clone() {
                section.table = table;
            }
        }
    }

    /// How many of its series have a value.
    pub fn series_count(&self) -> usize {
        self.sections.iter().map(Section::series_count).sum()
    }

    /// The memory that it keeps in use if it outlives its target.
    pub fn heap_bytes(&self) -> usize {
        const IDENTITY_AND_STATUS: usize = 1024;
        IDENTITY_AND_STATUS + self.sections.iter().map(Section::heap_bytes).sum::<usize>()
    }
}

/// No two series in a snapshot have the same name and labels, once identity is added.
#[derive(Default)]
pub struct Snapshot {
    pub targets: Vec<TargetSnapshot>,
    /// The series that outlive every target: the services', and the daemon's report on itself.
    pub own: Vec<Section>,
    /// The services that are expected, and have no process.
    pub missing_services: Vec<Arc<Identity>>,
    /// Reads of a region that have failed since the daemon started.
    pub read_failures: u64,
    pub matches: Matches,
    pub memory: MemoryUse,
    /// Whether a format that has native histograms should use them.
    pub native_histograms: bool,
    pub semconv_mappings: Arc<[Arc<SemconvMapping>]>,
    /// Targets whose last values were dropped before a push took them.
    pub ended_targets_lost: u64,
    /// When the snapshot's configuration took effect, in Unix time.
    pub configured: f64,
}

impl Snapshot {
    pub fn semconv_mappings_of(&self, info: &TargetInfo) -> impl Iterator<Item = &SemconvMapping> {
        let is_its = |it: &&SemconvMapping| info.has_source(it.source);
        self.semconv_mappings.iter().map(|it| &**it).filter(is_its)
    }
}

/// How `limits.memory` is used.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryUse {
    pub limit: usize,
    /// What the targets that are served are estimated to need, and the most that they may.
    pub of_targets: usize,
    pub limit_of_targets: usize,
    /// How many targets have given way to `limits.series`, and to `limits.memory`.
    pub limited_targets: [usize; 2],
}

/// How much each table of the configuration matches.
#[derive(Debug, Default)]
pub struct Matches {
    /// For each `[[target]]`, how many targets.
    pub targets: Vec<usize>,
    /// For each `[[rule]]`, how many series.
    pub rules: Vec<usize>,
    /// For each `[[field]]`, how many targets whose memory is read.
    pub fields: Vec<usize>,
}

impl Matches {
    /// Zero counts for that many tables of each kind.
    pub fn none(targets: usize, rules: usize, fields: usize) -> Self {
        Self {
            targets: vec![0; targets],
            rules: vec![0; rules],
            fields: vec![0; fields],
        }
    }

    pub fn add(&mut self, other: &Self) {
        let totals = self.targets.iter_mut().zip(&other.targets);
        let totals = totals.chain(self.rules.iter_mut().zip(&other.rules));
        for (total, count) in totals.chain(self.fields.iter_mut().zip(&other.fields)) {
            *total += count;
        }
    }

    /// Each table's name, number and count.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, usize, usize)> {
        let tables = [
            ("target", &self.targets),
            ("rule", &self.rules),
            ("field", &self.fields),
        ]
        .into_iter();
        tables.flat_map(|(table, counts)| {
            (1..)
                .zip(counts)
                .map(move |(number, &count)| (table, number, count))
        })
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let unmatched = self.iter().filter(|&(.., count)| count == 0);
        unmatched.map(|(table, number, _)| format!("[[{table}]] number {number} matches nothing"))
    }
}
