use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use parking_lot::Mutex;
use serde::Deserialize;

use super::{Program, Run, project, tool};

#[derive(Clone, Debug, Deserialize)]
pub struct Sample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "number")]
    pub value: f64,
    pub help: String,
    pub kind: String,
}

/// As text, since JSON has no NaN.
fn number<'de, D: serde::Deserializer<'de>>(text: D) -> Result<f64, D::Error> {
    Ok(String::deserialize(text)?.parse().unwrap())
}

#[derive(Clone, Debug)]
pub struct Scrape(pub Vec<Sample>);

/// These have the labels of a service's first target too.
const OF_SERVICES: [&str; 5] = [
    "shm_target_running",
    "shm_target_expected",
    "shm_target_starts_total",
    "shm_target_exits_total",
    "shm_target_last_run_seconds",
];

static PARSER: LazyLock<Mutex<Program>> = LazyLock::new(|| {
    let mut python = tool("python3");
    python.arg(project("tests/programs/parse.py"));
    Mutex::new(Program::spawn(python))
});

impl Scrape {
    /// Fails unless Python's client accepts `body` and no series is repeated.
    #[track_caller]
    pub fn parse(format: &str, body: &str) -> Self {
        let answer = PARSER
            .lock()
            .ask(&serde_json::json!([format, body]).to_string());
        let samples: Result<Vec<Sample>, String> = serde_json::from_str(&answer).unwrap();
        let samples = samples.unwrap_or_else(|error| panic!("{error} in:\n{body}"));
        let mut seen = HashSet::new();
        for sample in &samples {
            assert!(
                seen.insert((&sample.name, &sample.labels)),
                "repeated: {sample:?}"
            );
        }
        Self(samples)
    }

    /// What `promtool check metrics` finds in text 0.0.4.
    pub fn complaints(body: &str) -> Vec<String> {
        let run = Run::of(tool("promtool").args(["check", "metrics"]), body);
        assert!(matches!(run.status, 0 | 3), "{run:#?}");
        run.stderr.lines().map(Into::into).collect()
    }

    /// The samples of the one target whose `shm_target_info` has this label.
    pub fn target(&self, name: &str, value: impl ToString) -> Option<Self> {
        let identity = |sample: &Sample| {
            ["process_name", "container", "unit", "slot"]
                .map(|name| sample.labels.get(name).cloned())
        };
        let has_label = |info: &&Sample| info.labels.get(name) == Some(&value.to_string());
        let wanted = identity(self.named("shm_target_info").find(has_label)?);
        Some(Self(
            self.0
                .iter()
                .filter(|sample| {
                    identity(sample) == wanted && !OF_SERVICES.contains(&&*sample.name)
                })
                .cloned()
                .collect(),
        ))
    }

    /// The samples of the service of this name, and of its processes.
    pub fn service(&self, name: &str) -> Self {
        let is_its = |it: &&Sample| it.labels.get("process_name").is_some_and(|it| it == name);
        Self(self.0.iter().filter(is_its).cloned().collect())
    }

    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Sample> {
        self.0.iter().filter(move |sample| sample.name == name)
    }

    /// `series` is a name, or `name{value,value}` with the values of any of its labels.
    #[track_caller]
    pub fn get(&self, series: &str) -> Option<f64> {
        let (name, value) = series
            .trim_end_matches('}')
            .split_once('{')
            .unwrap_or((series, ""));
        let is_wanted = |it: &&Sample| {
            let has = |value: &str| it.labels.values().any(|it| it == value);
            value.is_empty() || has(value) || value.split(',').all(has)
        };
        let found: Vec<_> = self.named(name).filter(is_wanted).collect();
        assert!(found.len() <= 1, "{series} is ambiguous: {found:#?}");
        found.first().map(|sample| sample.value)
    }

    #[track_caller]
    pub fn value(&self, series: &str) -> f64 {
        let Some(value) = self.get(series) else {
            panic!(
                "no {series} in {:?}",
                Vec::from_iter(self.0.iter().map(|it| (&it.name, &it.labels)))
            );
        };
        value
    }

    #[track_caller]
    pub fn assert_values(&self, expected: &[(&str, f64)]) {
        let found = expected
            .iter()
            .map(|&(series, _)| (series, self.value(series)));
        assert_eq!(Vec::from_iter(found), expected);
    }

    /// Each bound of a histogram with the count of that bucket alone, summed over its series.
    pub fn buckets(&self, name: &str) -> Vec<(f64, f64)> {
        let mut buckets: Vec<(f64, f64)> = Vec::new();
        let mut below = 0.0;
        for sample in self.named(&format!("{name}_bucket")) {
            let bound: f64 = sample.labels["le"].parse().unwrap();
            match buckets.iter_mut().find(|it| it.0 == bound) {
                Some((_, count)) => *count += sample.value - below,
                None => buckets.push((bound, sample.value - below)),
            }
            below = if bound.is_finite() { sample.value } else { 0.0 };
        }
        buckets
    }

    /// A label of `shm_target_info`.
    pub fn info(&self, label: &str) -> Option<&str> {
        Some(self.named("shm_target_info").next()?.labels.get(label)?)
    }

    pub fn reasons(&self) -> Vec<&str> {
        self.named("shm_target_problem")
            .map(|it| it.labels["reason"].as_str())
            .collect()
    }

    pub fn has_prefix(&self, prefix: &str) -> bool {
        self.0.iter().any(|sample| sample.name.starts_with(prefix))
    }
}
