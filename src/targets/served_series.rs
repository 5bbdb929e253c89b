//! Turns the schemas of a target's readers into tables of series that are unique in a scrape.
//!
//! The tables are rebuilt only when a reader's series change. Each read then only pairs a table with
//! that reader's values.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;

use super::context::Context;
use super::family_registry::{FamilyRegistry, HeldFamilies, rank};
use super::label_settings::Exported;
use super::reader_result::ReaderResult;
use super::utf8_table::Utf8Families;
use crate::memory::{AllocationGuard, WorkingSet};
use crate::model::{
    Computation, ESTIMATED, Family, Kind, LabelText, ListedSeries, Problem, Reason, Section,
    Sections, SeriesList, SeriesTable, TargetInfo, keyed_hash, label, rename_to_exported,
    render_labels,
};
use crate::rules::RULE_ORIGIN;
use crate::series::{CompiledSchema, PerTargetLimits};

static SHARED_ESTIMATED: LazyLock<Arc<Family>> = LazyLock::new(|| Arc::new(ESTIMATED.clone()));

#[derive(Default)]
pub struct ServedSeries {
    /// The schema of each reader, or `None` for one that has never succeeded.
    schemas: Vec<Option<Arc<CompiledSchema>>>,
    tables: Vec<Arc<SeriesTable>>,
    /// Where two readers have the same series. The second position is served only while the first has no
    /// value.
    fallbacks: Vec<(Position, Position)>,
    held: HeldFamilies,
    problems: Vec<Problem>,
    /// How many sample lines this target adds to a scrape.
    pub lines: usize,
    pub has_needless_renames: bool,
    /// Whether the tables must be made anew although the series are the same.
    is_outdated: bool,
}

/// The index of a reader, and of a series in its schema.
type Position = (u32, u32);

impl ServedSeries {
    pub fn sections(
        &mut self,
        mut results: Vec<ReaderResult>,
        target: &TargetInfo,
        context: &Context,
        problems: &mut Vec<Problem>,
    ) -> Result<Sections, Problem> {
        let address = |it: &Option<Arc<CompiledSchema>>| it.as_ref().map(Arc::as_ptr);
        let list = |it: &Option<Arc<CompiledSchema>>| it.as_ref().map(|it| Arc::as_ptr(&it.series));
        let schemas = results.iter().map(|it| &it.schema);
        let is_outdated = std::mem::take(&mut self.is_outdated);
        if is_outdated
            || !schemas
                .clone()
                .map(address)
                .eq(self.schemas.iter().map(address))
        {
            let has_new_series = !schemas.clone().map(list).eq(self.schemas.iter().map(list));
            self.schemas = schemas.cloned().collect();
            if has_new_series || is_outdated {
                self.rebuild(target, context)
                    .inspect_err(|_| self.release(&context.families))?;
            }
        }
        problems.extend_from_slice(&self.problems);
        for &((reader, index), (later, there)) in &self.fallbacks {
            let first = results[reader as usize].outcome.as_ref();
            if first.is_ok_and(|it| it.values.has(index as usize))
                && let Ok(reading) = &mut results[later as usize].outcome
            {
                Arc::make_mut(&mut reading.values).set(there as usize, None);
            }
        }
        // There is room for the target's status, which comes first.
        let mut sections = Sections::with_capacity(results.len() + 1);
        for (result, table) in results.into_iter().zip(&self.tables) {
            if let Ok(reading) = result.outcome {
                let section = Section::new(Arc::clone(table), reading.values);
                sections.push(section.attached_at(reading.attached));
            }
        }
        Ok(sections)
    }

    pub fn add_to_working_set(&self, set: &mut WorkingSet) {
        set.add(&*self.schemas);
        set.add(&*self.tables);
    }

    /// Says that the target's own labels may have changed.
    pub fn invalidate(&mut self) {
        self.is_outdated = true;
    }

    /// Yields the index of each rule, and how many series of one reader it matches.
    pub fn matches(&self) -> impl Iterator<Item = (usize, usize)> {
        let schemas = self.schemas.iter().flatten();
        schemas.flat_map(|it| it.matches.iter().copied())
    }

    pub fn families(&self) -> Arc<Vec<Arc<Family>>> {
        Arc::clone(&self.held.families)
    }

    pub fn heap_bytes(&self) -> usize {
        self.tables.iter().map(|it| it.heap_bytes()).sum()
    }

    /// Gives back the families and the memory. The next call of `sections` starts afresh.
    pub fn release(&mut self, registry: &FamilyRegistry) {
        registry.release(&mut self.held);
        *self = Self {
            held: std::mem::take(&mut self.held),
            ..Self::default()
        };
    }

    fn rebuild(&mut self, target: &TargetInfo, context: &Context) -> Result<(), Problem> {
        let (registry, schemas, empty) = (
            &context.families,
            self.schemas.clone(),
            SeriesList::default(),
        );
        let lists = Vec::from_iter(
            schemas
                .iter()
                .map(|it| it.as_ref().map_or(&empty, |it| &*it.series)),
        );
        self.tables.clear();
        self.fallbacks.clear();
        let guard = &mut AllocationGuard::new(context.limits());
        guard.allow(lists.iter().map(|it| it.heap_bytes() + 32 * it.len()).sum())?;

        // Each reader is within the limits already, but together they may not be.
        let limits = PerTargetLimits::new(&lists, context.limits(), &context.config.sampler);
        let is_admitted = |list: &SeriesList, it: ListedSeries<'_>| {
            limits.admits(&list.definitions[it.definition], it)
        };
        let mut wanted = Vec::new();
        for list in &lists {
            let mut of_list = vec![None; list.definitions.len()];
            for series in list.iter().filter(|&it| is_admitted(list, it)) {
                let family = &list.definitions[series.definition].family;
                of_list[series.definition].get_or_insert_with(|| registry.canonical(family));
            }
            wanted.push(of_list);
        }
        self.problems.clear();
        let utf8 = lists
            .iter()
            .zip(&wanted)
            .filter(|_| context.config.utf8_names);
        let utf8 = Vec::from_iter(utf8.map(|(list, wanted)| Utf8Families::of(list, wanted)));
        let all_wanted = wanted.iter().flatten().flatten().copied();
        let all_wanted = all_wanted.chain(utf8.iter().flatten().flat_map(Utf8Families::iter));
        let families = registry.replace(&mut self.held, all_wanted, &mut self.problems);

