//! From a target's schemas to series that are unique in a scrape. Made once per change of layout.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::family_registry::FamilyRegistry;
use super::per_target_limits::PerTargetLimits;
use super::status;
use crate::model::{
    Computation, Family, Kind, Labels, Problem, Reason, Section, Series, SeriesDefinition, Value,
    label, names, rename_to_exported,
};
use crate::rules::{RULE_ORIGIN, RuledSchema};
use crate::series::Reading;

#[derive(Default)]
pub struct SeriesTable {
    /// One for each reader; `None` for a reader that has never succeeded.
    schemas: Vec<Option<Arc<RuledSchema>>>,
    series: Arc<[Series]>,
    /// One for each series.
    steps: Vec<Step>,
    admitted: Vec<Arc<Family>>,
    /// The origins of the families whose names another target had. They stay parted when it ends.
    displaced: HashSet<String>,
    problems: Vec<Problem>,
    /// Of a scrape.
    pub lines: usize,
}

/// The index of a reader, and of a series in its schema.
type Location = (u8, u32);

/// Where a series' value is in the readings.
struct Step {
    place: Location,
    /// The series counts the estimates of the histogram there.
    is_estimate: bool,
    /// Where a program has published the same series, for when this one has no value.
    fallback: Option<Location>,
}

impl SeriesTable {
    /// The reading of a reader that failed is `None`. It keeps its names meanwhile.
    pub fn arrange(
        &mut self,
        mut readings: Vec<Option<Reading>>,
        family_registry: &mut FamilyRegistry,
        problems: &mut Vec<Problem>,
    ) -> Section {
        let is_known = |(reading, known): (&Option<Reading>, &Option<_>)| match (reading, known) {
            (Some(reading), Some(known)) => Arc::ptr_eq(&reading.resolved, known),
            (reading, _) => reading.is_none(),
        };
        if readings.len() != self.schemas.len() {
            self.schemas = vec![None; readings.len()];
            self.rebuild(&readings, family_registry);
        } else if !readings.iter().zip(&self.schemas).all(is_known) {
            self.rebuild(&readings, family_registry);
        }
        problems.extend_from_slice(&self.problems);
        let mut starts = Vec::new();
        let values = self.steps.iter().enumerate().map(|(position, step)| {
            let (reader, index) = (usize::from(step.place.0), step.place.1 as usize);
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
            starts.extend(start.map(|start| (position, start)));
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

    /// The index of a rule, and how many series of one reader it matches.
    pub fn matches(&self) -> impl Iterator<Item = (usize, usize)> {
        self.schemas
            .iter()
            .flatten()
            .flat_map(|it| it.matches.iter().copied())
    }

    /// The next call of `arrange` starts afresh.
    pub fn release(&mut self, family_registry: &mut FamilyRegistry) {
        self.admitted
            .drain(..)
            .for_each(|family| family_registry.release(&family));
        self.schemas.clear();
        self.steps.clear();
        self.problems.clear();
        self.lines = 0;
        self.series = Arc::default();
    }

    fn rebuild(&mut self, readings: &[Option<Reading>], family_registry: &mut FamilyRegistry) {
        let latest = readings.iter().map(|it| Some(&it.as_ref()?.resolved));
        let schemas = latest
            .zip(&self.schemas)
            .map(|(latest, known)| latest.or(known.as_ref()).cloned());
        let schemas: Vec<_> = schemas.collect();
        self.release(family_registry);
        let definitions = || {
            let readers = schemas.iter().enumerate();
            let readers = readers.filter_map(|(reader, it)| Some((reader, &it.as_ref()?.schema)));
            readers
                .flat_map(|(reader, schema)| (0..).zip(&schema.series).map(move |it| (reader, it)))
        };
        let per_target = PerTargetLimits::new(
            definitions().map(|(_, (_, it))| it),
            &family_registry.limits,
        );
        let admitted = definitions().filter(|(_, (_, it))| per_target.admits(it));
        let admitted: Vec<_> = admitted
            .map(|it| (it, family_registry.canonical(&it.1.1.family)))
            .collect();
        let families = self.admit(admitted.iter().map(|it| it.1), family_registry);
        let (mut series, mut seen) = (Vec::with_capacity(admitted.len()), HashMap::new());
        for ((reader, (index, definition)), canonical) in admitted {
            let place = (reader as u8, index);
            let family = &families[&rank(canonical)];
            let labels = family_registry.clear_of_identity(&definition.labels);
            let mut sorted = labels.clone();
            sorted.sort();
            // Where two readers offer one series, the first has it.
            let own = (definition.id, self.steps.len());
            let &mut (id, step) = seen.entry((Arc::as_ptr(family), sorted)).or_insert(own);
            if step != own.1 {
                let first = &mut self.steps[step];
                if definition.family.is_as_published()
                    && first.place.0 != place.0
                    && !first.is_estimate
                {
                    first.fallback.get_or_insert(place);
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
                    place,
                    is_estimate,
                    fallback: None,
                });
            };
            if let Computation::SumCount(_) = definition.computation {
                add(
                    status::estimated(),
                    family_registry.clear_of_identity(&estimate_labels(family, &labels)),
                    true,
                );
            }
            add(family, labels, false);
        }
        self.lines = per_target.lines;
        self.problems.extend(per_target.problems);
        self.steps.shrink_to_fit();
        self.admitted = families.into_values().collect();
        self.series = family_registry.share(series);
        self.schemas = schemas;
    }

    fn admit<'a>(
        &mut self,
        families: impl Iterator<Item = &'a Family>,
        family_registry: &mut FamilyRegistry,
    ) -> BTreeMap<Rank<'a>, Arc<Family>> {
        let mut distinct = BTreeMap::new();
        for family in families {
            distinct.entry(rank(family)).or_insert(family);
        }
        let was_displaced = std::mem::take(&mut self.displaced);
        // The catalog shares a family between targets, but two in one target must stay apart.
        let mut taken = HashSet::new();
        let mut admit_one = |family: &Family| {
            // Only a rule can have taken a name of our own.
            let is_a_rules = matches!(family.origin(), RULE_ORIGIN | "");
            let family = &match names::is_reserved(family.name()) && !is_a_rules {
                true => family.renamed(&format!("exported_{}", family.name())),
                false => family.clone(),
            };
            let mut candidate = family.clone();
            let mut is_displaced = was_displaced.contains(family.origin());
            let admitted = loop {
                let is_first_try = candidate.name() == family.name();
                let is_free = !candidate.reserved_names().any(|name| taken.contains(&name));
                if is_free && !(is_first_try && is_displaced) {
                    match family_registry.admit(&candidate) {
                        Some(admitted) => break admitted,
                        None => is_displaced |= is_first_try,
                    }
                }
                candidate = candidate.with_suffix();
            };
            taken.extend(admitted.reserved_names());
            if is_a_rules && admitted.name() != family.name() {
                self.problems.push(clash(family, &admitted));
            } else if is_displaced {
                self.displaced.insert(family.origin().into());
            }
            admitted
        };
        distinct
            .into_iter()
            .map(|(rank, family)| (rank, admit_one(family)))
            .collect()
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

/// Who keeps a contested name: our own tables, then regions by kind and original name, then
/// rules. The order of records in a region plays no part, so a restart swaps no two series.
type Rank<'a> = (u8, Kind, &'a str, &'a str);

fn rank(family: &Family) -> Rank<'_> {
    let class = match family.origin() {
        "" => 0,
        RULE_ORIGIN => 2,
        _ => 1,
    };
    (class, family.kind(), family.origin(), family.name())
}

fn clash(wanted: &Family, given: &Family) -> Problem {
    let (wanted, given) = (wanted.full_name(), given.full_name());
    Problem::new(
        Reason::RuleConflict,
        format!(
            "after the rules, {wanted} clashes with another metric, so it is served as {given}"
        ),
        "choose another name in the rule",
    )
}

fn estimate_labels(histogram: &Family, labels: &Labels) -> Labels {
    let mut labels = labels.clone();
    rename_to_exported(&mut labels, "metric");
    labels.insert(0, label("metric", histogram.full_name()));
    labels
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Row, Schema};
    use crate::series::{SeriesConfig, SeriesState};

