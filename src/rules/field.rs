//! Parses a `[[field]]` table.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::edit::RULE_ORIGIN;
use super::rule::{Factor, SeriesLabel, check_metric_name};
use super::selector::Selector;
use crate::model::{Family, Field, FieldPath, Kind, Lookup, Scale, TargetInfo, label};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Table")]
pub struct FieldRule {
    target: Selector,
    pub field: Field,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[field]] table")]
struct Table {
    #[serde(default)]
    target: Selector,
    path: Option<FieldPath>,
    name: Option<Name>,
    help: Option<String>,
    #[serde(rename = "type")]
    kind: Option<Type>,
    scale: Option<Factor>,
    #[serde(default)]
    labels: BTreeMap<SeriesLabel, String>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Name(String);

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        check_metric_name(&name).map(|()| Self(name))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Type {
    Counter,
    Gauge,
}

impl TryFrom<Table> for FieldRule {
    type Error = &'static str;

    fn try_from(table: Table) -> Result<Self, Self::Error> {
        let path = table
            .path
            .ok_or("give a field its `path`; `shm_exporter fields --pid N` lists them")?;
        let Name(name) = table.name.ok_or("give a field the `name` of its metric")?;
        let (kind, name) = match table.kind {
            Some(Type::Counter) => (Kind::Counter, name.strip_suffix("_total").unwrap_or(&name)),
            Some(Type::Gauge) | None => (Kind::Gauge, &*name),
        };
        let help = table
            .help
            .as_deref()
            .unwrap_or("A number from the program's heap.");
        let labels = table
            .labels
            .into_iter()
            .filter(|(_, value)| !value.is_empty());
        let field = Field {
            path,
            family: Family::foreign(kind, "", help, RULE_ORIGIN).renamed(name),
            labels: labels.map(|(name, value)| label(name.0, value)).collect(),
            scale: table.scale.map_or(Scale::ONE, |it| Scale::ONE.times(it.0)),
        };
        let target = table.target;
        Ok(Self { target, field })
    }
}

impl FieldRule {
    pub fn selector(&self) -> &Selector {
        &self.target
    }

    pub fn lookups(&self) -> impl Iterator<Item = Lookup> {
        self.target.lookups()
    }

    pub fn applies_to(&self, info: &TargetInfo) -> bool {
        self.target.matches(info)
    }
}
