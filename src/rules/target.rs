//! The `[[target]]` tables, which decide which targets are served, and under what name and labels.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, Error, MapAccess, Visitor};

use super::label_name::{LabelName, reserved_label_error};
use super::selector::Selector;
use crate::model::{Lookup, TargetInfo, label, names};

/// Labels that built-in series use. A target may not take these names, since dashboards depend on
/// the series keeping them.
const SERIES_LABELS: [&str; 16] = [
    "age",
    "area",
    "cause",
    "collector",
    "gc",
    "generation",
    "heap_refresh",
    "kind",
    "metric",
    "path",
    "pool",
    "reason",
    "source",
    "state",
    "vendor",
    "version",
];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [[target]] table")]
pub struct TargetRule {
    #[serde(rename = "match")]
    selector: Selector,
    action: Option<Action>,
    name: Option<Text>,
    labels: BTreeMap<TargetLabel, Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Include,
    Exclude,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "LabelName")]
struct TargetLabel(String);

impl TryFrom<LabelName> for TargetLabel {
    type Error = String;

    fn try_from(name: LabelName) -> Result<Self, String> {
        match name.0.as_str() {
            "namespace" | "pod" | "container" | "unit" => {}
            "process_name" => return Err("set `name` instead of the label `process_name`".into()),
            other if SERIES_LABELS.contains(&other) => {
                return Err(reserved_label_error(
                    other,
                    "is on some of the exporter's own series",
                ));
            }
            _ => name.check_not_identity()?,
        }
        Ok(Self(name.0))
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Text {
    Constant(String),
    LookedUp(Lookup),
}

impl Text {
    /// Returns the text for this target, or `None` if it is missing or empty.
    fn of(&self, info: &TargetInfo) -> Option<String> {
        let text = match self {
            Self::Constant(text) => text,
            Self::LookedUp(wanted) => &info.looked_up.iter().find(|(it, _)| it == wanted)?.1,
        };
        Some(names::shorten(text).to_owned()).filter(|text| !text.is_empty())
    }
}

impl TargetRule {
    pub fn lookups(&self) -> impl Iterator<Item = &Lookup> {
        let texts = self.name.iter().chain(self.labels.values());
        texts.filter_map(|text| match text {
            Text::LookedUp(lookup) => Some(lookup),
            Text::Constant(_) => None,
        })
    }

    pub fn label_names(&self) -> impl Iterator<Item = &str> {
        self.labels.keys().map(|name| name.0.as_str())
    }
}

/// The result of applying the `[[target]]` tables to one target.
#[derive(Debug, Default, PartialEq)]
pub struct Choice {
    pub info: TargetInfo,
    pub is_excluded: bool,
    /// The indexes of the tables that match.
    pub matched: Vec<usize>,
}

/// Applies the tables. Each is matched against the target as it was discovered, and a later table
/// overrides an earlier one.
pub fn choose(tables: &[TargetRule], found: &TargetInfo) -> Choice {
    let first_action = tables.iter().find_map(|table| table.action);
    let mut choice = Choice {
        info: found.clone(),
        is_excluded: first_action == Some(Action::Include),
        matched: Vec::new(),
    };
    let mut labels = BTreeMap::new();
    for (index, table) in tables.iter().enumerate() {
        if !table.selector.matches(found) {
            continue;
        }
        choice.matched.push(index);
        if let Some(action) = table.action {
            choice.is_excluded = action == Action::Exclude;
        }
        if let Some(name) = table.name.as_ref().and_then(|name| name.of(found)) {
            choice.info.name = name;
        }
        let values = table.labels.iter();
        labels.extend(values.filter_map(|(name, text)| Some((&name.0, text.of(found)?))));
    }
    let TargetInfo {
        placement,
        labels: added,
        ..
    } = &mut choice.info;
    for (name, value) in labels {
        match name.as_str() {
            "namespace" => placement.namespace = Some(value),
            "pod" => placement.pod = Some(value),
            "container" => placement.container = Some(value),
            "unit" => placement.unit = Some(value),
            _ => added.push(label(name.clone(), value)),
        }
    }
    choice
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextVisitor)
    }
}

struct TextVisitor;

impl<'de> Visitor<'de> for TextVisitor {
    type Value = Text;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text in quotes, { property = \"name\" } or { env = \"NAME\" }")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Text, E> {
        Ok(Text::Constant(text.into()))
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Text, M::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            property: Option<String>,
            env: Option<String>,
        }
        let Table { property, env } = Table::deserialize(MapAccessDeserializer::new(map))?;
        let (name, lookup): (_, fn(String) -> Lookup) = match (property, env) {
            (Some(name), None) => (name, Lookup::Property),
            (None, Some(name)) => (name, Lookup::Variable),
            _ => return Err(Error::custom("give either `property` or `env`")),
        };
        if name.is_empty()
            || name.starts_with(['-', '$'])
            || name.contains(['*', '?', '=', ' ', '\0'])
        {
            return Err(Error::custom(
                "give one exact name, with no wildcard, `-D`, `$` or `=`",
            ));
        }
        Ok(Text::LookedUp(lookup(name)))
    }
}
