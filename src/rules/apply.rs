//! Applies the `[[rule]]` tables to a schema. This happens when the schema or the rules change, and
//! not on each read.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use regex_lite::Captures;

use super::rule::{Action, Rule};
use crate::model::{
    Computation, Family, Kind, Problem, RawCounter, RawSeries, Reason, Schema, SeriesDefinition,
    SumCount, SumCountSpec, TargetInfo, Unit, formula, label, names,
};

/// The origin of every family that a rule has named, so that its series stay together.
pub const RULE_ORIGIN: &str = "~rule";

/// The rules that apply to one target.
#[derive(Clone, Default, PartialEq)]
pub struct RuleSet {
    all: Arc<[Rule]>,
    indexes: Vec<usize>,
}

pub struct RuledSchema {
    pub schema: Arc<Schema>,
    /// The index of each rule, and how many series it matched.
    pub matches: Vec<(usize, usize)>,
}

/// A series, or a raw counter that a rule may turn into a series.
struct Item<'a> {
    definition: SeriesDefinition,
    raw: Option<&'a RawCounter>,
    visibility: Visibility,
    /// The index of the last rule that changed its name, type or labels.
    named_by: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Visibility {
    Spare,
    Exported,
    Dropped,
}

impl RuleSet {
    pub fn new(all: &Arc<[Rule]>, info: &TargetInfo) -> Self {
        let indexes = (0..all.len()).filter(|&index| all[index].table.target.matches(info));
        Self {
            indexes: indexes.collect(),
            all: Arc::clone(all),
        }
    }

    pub fn apply(&self, schema: &Arc<Schema>) -> RuledSchema {
        if self.indexes.is_empty() {
            return RuledSchema {
                schema: Arc::clone(schema),
                matches: Vec::new(),
            };
        }
        let mut items = items(schema);
        let mut matches = Vec::with_capacity(self.indexes.len());
        for &index in &self.indexes {
            let mut matched = 0;
            for item in &mut items {
                if item.apply_rule(index, &self.all[index], schema).is_some() {
                    matched += 1;
                }
            }
            matches.push((index, matched));
        }
        items.retain(|item| item.visibility == Visibility::Exported);
        let mut problems = schema.problems.clone();
        let schema = Schema {
            info: schema.info.clone(),
            life: schema.life,
            series: drop_conflicts(items, &mut problems),
            raw: Vec::new(),
            activity: schema.activity.clone(),
            problems,
        };
        RuledSchema {
            schema: Arc::new(schema),
            matches,
        }
    }
}

fn items(schema: &Schema) -> Vec<Item<'_>> {
    let item = |definition: &SeriesDefinition, raw, visibility| Item {
        definition: definition.clone(),
        raw,
        visibility,
        named_by: None,
    };
    let series = schema.series.iter();
    let mut items: Vec<_> = series
        .map(|it| item(it, None, Visibility::Exported))
        .collect();
    for raw in &schema.raw {
        match &raw.series {
            RawSeries::Own(index) => items[*index].raw = Some(raw),
            RawSeries::Spare(definition) => {
                items.push(item(definition, Some(raw), Visibility::Spare))
            }
        }
    }
    items
}

impl Item<'_> {
    /// Applies one rule. Returns `None`, with nothing changed, if it does not match or cannot
    /// apply.
    fn apply_rule(&mut self, index: usize, rule: &Rule, schema: &Schema) -> Option<()> {
        let table = &rule.table;
        let name = match rule.is_for_raw {
            true => self.raw?.name.clone(),
            false if self.visibility == Visibility::Spare => return None,
            false => self.definition.family.full_name(),
        };
        let captures = rule.pattern.captures(&name)?;
        let find_label = |name: &String| self.definition.labels.iter().find(|it| it.0 == **name);
        let mut conditions = table.with_labels.iter();
        if !conditions
            .all(|(name, pattern)| pattern.matches(find_label(name).map_or("", |it| &it.1)))
        {
            return None;
        }

        let mut definition = self.definition.clone();
        let kind = self.change_computation(&mut definition, rule, &captures, schema)?;
        name_and_label(&mut definition, kind, rule, &captures);
        let before = std::mem::replace(&mut self.definition, definition);
        if table.name.is_some() || kind != before.family.kind() || !table.labels.is_empty() {
            self.named_by = Some(index);
        }
        self.visibility = match (table.action, rule.is_for_raw) {
            (Some(Action::Drop), _) if self.visibility == Visibility::Spare => Visibility::Spare,
            (Some(Action::Drop), _) => Visibility::Dropped,
            (Some(Action::Export), _) | (None, true) => Visibility::Exported,
            (None, false) => self.visibility,
        };
        Some(())
    }

    /// Changes how the value is computed, and returns the series' resulting kind.
    fn change_computation(
        &self,
        definition: &mut SeriesDefinition,
        rule: &Rule,
        captures: &Captures<'_>,
        schema: &Schema,
    ) -> Option<Kind> {
        let table = &rule.table;
        let mut kind = definition.family.kind();
        if let Some(count) = &table.count {
            let name = count.expand(captures, "", str::to_owned);
            // Each instance has a counter of that name, so the labels must match too.
            let labels = |raw: &'_ RawCounter| match &raw.series {
                RawSeries::Own(index) => schema.series[*index].labels.clone(),
                RawSeries::Spare(definition) => definition.labels.clone(),
            };
            let (total, mut raw) = (self.raw?, schema.raw.iter());
            let count = raw.find(|raw| raw.name == name && labels(raw) == labels(total))?;
            make_histogram(definition, total, count);
            kind = Kind::Histogram;
        } else if let Some(wanted) = table.kind.map(Kind::from) {
            match (kind, wanted, self.raw) {
                (Kind::Histogram | Kind::Info, ..) => return None,
                (Kind::Gauge, Kind::Counter, Some(raw)) => make_counter(definition, raw),
                _ => {}
            }
            kind = wanted;
        }
        if let Some(factor) = table.scale {
            definition.scale = (kind != Kind::Info).then(|| definition.scale.times(factor.0))?;
        }
        match (&table.buckets, &mut definition.computation) {
            (None, _) => {}
            (Some(buckets), Computation::SumCount(computation)) => {
                computation.buckets = Some(buckets.clone())
            }
            (Some(_), _) => return None,
        }
        Some(kind)
    }
}

