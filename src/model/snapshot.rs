//! A snapshot is one read of every target. Every output is made from it and from nothing else.

use std::sync::Arc;
use std::time::Duration;

use super::{
    Distribution, Family, Identity, Label, Labels, Number, Problem, SemconvMapping, TargetInfo,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Number(Number),
    /// The sum and count of a histogram that has no buckets.
    Observations {
        sum: f64,
        count: i64,
    },
    Distribution(Arc<Distribution>),
    /// An info series with a label that changes from read to read.
    State(Box<Label>),
}

impl Value {
    /// The label of a state, unless a rule has given its series one of that name.
    pub fn state_beside(&self, labels: &[Label]) -> Option<&Label> {
        match self {
            Self::State(label) if labels.iter().all(|(name, _)| *name != label.0) => Some(label),
            _ => None,
        }
    }

    pub fn is_finite(&self) -> bool {
        match self {
            Self::Number(number) => number.as_f64().is_finite(),
            Self::Observations { sum, .. } => sum.is_finite(),
            Self::Distribution(histogram) => histogram.sum.is_finite(),
            Self::State(_) => true,
        }
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        Self::Number(number)
    }
}

impl From<Distribution> for Value {
    fn from(histogram: Distribution) -> Self {
        Self::Distribution(Arc::new(histogram))
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Number::Int(value).into()
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Number::Float(value).into()
    }
}

#[derive(Debug)]
pub struct Series {
    /// All series of one family share this allocation, across targets too.
    pub family: Arc<Family>,
    /// The series' own labels, without those that identify the target.
    pub labels: Labels,
}

/// A list of series, which outlives the snapshot, and their values in this snapshot.
#[derive(Clone, Debug)]
pub struct Section {
    pub series: Arc<[Series]>,
    pub values: Vec<Option<Value>>,
    /// In order, the index and the Unix time of each total that began later than its target.
    pub starts: Vec<(usize, f64)>,
}

impl Section {
    pub fn samples(&self) -> impl Iterator<Item = (&Series, &Value)> {
        let pairs = self.series.iter().zip(&self.values);
        pairs.filter_map(|(series, value)| Some((series, value.as_ref()?)))
    }
}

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

#[derive(Debug)]
pub struct TargetSnapshot {
    pub identity: Arc<Identity>,
    pub state: State,
    pub problems: Arc<[Problem]>,
    pub sections: Vec<Section>,
    /// When the read ended, in Unix time, and how long it took.
    pub time: f64,
    pub read_time: Duration,
}

impl TargetSnapshot {
    pub fn samples(&self) -> impl Iterator<Item = (&Series, &Value)> {
        self.sections.iter().flat_map(Section::samples)
    }
}

/// No two series in a snapshot have the same name and labels, once identity is added.
#[derive(Default)]
pub struct Snapshot {
    pub targets: Vec<TargetSnapshot>,
    /// The daemon's report on itself.
    pub own: Vec<Section>,
    /// Reads of a region that have failed since the daemon started.
    pub read_failures: u64,
    pub matches: Matches,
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
        let is_its =
            |it: &&SemconvMapping| info.source.split(',').any(|source| source == it.source);
        self.semconv_mappings.iter().map(|it| &**it).filter(is_its)
    }
}

/// How much each table of the configuration matches.
#[derive(Debug, Default)]
pub struct Matches {
    /// For each `[[target]]`, how many targets.
    pub targets: Vec<usize>,
    /// For each `[[rule]]`, how many series.
    pub rules: Vec<usize>,
}

impl Matches {
    /// Zero counts for that many tables of each kind.
    pub fn none(targets: usize, rules: usize) -> Self {
        let (targets, rules) = (vec![0; targets], vec![0; rules]);
        Self { targets, rules }
    }

    pub fn add(&mut self, other: &Self) {
        let targets = self.targets.iter_mut().zip(&other.targets);
        for (total, count) in targets.chain(self.rules.iter_mut().zip(&other.rules)) {
            *total += count;
        }
    }

    /// Each table's name, number and count.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, usize, usize)> {
        let tables = [("target", &self.targets), ("rule", &self.rules)].into_iter();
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
