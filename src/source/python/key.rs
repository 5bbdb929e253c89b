//! Parses the JSON key of an entry.

use std::mem::discriminant;
use std::sync::Arc;

use serde_json::Value as Json;

use super::file_name::{Class, FileName, Mode};
use crate::model::{
    Kind, MAX_LABELS, Utf8Label, keyed_hash, label, names, published_labels, rename_to_exported,
    render_labels,
};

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

/// What the keys of one metric have in common.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Metric {
    pub name: String,
    pub class: Class,
    /// For a counter of Ruby's, what its declared name has after `name`. There `x` and `x_total` are two metrics.
    pub ruby_ending: Option<&'static str>,
    pub help: String,
    pub utf8_labels: Vec<Utf8Label>,
    /// The text that its keys begin with, by which they can be told without being parsed.
    pub prefix: Box<[u8]>,
}

/// A parsed key. Its text is not kept, since the keyed hash stands for it.
#[derive(Debug)]
pub struct Key {
    /// The key's index among the directory's merged values.
    pub index: u32,
    /// How much the key counts against the limit on series. A long key counts as several.
    pub weight: u32,
    pub hash: u64,
    pub metric: Arc<Metric>,
    /// The labels in the form of `LabelText`.
    pub labels: Box<str>,
    pub role: Role,
    /// A hash that is equal for keys that differ only in their JSON spelling or help.
    pub sample: u64,
}

/// The hash that stands for a key's text. Gauges that have a series for each worker differ by file.
pub fn hash_of(text: &[u8], file: &FileName) -> u64 {
    let worker = (file.class == Class::Gauge(Mode::All)).then_some(&file.id);
    keyed_hash((text, file.class, worker))
}

/// The start of a key, up to the end of its first string.
pub fn prefix_of(text: &[u8]) -> &[u8] {
    let end = text.windows(2).position(|it| it == b"\",");
    &text[..end.unwrap_or(text.len())]
}

impl Key {
    /// An estimate that includes its place in the map of keys, and its merged values.
    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + 160 + self.labels.len()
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
        let utf8_labels = Utf8Label::among(pairs.clone().map(|it| it.0));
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
        let labels = render_labels(&labels);
        let bound = match role {
            Role::Bucket {
                bound,
                is_cumulative,
            } => Some((bound.to_bits(), is_cumulative)),
            _ => None,
        };
        let ending = if sample.ends_with("_total") {
            "_total"
        } else {
            ""
        };
        let ruby_ending = (is_ruby && file.class == Class::Counter).then_some(ending);
        Some(Self {
            index: 0,
            weight: 1 + (text.len() / 512) as u32,
            hash: hash_of(text, file),
            sample: keyed_hash((
                file.class,
                discriminant(&role),
                bound,
                family,
                ruby_ending == Some(""),
                &labels,
            )),
            labels: labels.into(),
            role,
            metric: Arc::new(Metric {
                name: family.into(),
                class: file.class,
                ruby_ending,
                utf8_labels,
                help: names::legal_help(help.unwrap_or_default()),
                prefix: prefix_of(text).into(),
            }),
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
