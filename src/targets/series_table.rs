//! Turns the schemas of a target's readers into one list of series that are unique in a scrape.
//!
//! The table is rebuilt when a schema changes. Each read then only moves its values into position. This
//! file and `series/series_state.rs` are the only ones that decide how values are stored.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use super::context::Context;
use super::family_registry::{FamilyRegistry, HeldFamilies, rank};
use super::per_target_limits::PerTargetLimits;
use super::reader_result::ReaderResult;
use super::status::ESTIMATED;
use crate::model::{
    Computation, Family, Labels, Problem, Reason, Section, Series, SeriesDefinition, Value, label,
    rename_to_exported,
};
use crate::rules::{RULE_ORIGIN, RuledSchema};
use crate::series::Reading;

static SHARED_ESTIMATED: LazyLock<Arc<Family>> = LazyLock::new(|| Arc::new(ESTIMATED.clone()));

#[derive(Default)]
pub struct SeriesTable {
    /// The schema of each reader, or `None` for one that has never succeeded.
    schemas: Vec<Option<Arc<RuledSchema>>>,
    series: Arc<[Series]>,
    /// Where the value of each series comes from.
    steps: Vec<Step>,
    held: HeldFamilies,
    problems: Vec<Problem>,
    /// How many sample lines this target adds to a scrape.
    pub lines: usize,
}

/// The index of a reader, and of a series in its schema.
type Position = (u8, u32);

struct Step {
    position: Position,
    /// Whether the series counts the estimated observations of the histogram at `position`.
    is_estimate: bool,
    /// Where a program has published the same series, for when this one has no value.
    fallback: Option<Position>,
}

impl SeriesTable {
    pub fn arrange(
        &mut self,
        results: Vec<ReaderResult>,
        context: &Context,
        problems: &mut Vec<Problem>,
    ) -> Section {
        let address = |schema: &Option<Arc<RuledSchema>>| schema.as_ref().map(Arc::as_ptr);
        let schemas = results.iter().map(|it| &it.schema);
        if !schemas
            .clone()
            .map(address)
            .eq(self.schemas.iter().map(address))
        {
            self.rebuild(schemas.cloned().collect(), context);
        }
        let mut readings = Vec::from_iter(results.into_iter().map(|it| it.outcome.ok()));
        problems.extend_from_slice(&self.problems);
        let mut starts = Vec::new();
        let values = self.steps.iter().enumerate().map(|(series, step)| {
            let (reader, index) = (usize::from(step.position.0), step.position.1 as usize);
            let has_value = |it: &Reading| it.values[index].is_some();
            if let Some((other, there)) = step.fallback
                && !readings[reader].as_ref().is_some_and(has_value)
            {
                return readings[usize::from(other)].as_mut()?.values[there as usize].take();
            }
            let reading = readings[reader].as_mut()?;
            let start = reading.starts.binary_search_by_key(&index, |it| it.0);
            let start = start
                .ok()
                .map(|found| reading.starts[found].1)
                .or(step.is_estimate.then_some(reading.attached));
            starts.extend(start.map(|start| (series, start)));
            let value = &mut reading.values[index];
            match value {
                _ if !step.is_estimate => value.take(),
                Some(Value::Distribution(it)) => i64::try_from(it.estimated).ok().map(Value::from),
                _ => None,
            }
        });
        Section {
            values: values.collect(),
            series: Arc::clone(&self.series),
            starts,
        }
    }

    /// Yields the index of each rule, and how many series of one reader it matches.
    pub fn matches(&self) -> impl Iterator<Item = (usize, usize)> {
        self.schemas
            .iter()
            .flatten()
            .flat_map(|it| it.matches.iter().copied())
    }

    pub fn families(&self) -> Arc<[Arc<Family>]> {
        Arc::clone(&self.held.families)
    }

    /// Gives back the families and the memory. The next call of `arrange` starts afresh.
    pub fn release(&mut self, registry: &FamilyRegistry) {
        registry.release(&mut self.held);
        *self = Self {
            held: std::mem::take(&mut self.held),
            ..Self::default()
        };
    }

    fn rebuild(&mut self, schemas: Vec<Option<Arc<RuledSchema>>>, context: &Context) {
        let registry = &context.families;
        self.steps.clear();
        self.problems.clear();
        let definitions = || {
            let readers = schemas.iter().enumerate();
            let readers = readers.filter_map(|(reader, it)| Some((reader, &it.as_ref()?.schema)));
            readers
                .flat_map(|(reader, schema)| (0..).zip(&schema.series).map(move |it| (reader, it)))
        };
        let per_target = PerTargetLimits::new(
            definitions().map(|(_, (_, it))| it),
            context.limits(),
            &context.config.sampler,
        );
        let admitted = definitions().filter(|(_, (_, it))| per_target.admits(it));
        let admitted: Vec<_> = admitted
            .map(|it| (it, registry.canonical(&it.1.1.family)))
            .collect();
        let wanted = admitted.iter().map(|it| it.1);
        let families = registry.replace(&mut self.held, wanted, &mut self.problems);
        let (mut series, mut seen) = (Vec::with_capacity(admitted.len()), HashMap::new());
        for ((reader, (index, definition)), canonical) in admitted {
            let position = (reader as u8, index);
            let family = &families[&rank(canonical)];
            let labels = registry.clear_of_identity(&definition.labels);
            let mut sorted = labels.clone();
            sorted.sort();
            // Where two readers offer one series, the first has it.
            let own = (definition.id, self.steps.len());
            let &mut (id, step) = seen.entry((Arc::as_ptr(family), sorted)).or_insert(own);
            if step != own.1 {
                let first = &mut self.steps[step];
                if definition.family.is_as_published()
                    && first.position.0 != position.0
                    && !first.is_estimate
                {
                    first.fallback.get_or_insert(position);
                } else if id != definition.id {
                    self.report_repeat(definition);
                }
                continue;
            }
            let mut add = |family: &Arc<Family>, labels, is_estimate| {
                series.push(Series {
                    family: Arc::clone(family),
                    labels,
                });
                self.steps.push(Step {
                    position,
                    is_estimate,
                    fallback: None,
                });
            };
            if let Computation::SumCount(_) = definition.computation {
                add(
                    &SHARED_ESTIMATED,
                    registry.clear_of_identity(&estimate_labels(family, &labels)),
                    true,
                );
            }
            add(family, labels, false);
        }
        self.lines = per_target.lines;
        self.problems.extend(per_target.problems);
        self.steps.shrink_to_fit();
        self.series = registry.share(series);
        self.schemas = schemas;
    }

    fn report_repeat(&mut self, definition: &SeriesDefinition) {
        if definition.family.origin() == RULE_ORIGIN && self.problems.is_empty() {
            self.problems.push(Problem::new(
                Reason::RuleConflict,
                format!("a [[rule]] gives two series the name {} and the same labels, so one is left out", definition.family.full_name()),
                "put a capture in the rule's name or labels, or narrow its pattern",
            ));
        }
    }
}

fn estimate_labels(histogram: &Family, labels: &Labels) -> Labels {
    let mut labels = labels.clone();
    rename_to_exported(&mut labels, "metric");
    labels.insert(0, label("metric", histogram.full_name()));
    labels
}
