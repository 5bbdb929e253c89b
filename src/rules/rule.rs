//! Parses a `[[rule]]` table, and checks everything that can be checked without a target.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::label_name::{LabelName, is_name_char};
use super::pattern::Pattern;
use super::selector::Selector;
use super::template::Template;
use crate::model::{Buckets, Kind, Lookup, keyed_hash, names};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Table")]
pub struct Rule {
    pub(super) pattern: Pattern,
    /// Whether the pattern is for raw counters, and not for series.
    pub(super) is_for_raw: bool,
    pub(super) table: Table,
    /// A keyed hash of the whole rule, so that targets under equal rules can share the result.
    pub(super) hash: u64,
}

impl Rule {
    pub fn selector(&self) -> &Selector {
        &self.table.target
    }

    pub fn lookups(&self) -> impl Iterator<Item = Lookup> {
        self.table.target.lookups()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [[rule]] table")]
pub(super) struct Table {
    counter: Option<Pattern>,
    series: Option<Pattern>,
    pub with_labels: BTreeMap<String, Pattern>,
    pub target: Selector,
    pub action: Option<Action>,
    pub name: Option<MetricName>,
    pub help: Option<Template>,
    #[serde(rename = "type")]
    pub kind: Option<Type>,
    pub scale: Option<Factor>,
    pub labels: BTreeMap<SeriesLabel, Template>,
    pub buckets: Option<Buckets>,
    pub count: Option<Template>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Action {
    Export,
    Drop,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Type {
    Counter,
    Gauge,
    Histogram,
}

impl From<Type> for Kind {
    fn from(kind: Type) -> Self {
        match kind {
            Type::Counter => Self::Counter,
            Type::Gauge => Self::Gauge,
            Type::Histogram => Self::Histogram,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Template")]
pub(super) struct MetricName(pub Template);

impl TryFrom<Template> for MetricName {
    type Error = &'static str;

    fn try_from(template: Template) -> Result<Self, Self::Error> {
        check_metric_name(&template.with_placeholders()).map(|()| Self(template))
    }
}

pub(super) fn check_metric_name(name: &str) -> Result<(), &'static str> {
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || !name.chars().all(is_name_char) {
        Err("this is no metric name; use letters, digits and `_`, starting with a letter")
    } else if names::is_reserved(name) {
        Err("`shm_target_` and `shm_exporter_` are the exporter's own; choose another prefix")
    } else {
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "LabelName")]
pub(super) struct SeriesLabel(pub String);

impl TryFrom<LabelName> for SeriesLabel {
    type Error = String;

    fn try_from(name: LabelName) -> Result<Self, String> {
        name.check_not_identity().map(|()| Self(name.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Factor(pub f64);

impl TryFrom<f64> for Factor {
    type Error = &'static str;

    fn try_from(factor: f64) -> Result<Self, Self::Error> {
        match factor.is_normal() && factor > 0.0 {
            true => Ok(Self(factor)),
            false => Err("give a finite factor above 0, such as 0.001 for milliseconds"),
        }
    }
}

impl TryFrom<Table> for Rule {
    type Error = String;

    fn try_from(mut table: Table) -> Result<Self, String> {
        let (pattern, is_for_raw) =
            match (table.counter.take(), table.series.take()) {
                (Some(pattern), None) => (pattern, true),
                (None, Some(pattern)) => (pattern, false),
                _ => return Err(
                    "give a rule either `counter`, for raw counters, or `series`, for metric names"
                        .into(),
                ),
            };
        let name = table.name.as_ref().map(|name| &name.0);
        let others = table
            .help
            .iter()
            .chain(&table.count)
            .chain(table.labels.values());
        let templates: Vec<_> = name.into_iter().chain(others).collect();
        templates
            .iter()
            .try_for_each(|it| it.check_against(&pattern))?;

        let edits = !templates.is_empty()
            || table.kind.is_some()
            || table.scale.is_some()
            || table.buckets.is_some();
        let is_plain = matches!(table.kind, Some(Type::Counter | Type::Gauge));
        let error = if table.action == Some(Action::Drop) && edits {
            "a rule that drops can change nothing; remove `action`, or the other settings"
        } else if !is_for_raw && !edits && table.action.is_none() {
            "this rule does nothing; add `action = \"drop\"`, or a setting such as `name`"
        } else if table.count.is_some() && !is_for_raw {
            "`count` joins two raw counters; match the total with `counter`"
        } else if table.kind == Some(Type::Histogram) && table.count.is_none() {
            "a histogram is a total and a count; name the raw counter of operations in `count`"
        } else if is_plain && (table.count.is_some() || table.buckets.is_some()) {
            "`count` and `buckets` are for a histogram; remove them, or `type`"
        } else {
            return Ok(Self {
                hash: keyed_hash(format!("{is_for_raw} {pattern:?} {table:?}")),
                pattern,
                is_for_raw,
                table,
            });
        };
        Err(error.into())
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let key = if self.is_for_raw { "counter" } else { "series" };
        write!(f, "{key} {}", self.pattern)
    }
}
