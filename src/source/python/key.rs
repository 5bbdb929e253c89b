//! Parses the JSON keys of entries. Each distinct key is parsed once for the whole directory.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value as Json;

use super::file_name::{Class, FileName, Mode};
use crate::model::{Kind, Labels, MAX_LABELS, label, names, published_labels, rename_to_exported};

/// The label for a worker's ID. The library calls it `pid`, which is one of our identity labels.
const WORKER_LABEL: &str = "exported_pid";

/// Which number of its series a key holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Value,
    Sum,
    Count,
    /// A histogram bucket. Ruby's are cumulative, and Python's are not.
    Bucket {
        bound: f64,
        is_cumulative: bool,
    },
}

#[derive(Debug)]
pub struct Key {
    /// The key's index among the directory's merged values.
    pub index: usize,
    pub text: Box<[u8]>,
    pub class: Class,
    pub family: String,
    pub labels: Labels,
    pub role: Role,
    pub help: String,
    /// A hash that is equal for keys that differ only in their JSON spelling or help.
    pub sample: u64,
}

impl Key {
    /// How much the key counts against the limit on series. A long key counts as several.
    pub fn weight(&self) -> usize {
        1 + self.text.len() / 512
    }

    /// Parses `[family, sample, {labels}]`, with optional help after it, or
    /// `[family, sample, [names], [values]]`.
    pub fn parse(text: &[u8], file: &FileName) -> Option<Self> {
        let json = without_lone_surrogates(&String::from_utf8_lossy(text));
        let items: Vec<Json> = serde_json::from_str(&json).ok()?;
        let (mut pairs, help, is_ruby): (Vec<_>, _, _) = match items.get(2..)? {
            [Json::Object(labels), help @ ..] => {
                let pairs = labels
                    .iter()
                    .map(|(name, value)| (name.clone(), scalar(value)));
                (pairs.collect(), help.first().and_then(Json::as_str), false)
            }
            [Json::Array(names), Json::Array(values)] if names.len() == values.len() => {
                let pairs = names.iter().map(scalar).zip(values.iter().map(scalar));
                (pairs.collect(), None, is_compact(&json))
            }
            _ => return None,
        };
        let (family, sample) = (items[0].as_str()?, items[1].as_str()?);
        let (family, role) = match (file.class, sample.strip_prefix(family)) {
            (Class::Counter, _) => (sample.strip_suffix("_total").unwrap_or(sample), Role::Value),
            (Class::Gauge(_), _) => (sample, Role::Value),
            (_, Some("_sum")) => (family, Role::Sum),
            (_, Some("_count")) => (family, Role::Count),
            (Class::Histogram, Some("_bucket")) => {
                let (_, bound) = pairs.remove(pairs.iter().rposition(|(name, _)| name == "le")?);
                // Adding zero turns -0 into 0, so that the two are one bound.
                let bound = bound
                    .parse()
                    .ok()
                    .filter(|&it: &f64| it > f64::NEG_INFINITY)?
                    + 0.0;
                let is_cumulative = is_ruby;
                (
                    family,
                    Role::Bucket {
                        bound,
                        is_cumulative,
                    },
                )
            }
            _ => return None,
        };
        if pairs.len() > MAX_LABELS {
            return None;
        }
        pairs.sort();
        let pairs = pairs.iter().map(|(name, value)| (&**name, &**value));
        let mut labels = published_labels(pairs, kind(file.class));
        if file.class == Class::Gauge(Mode::All) {
            // Ruby appends `-<number>` to tell apart the files of one worker.
            let worker = file
                .id
                .rsplit_once('-')
                .filter(|_| is_ruby)
                .map_or(&*file.id, |it| it.0);
            rename_to_exported(&mut labels, WORKER_LABEL);
            labels.push(label(WORKER_LABEL, worker.to_owned()));
        }
        let class_and_role = format!("{:?}{role:?}", file.class);
        let parts = labels.iter().flat_map(|(name, value)| [&**name, &**value]);
        Some(Self {
            index: 0,
            text: text.into(),
            class: file.class,
            sample: names::stable_hash([&class_and_role, family].into_iter().chain(parts)),
            family: family.into(),
            labels,
            role,
            help: names::legal_help(help.unwrap_or_default()),
        })
    }
}

pub fn kind(class: Class) -> Kind {
    match class {
        Class::Counter => Kind::Counter,
        Class::Gauge(_) => Kind::Gauge,
        Class::Histogram | Class::Summary => Kind::Histogram,
    }
}

fn scalar(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        Json::Null => String::new(),
        other => other.to_string(),
    }
}

/// Tells Ruby's JSON from Python's: Python puts a space after each comma, and Ruby does not.
fn is_compact(json: &str) -> bool {
    let items = json.get(1..).unwrap_or_default();
    let mut first = serde_json::Deserializer::from_str(items).into_iter::<String>();
    first.next().is_some() && !items[first.byte_offset()..].starts_with(", ")
}

/// Replaces escaped lone surrogates with U+FFFD. Python writes them, but `serde_json` rejects them.
fn without_lone_surrogates(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut repaired, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(start) = rest.find('\\') {
        repaired.push_str(&rest[..start]);
        rest = &rest[start..];
        let (length, replacement) = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, None),
            (Some(0xd800..0xe000), _) => (6, Some("\u{fffd}")),
            _ => (rest.ceil_char_boundary(2), None),
        };
        repaired.push_str(replacement.unwrap_or(&rest[..length]));
        rest = &rest[length..];
    }
    repaired + rest
}

type ByText = HashMap<Box<[u8]>, Arc<Key>>;

/// The keys of all files in a directory.
#[derive(Default)]
pub struct Keys {
    /// The keys by class, and also by worker for gauges that have a series for each worker.
    known: HashMap<(Class, String), ByText>,
    free: Vec<usize>,
    pub weight: usize,
    /// One more than the highest index ever given out.
    pub end: usize,
    /// Whether keys were added or removed since the schema was last built.
    pub have_changed: bool,
}

impl Keys {
    pub fn iter(&self) -> impl Iterator<Item = &Key> {
        self.known
            .values()
            .flat_map(HashMap::values)
            .map(|key| &**key)
    }

    pub fn get(&self, text: &[u8], file: &FileName) -> Option<Arc<Key>> {
        self.known.get(&scope(file))?.get(text).cloned()
    }

    pub fn add(&mut self, mut key: Key, file: &FileName) -> Arc<Key> {
        let known = self.known.entry(scope(file)).or_default();
        Arc::clone(known.entry(key.text.clone()).or_insert_with(|| {
            key.index = self.free.pop().unwrap_or(self.end);
            (self.end, self.have_changed) = (self.end.max(key.index + 1), true);
            self.weight += key.weight();
            Arc::new(key)
        }))
    }

    /// Removes the keys that no file or retained total refers to.
    pub fn remove_unused(&mut self) {
        let before = self.free.len();
        self.known.retain(|_, keys| {
            let unused = keys.extract_if(|_, key| Arc::strong_count(key) == 1);
            for (_, key) in unused {
                self.free.push(key.index);
                self.weight -= key.weight();
            }
            !keys.is_empty()
        });
        self.have_changed |= self.free.len() > before;
    }
}

fn scope(file: &FileName) -> (Class, String) {
    match file.class {
        Class::Gauge(Mode::All) => (file.class, file.id.clone()),
        class => (class, String::new()),
    }
}
