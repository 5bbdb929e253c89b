//! Applies one `[[rule]]` to a definition, which stands for all the series that share it.

use std::sync::Arc;

use regex_lite::Captures;

use super::rule::{Action, Rule};
use crate::model::{
    Computation, CounterId, Definition, Family, Kind, RawCounter, SumCount, SumCountSpec, Unit,
    formula, keyed_hash, names,
};

/// The origin of every family that a rule has named, so that its series stay together.
pub const RULE_ORIGIN: &str = "~rule";

/// A definition, with what the rules so far have done to its series.
#[derive(Clone)]
pub struct Edited {
    pub definition: Definition,
    pub is_dropped: bool,
    /// The labels to set, each name once. An empty value removes the label.
    pub labels: Vec<(String, String)>,
    /// The index of the last rule that changed its name, type or labels.
    pub named_by: Option<usize>,
    /// If a rule has joined it with a counter of operations, a hash of that counter's name.
    pub joined_with: Option<u64>,
}

impl Edited {
    pub fn new(definition: &Definition) -> Self {
        Self {
            definition: definition.clone(),
            is_dropped: false,
            labels: Vec::new(),
            named_by: None,
            joined_with: None,
        }
    }

    pub fn is_served(&self) -> bool {
        !self.is_dropped && !self.definition.is_spare
    }

    /// Applies a rule whose pattern has matched. `count` is the counter that its `count` names. Returns
    /// false, with nothing changed, if the rule cannot apply.
    pub fn apply(
        &mut self,
        index: usize,
        rule: &Rule,
        captures: &Captures<'_>,
        count: Option<&RawCounter>,
    ) -> bool {
        let (table, mut definition) = (&rule.table, self.definition.clone());
        let Some(kind) = change_computation(&mut definition, rule, count) else {
            return false;
        };
        let unit = definition.family.stem_and_unit().1.map_or("", Unit::suffix);
        for (name, value) in &table.labels {
            self.labels.retain(|(other, _)| *other != name.0);
            let value = value.expand(captures, unit, str::to_owned);
            self.labels.push((name.0.clone(), value));
        }
        if table.name.is_some() || kind != definition.family.kind() || !table.labels.is_empty() {
            self.named_by = Some(index);
        }
        rename(&mut definition, kind, rule, captures);
        match (table.action, rule.is_for_raw) {
            (Some(Action::Drop), _) => self.is_dropped = !definition.is_spare,
            (Some(Action::Export), _) | (None, true) => {
                (self.is_dropped, definition.is_spare) = (false, false)
            }
            (None, false) => {}
        }
        self.joined_with = count.map(|it| keyed_hash(&it.name)).or(self.joined_with);
        self.definition = definition;
        true
    }
}

/// Changes how the value is computed, and returns the series' resulting kind.
fn change_computation(
    definition: &mut Definition,
    rule: &Rule,
    count: Option<&RawCounter>,
) -> Option<Kind> {
    let (table, raw) = (&rule.table, definition.raw.clone());
    let mut kind = definition.family.kind();
    if let Some(count) = count {
        make_histogram(definition, raw?.cells.clone(), count.cells.clone());
        kind = Kind::Histogram;
    } else if let Some(wanted) = table.kind.map(Kind::from) {
        match (kind, wanted, raw) {
            (Kind::Histogram | Kind::Info, ..) => return None,
            (Kind::Gauge, Kind::Counter, Some(raw)) => make_counter(definition, &raw),
            _ => {}
        }
        kind = wanted;
    }
    if let Some(factor) = table.scale {
        definition.scale = (kind != Kind::Info).then(|| definition.scale.times(factor.0))?;
    }
    match (&table.buckets, &mut definition.computation) {
        (None, _) => {}
        (Some(buckets), Computation::SumCount(spec)) => spec.buckets = Some(buckets.clone()),
        (Some(_), _) => return None,
    }
    Some(kind)
}

fn make_histogram(definition: &mut Definition, totals: Vec<CounterId>, counts: Vec<CounterId>) {
    definition.watched = [&totals[..], &counts[..]].concat();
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
fn make_counter(definition: &mut Definition, raw: &RawCounter) {
    definition.watched.clone_from(&raw.cells);
    if raw.cells.len() > 1 {
        let cells = raw.cells.clone();
        definition.computation = Computation::Formula(formula(move |row| row.sum(&cells)));
    }
}

fn rename(definition: &mut Definition, kind: Kind, rule: &Rule, captures: &Captures<'_>) {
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
        definition.family = before.with_help(&help);
    }
}