fn make_histogram(definition: &mut SeriesDefinition, total: &RawCounter, count: &RawCounter) {
    let (totals, counts) = (total.cells.clone(), count.cells.clone());
    definition.watched = [&totals[..], &counts[..]].concat();
    definition.id ^= names::stable_hash([count.name.as_str()]);
    let has_values = !totals.is_empty() && !counts.is_empty();
    definition.computation = Computation::SumCount(SumCountSpec {
        probe: Arc::new(move |row| {
            has_values.then_some(SumCount::new(row.sum(&totals)?, row.sum(&counts)?))
        }),
        is_time: definition.family.stem_and_unit().1 == Some(Unit::Seconds),
        may_be_zero: true,
        is_whole_life: true,
        buckets: None,
    });
}

/// A gauge that is retyped as a counter must sum all its cells, and be polled so that resets are
/// seen.
fn make_counter(definition: &mut SeriesDefinition, raw: &RawCounter) {
    definition.watched.clone_from(&raw.cells);
    if raw.cells.len() > 1 {
        let cells = raw.cells.clone();
        definition.computation = Computation::Formula(formula(move |row| row.sum(&cells)));
    }
}

fn name_and_label(
    definition: &mut SeriesDefinition,
    kind: Kind,
    rule: &Rule,
    captures: &Captures<'_>,
) {
    let (table, before) = (&rule.table, &definition.family);
    let unit = before.stem_and_unit().1.map_or("", Unit::suffix);
    let template = table.name.as_ref().map(|name| &name.0);
    let name = template.map(|it| it.expand(captures, unit, names::split_words));
    let help = match (&table.help, template) {
        (Some(help), _) => help.expand(captures, unit, str::to_owned),
        // Several series share the new family, so the help of any one would mislead.
        (None, Some(name))
            if name.is_constant() && table.labels.values().any(|it| !it.is_constant()) =>
        {
            format!("From each {rule}")
        }
        (None, _) => before.help().into(),
    };
    if name.is_some() || kind != before.kind() {
        let origin = if name.is_some() || before.origin().is_empty() {
            RULE_ORIGIN
        } else {
            before.origin()
        };
        let name = name.as_deref().unwrap_or(before.name());
        let stem = match kind {
            Kind::Counter => name.strip_suffix("_total"),
            Kind::Info => name.strip_suffix("_info"),
            Kind::Gauge | Kind::Histogram => None,
        };
        definition.family = Family::foreign(kind, stem.unwrap_or(name), &help, origin);
    } else if table.help.is_some() {
        definition.family = Family::foreign(kind, before.name(), &help, before.origin());
    }
    for (name, value) in &table.labels {
        let value = value.expand(captures, unit, str::to_owned);
        definition.labels.retain(|(other, _)| *other != name.0);
        if !value.is_empty() {
            definition.labels.push(label(name.0.clone(), value));
        }
    }
}

/// Leaves out each series to which a rule gave a reserved name, or the name and labels of another
/// series, and reports the rule.
fn drop_conflicts(mut items: Vec<Item<'_>>, problems: &mut Vec<Problem>) -> Vec<SeriesDefinition> {
    items.sort_by_key(|item| item.named_by);
    let mut families = HashMap::new();
    let (mut seen, mut reported) = (HashSet::new(), HashSet::new());
    let mut series = Vec::with_capacity(items.len());
    for Item {
        mut definition,
        named_by,
        ..
    } in items
    {
        let name = definition.family.full_name();
        let first = families.entry((name.clone(), definition.family.kind()));
        let first = first.or_insert_with(|| definition.family.clone());
        if definition.family.origin() == RULE_ORIGIN {
            definition.family = first.clone();
        }
        let is_new = seen.insert(definition.key());
        let conflict = match named_by {
            Some(_) if names::is_reserved(&name) => "a name that is the exporter's own",
            Some(_) if !is_new => "the name and labels of another",
            _ => {
                series.push(definition);
                continue;
            }
        };
        let number = named_by.map_or(0, |index| index + 1);
        if reported.insert(number) {
            problems.push(Problem::new(
                Reason::RuleConflict,
                format!(
                    "[[rule]] number {number} gives a series {conflict}, {name}, so it is left out"
                ),
                "put a capture in the rule's name or labels, or narrow its pattern",
            ));
        }
    }
    series
}