    fn arrange(
        table: &mut SeriesTable,
        families: &[(Kind, &str, &str)],
        family_registry: &mut FamilyRegistry,
    ) -> Vec<String> {
        let mut schema = Schema::default();
        for &(kind, name, origin) in families {
            let family = Family::foreign(kind, name, "", origin);
            schema.define(
                &family,
                [label("pod", "a"), label("exported_pod", "b")],
                |_| Some(1),
            );
        }
        let mut series_state = SeriesState::new(SeriesConfig::default());
        series_state.adopt(&Arc::new(schema));
        let readings = vec![Some(series_state.evaluate(&Row::default()))];
        let section = table.arrange(readings, family_registry, &mut Vec::new());
        section
            .series
            .iter()
            .map(|it| it.family.full_name())
            .collect()
    }

    fn names(families: &[(Kind, &str, &str)], family_registry: &mut FamilyRegistry) -> Vec<String> {
        arrange(&mut SeriesTable::default(), families, family_registry)
    }

    #[test]
    fn colliding_names_are_parted_whatever_their_order() {
        let mut families = [
            (Kind::Gauge, "a", "A"),
            (Kind::Gauge, "a", "a"),
            (Kind::Counter, "a", "a/sec"),
            (Kind::Gauge, "a_total", "a total"),
        ];
        let forward = names(&families, &mut FamilyRegistry::default());
        families.reverse();
        let mut backward = names(&families, &mut FamilyRegistry::default());
        backward.reverse();
        assert_eq!(forward, backward);
        assert_eq!(forward[2], "a_total");
        assert_eq!(forward.iter().collect::<HashSet<_>>().len(), 4);
    }

    #[test]
    fn targets_share_a_name_only_if_the_kind_agrees_and_a_parted_name_lasts() {
        let family_registry = &mut FamilyRegistry::default();
        let [mut first, mut second, mut third] = [(); 3].map(|()| SeriesTable::default());
        arrange(&mut first, &[(Kind::Histogram, "a", "a")], family_registry);
        arrange(&mut second, &[(Kind::Histogram, "a", "A")], family_registry);
        assert!(Arc::ptr_eq(
            &first.series[0].family,
            &second.series[0].family
        ));
        let gauge = [(Kind::Gauge, "a_count", "a count")];
        let with_suffix = arrange(&mut third, &gauge, family_registry);
        assert_ne!(with_suffix, ["a_count"]);
        first.release(family_registry);
        second.release(family_registry);
        assert_eq!(arrange(&mut third, &gauge, family_registry), with_suffix);
        assert_eq!(names(&gauge, family_registry), ["a_count"]);
    }

    #[test]
    fn a_label_cannot_pass_for_identity() {
        let mut table = SeriesTable::default();
        arrange(
            &mut table,
            &[(Kind::Gauge, "a", "a")],
            &mut FamilyRegistry::default(),
        );
        assert_eq!(
            table.series[0].labels,
            [
                label("exported_exported_pod", "a"),
                label("exported_pod", "b")
            ]
        );
    }
}