        let (settings, mut has_needless_renames) = (&context.config.labels, false);
        let own_labels = settings.labels("", target);
        let mut is_taken = |name: &str| {
            if !registry.may_identify(name) {
                return false;
            }
            // Any target can get a twin, and the two would then have the same series.
            let collides = name == "slot" || own_labels.iter().any(|it| it.0 == name);
            has_needless_renames |= !collides && settings.exported == Exported::Always;
            collides || settings.exported == Exported::Always
        };
        let (mut seen, mut info_series) = (FxHashMap::default(), FxHashMap::default());
        for (reader, (list, wanted)) in lists.iter().zip(wanted).enumerate() {
            // Each definition's family, with the position of the first definition that has it.
            let mut first_positions = FxHashMap::default();
            let served = Vec::from_iter(wanted.iter().enumerate().map(|(position, it)| {
                let family = match &families[&rank((*it)?)] {
                    // A source can count estimates too, and a scrape must have the family only once.
                    family if **family == ESTIMATED => &SHARED_ESTIMATED,
                    family => family,
                };
                Some((
                    *first_positions
                        .entry(Arc::as_ptr(family))
                        .or_insert(position),
                    family,
                ))
            }));
            let mut order = Vec::from_iter(
                (0..list.len() as u32).filter(|&it| is_admitted(list, list.get(it as usize))),
            );
            order.sort_by_key(|&it| served[list.get(it as usize).definition].map(|it| it.0));

            let (mut table, mut estimates) = (SeriesTable::default(), Vec::new());
            for index in order {
                let (series, position) = (list.get(index as usize), (reader as u32, index));
                let definition = &list.definitions[series.definition];
                let Some((_, family)) = served[series.definition] else {
                    continue;
                };
                let labels = rename_taken(series.labels, &mut is_taken);
                let labels = LabelText(&labels);
                let key = keyed_hash((Arc::as_ptr(family), labels.unordered_hash()));
                let (first, has_fallback) = seen.entry(key).or_insert((position, false));
                let is_in_other_reader = first.0 != position.0;
                if *first == position {
                    if family.kind() == Kind::Info {
                        let earlier = *info_series.entry(Arc::as_ptr(family)).or_insert(position);
                        if definition.overrides && earlier.0 != position.0 {
                            self.fallbacks.push((position, earlier));
                        }
                    }
                    if let Computation::SumCount(_) = definition.computation {
                        estimates.push((index, estimate_labels(family, labels)));
                    }
                } else if (definition.overrides || definition.family.is_as_published())
                    && is_in_other_reader
                    && !*has_fallback
                {
                    *has_fallback = true;
                    self.fallbacks.push(match definition.overrides {
                        true => (position, *first),
                        false => (*first, position),
                    });
                } else {
                    if lists[first.0 as usize].get(first.1 as usize).id != series.id {
                        self.report_repeat(&definition.family);
                    }
                    continue;
                }
                table.push(family, labels, index as usize, false);
            }
            for (index, labels) in estimates {
                let labels = rename_taken(LabelText(&labels), &mut is_taken);
                table.push(&SHARED_ESTIMATED, LabelText(&labels), index as usize, true);
            }
            if let Some(Some(utf8)) = utf8.get(reader) {
                guard.allow(2 * table.heap_bytes())?;
                table.utf8 = Some(utf8.table(&table, list, &families));
            }
            self.tables.push(table.intern());
        }
        (self.lines, self.has_needless_renames) = (limits.lines, has_needless_renames);
        self.problems.extend(limits.problems);
        Ok(())
    }

    fn report_repeat(&mut self, family: &Family) {
        if family.origin() == RULE_ORIGIN && self.problems.is_empty() {
            let name = family.full_name();
            self.problems.push(Problem::new(
                Reason::RuleConflict,
                format!("a [[rule]] or [[field]] gives two series the name {name} and the same labels, so one is left out"),
                "put a capture in the rule's name or labels, or narrow its pattern; give each field its own labels",
            ));
        }
    }
}

/// Gives the prefix `exported_` to those of a series' labels whose names are taken.
fn rename_taken<'a>(text: LabelText<'a>, is_taken: &mut impl FnMut(&str) -> bool) -> Cow<'a, str> {
    if !text.names().any(&mut *is_taken) {
        return text.0.into();
    }
    let mut labels = text.to_labels();
    while let Some((name, _)) = labels.iter().find(|(name, _)| is_taken(name)).cloned() {
        rename_to_exported(&mut labels, &name);
    }
    render_labels(&labels).into()
}

fn estimate_labels(histogram: &Family, labels: LabelText<'_>) -> String {
    let mut labels = labels.to_labels();
    rename_to_exported(&mut labels, "metric");
    labels.insert(0, label("metric", histogram.full_name()));
    render_labels(&labels)
}

#[test]
fn a_label_cannot_pass_for_identity() {
    let labels = LabelText(r#"pod="a",exported_pod="b","#);
    let expected = r#"exported_exported_pod="a",exported_pod="b","#;
    assert_eq!(rename_taken(labels, &mut |name| name == "pod"), expected);
}
