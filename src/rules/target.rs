//! The `[[target]]` tables, which decide which targets are served, and under what name and labels.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, Error, MapAccess, Visitor};

use super::label_name::{LabelName, reserved_label_error};
use super::pattern::Pattern;
use super::selector::{Selector, check_lookup_name};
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

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Table")]
pub struct TargetRule(Table);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [[target]] table")]
struct Table {
    #[serde(rename = "match")]
    selector: Selector,
    action: Option<Action>,
    name: Option<Text>,
    labels: BTreeMap<TargetLabel, Text>,
    expect: Option<Count>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Count(u32);

impl TryFrom<toml::Value> for Count {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        value
            .try_into()
            .map(Self)
            .map_err(|_| "give the number of processes that should run, as in expect = 1")
    }
}

impl TryFrom<Table> for TargetRule {
    type Error = &'static str;

    fn try_from(table: Table) -> Result<Self, Self::Error> {
        match table.expect {
            Some(_) if table.action == Some(Action::Exclude) => {
                Err("a target that is excluded cannot be expected; remove `expect` or `action`")
            }
            Some(_) if table.known_name().is_none() => Err(
                "`expect` needs a name that is known before any process runs; add one, as in name = \"orders\"",
            ),
            _ => Ok(Self(table)),
        }
    }
}

impl Table {
    /// The name of its targets, if that does not depend on the target.
    fn known_name(&self) -> Option<&str> {
        match &self.name {
            Some(Text::Constant(name)) => Some(names::shorten(name)).filter(|it| !it.is_empty()),
            Some(Text::LookedUp(_)) => None,
            None => self.selector.name.as_ref()?.as_literal(),
        }
    }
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
            Self::LookedUp(wanted) => info.result_of(wanted)?,
        };
        Some(names::shorten(text).to_owned()).filter(|text| !text.is_empty())
    }
}

impl TargetRule {
    pub fn selector(&self) -> &Selector {
        &self.0.selector
    }

    pub fn lookups(&self) -> impl Iterator<Item = Lookup> {
        let texts = self.0.name.iter().chain(self.0.labels.values());
        let of_texts = texts.filter_map(|text| match text {
            Text::LookedUp(lookup) => Some(lookup.clone()),
            Text::Constant(_) => None,
        });
        of_texts.chain(self.0.selector.lookups())
    }

    pub fn label_names(&self) -> impl Iterator<Item = &str> {
        self.0.labels.keys().map(|name| name.0.as_str())
    }
}

/// The result of applying the `[[target]]` tables to one target.
#[derive(Debug, Default, PartialEq)]
pub struct Choice {
    pub info: TargetInfo,
    pub is_excluded: bool,
    /// The indexes of the tables that match.
    pub matched: Vec<usize>,
    /// The index of the last of them that has `expect`.
    pub expected_by: Option<usize>,
}

/// Applies the tables. Each is matched against the target as it was discovered, and a later table
/// overrides an earlier one.
pub fn choose(tables: &[TargetRule], found: &TargetInfo) -> Choice {
    apply(tables, found, None)
}

/// Yields the index of each table with `expect`, its count, and what the tables make of a target of
/// which only that name is known.
pub fn expected_services(tables: &[TargetRule]) -> impl Iterator<Item = (usize, u32, TargetInfo)> {
    tables
        .iter()
        .enumerate()
        .filter_map(|(index, TargetRule(table))| {
            let (Count(count), name) = (table.expect?, table.known_name()?);
            let matched_name = table.selector.name.as_ref().and_then(Pattern::as_literal);
            let found = TargetInfo {
                name: matched_name.unwrap_or(name).into(),
                ..TargetInfo::default()
            };
            Some((index, count, apply(tables, &found, Some(index)).info))
        })
}

/// The table with the index `forced` counts as matching.
fn apply(tables: &[TargetRule], found: &TargetInfo, forced: Option<usize>) -> Choice {
    let first_action = tables.iter().find_map(|table| table.0.action);
    let mut choice = Choice {
        info: found.clone(),
        is_excluded: first_action == Some(Action::Include),
        ..Choice::default()
    };
    if let Some(name) = &found.service_name {
        choice.info.name.clone_from(name);
    }
    let (mut labels, mut is_named) = (BTreeMap::new(), false);
    for (index, TargetRule(table)) in tables.iter().enumerate() {
        if forced != Some(index) && !table.selector.matches(found) {
            continue;
        }
        choice.matched.push(index);
        is_named |= table.selector.name.is_some();
        if table.expect.is_some() {
            choice.expected_by = Some(index);
        }
        if let Some(action) = table.action {
            choice.is_excluded = action == Action::Exclude;
        }
        if let Some(name) = table.name.as_ref().and_then(|name| name.of(found)) {
            choice.info.name = name;
        }
        let values = table.labels.iter();
        labels.extend(values.filter_map(|(name, text)| Some((&name.0, text.of(found)?))));
    }
    choice.is_excluded |= found.is_optional && !is_named;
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
        check_lookup_name(&name).map_err(Error::custom)?;
        Ok(Text::LookedUp(lookup(name)))
    }
}
