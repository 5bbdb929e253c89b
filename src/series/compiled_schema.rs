//! Applies the configuration to a reader's schema, and keeps only what is served.

use std::sync::Arc;

use super::SamplerSettings;
use super::dependency_table::DependencyTable;
use super::per_target_limits::PerTargetLimits;
use crate::memory::AllocationGuard;
use crate::model::{
    Activity, Field, Limits, ListedSeries, Problem, ReaderInfo, Schema, SeriesList, keyed_hash,
};
use crate::rules::RuleSet;
use crate::source::MetricNames;

/// A list up to this size that another target has too is not counted against `limits.memory` again.
const MAX_SHARED_BYTES: usize = 64 << 10;

/// The configuration, as it applies to one target.
#[derive(Clone, Default, PartialEq)]
pub struct SeriesConfig {
    pub settings: Arc<SamplerSettings>,
    pub names: MetricNames,
    pub rules: RuleSet,
    pub fields: Arc<[Field]>,
    pub limits: Limits,
    /// Whether it is certain that no earlier run of the daemon has exported this target.
    pub is_first_to_attach: bool,
}

/// A schema after the rules and the limits on one target.
#[derive(Default)]
pub struct CompiledSchema {
    pub info: ReaderInfo,
    pub life: i64,
    pub series: Arc<SeriesList>,
    /// Without this, every read computes every series.
    pub dependencies: Option<Arc<DependencyTable>>,
    pub activity: Option<Activity>,
    pub problems: Vec<Problem>,
    /// The index of each rule, and how many series it matched.
    pub matches: Vec<(usize, usize)>,
    /// The memory of `series` that counts for this target.
    pub list_bytes: usize,
}

impl CompiledSchema {
    /// If some counters belong to no series that is served, `keep_counters` is called as
    /// `Reader::keep_counters` is. `previous` is the reader's last compiled schema.
    pub fn new(
        mut schema: Schema,
        config: &SeriesConfig,
        previous: &Self,
        keep_counters: impl FnOnce(&[bool], &[Problem]) -> bool,
    ) -> Result<Self, Problem> {
        let guard = &mut AllocationGuard::new(&config.limits);
        schema.series = config.names.apply(schema.series);
        let ruled = config.rules.apply(&schema.series, guard)?;
        let limits = PerTargetLimits::new(&[&ruled.series], &config.limits, &config.settings);
        let list = &*ruled.series;
        let is_served =
            |it: &ListedSeries<'_>| limits.admits(&list.definitions[it.definition], *it);
        let count = list.iter().filter(is_served).count();
        let mut pruned = None;
        if count < schema.series.len() {
            let mut is_kept = Vec::new();
            mark_counters(&mut is_kept, &schema.series, schema.series.iter(), false);
            mark_counters(&mut is_kept, list, list.iter().filter(is_served), true);
            if ruled.has_joins
                || !is_kept.contains(&false)
                || !keep_counters(&is_kept, &limits.problems)
            {
                is_kept.clear();
            }
            pruned = Some(prune(list, list.iter().filter(is_served), &is_kept, guard)?);
        }
        let problems = [schema.problems, ruled.problems, limits.problems].concat();
        drop(schema.series);
        let new = pruned.map_or(ruled.series, Arc::new);
        let address = Arc::as_ptr(&new);
        let series = new.intern();
        let list_bytes = match series.heap_bytes() {
            _ if Arc::ptr_eq(&series, &previous.series) => previous.list_bytes,
            ..=MAX_SHARED_BYTES if Arc::as_ptr(&series) != address => 0,
            bytes => bytes,
        };
        Ok(Self {
            info: schema.info,
            life: schema.life,
            dependencies: DependencyTable::of(&series),
            activity: schema.activity,
            matches: ruled.matches,
            series,
            problems,
            list_bytes,
        })
    }
}

/// Sets the marks of the counters that `series` have to themselves. A shared counter is always kept.
fn mark_counters<'a>(
    marks: &mut Vec<bool>,
    list: &SeriesList,
    series: impl Iterator<Item = ListedSeries<'a>>,
    is_kept: bool,
) {
    for it in series {
        let end = it.first_counter + list.definitions[it.definition].own_counters as usize;
        marks.resize(marks.len().max(end), true);
        marks[it.first_counter..end].fill(is_kept);
    }
}

/// Copies `series` to a new list, for rows from which the counters that are not kept have been taken out.
fn prune<'a>(
    list: &SeriesList,
    series: impl Iterator<Item = ListedSeries<'a>>,
    is_kept: &[bool],
    guard: &mut AllocationGuard,
) -> Result<SeriesList, Problem> {
    guard.allow(4 * is_kept.len() + 16 * list.definitions.len())?;
    let mut new_positions = Vec::with_capacity(is_kept.len());
    let mut next = 0;
    for &is_kept in is_kept {
        new_positions.push(next);
        next += u32::from(is_kept);
    }
    let (mut pruned, mut definitions) = (SeriesList::default(), vec![None; list.definitions.len()]);
    // Which closures are left is part of what the new list's closures depend on.
    let mut kept_definitions = Vec::new();
    for it in series {
        let definition = *definitions[it.definition].get_or_insert_with(|| {
            kept_definitions.push(it.definition);
            pruned.add_definition(list.definitions[it.definition].clone())
        });
        let first_counter = new_positions
            .get(it.first_counter)
            .map_or(it.first_counter, |&it| it as usize);
        guard.allow(32 + it.labels.0.len())?;
        pruned.push(ListedSeries {
            definition,
            first_counter,
            ..it
        });
    }
    pruned.closure_hash = list
        .closure_hash
        .map(|it| keyed_hash((it, kept_definitions)));
    Ok(pruned)
}
