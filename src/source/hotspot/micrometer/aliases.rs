//! Makes Micrometer's series out of those that the readers define.

use super::{families as micrometer, longest_pause};
use crate::model::{
    Computation, Definition, Dependencies, Family, Label, LabelText, ListedSeries, SeriesList,
    Value, formula, label, render_labels,
};
use crate::os::clock::unix_seconds;
use crate::source::hotspot::collector::{
    action_of, holds_old_objects, is_concurrent_cycle, is_outside_heap, takes_new_objects,
};
use crate::source::hotspot::families::*;
use crate::source::process;

/// The series that differ only in their name, their unit, and `id` for the label `pool`.
#[rustfmt::skip]
static RENAMED: &[(&Family, &Family, f64)] = &[
    (&BUFFER_USED, &micrometer::BUFFER_USED, 1.0),
    (&BUFFER_CAPACITY, &micrometer::BUFFER_CAPACITY, 1.0),
    (&BUFFER_COUNT, &micrometer::BUFFER_COUNT, 1.0),
    (&THREADS, &micrometer::THREADS_LIVE, 1.0),
    (&THREADS_DAEMON, &micrometer::THREADS_DAEMON, 1.0),
    (&THREADS_PEAK, &micrometer::THREADS_PEAK, 1.0),
    (&THREADS_STARTED, &micrometer::THREADS_STARTED, 1.0),
    (&DEADLOCKED, &micrometer::DEADLOCKED, 1.0),
    (&DEADLOCKED_MONITOR, &micrometer::DEADLOCKED_MONITOR, 1.0),
    (&CLASSES, &micrometer::CLASSES, 1.0),
    (&CLASSES_LOADED, &micrometer::CLASSES_LOADED, 1.0),
    (&CLASSES_UNLOADED, &micrometer::CLASSES_UNLOADED, 1.0),
    (&COMPILATION_TIME, &micrometer::COMPILATION_TIME, 1e3),
    (&process::OPEN_FDS, &micrometer::OPEN_FILES, 1.0),
    (&process::MAX_FDS, &micrometer::MAX_FILES, 1.0),
    (&process::CPU, &micrometer::CPU_TIME, 1e9),
    (&process::VIRTUAL, &micrometer::VIRTUAL, 1.0),
    (&process::RESIDENT, &micrometer::RESIDENT, 1.0),
];

/// Each definition comes with its rendered labels.
pub fn aliases(list: &SeriesList, series: ListedSeries<'_>) -> Vec<(Definition, String)> {
    let definition = &list.definitions[series.definition];
    let is = |family: &Family| definition.family == *family;
    let [pool, collector, state] = ["pool", "gc", "state"]
        .map(|name| series.labels.get(name).unwrap_or_default().into_owned());
    let mut aliases = Vec::new();
    let mut add = |alias: Option<Definition>, labels: &[Label]| {
        aliases.extend(alias.map(|it| (it, render_labels(labels))));
    };
    let alias = |family| Some(definition.alias(family));

    for &(_, family, factor) in RENAMED.iter().filter(|it| is(it.0)) {
        let scale = definition.scale.times(factor);
        let id = (!pool.is_empty()).then(|| label("id", pool.clone()));
        add(
            alias(family).map(|it| Definition { scale, ..it }),
            id.as_slice(),
        );
    }
    let (areas, pools) = (&CURRENT.heap, &CURRENT.pool);
    for (of_area, of_pool) in [
        (&areas.used, &pools.used),
        (&areas.committed, &pools.committed),
        (&areas.max, &pools.max),
    ] {
        if is(of_pool) {
            let labels = [label("area", area_of(&pool)), label("id", pool.clone())];
            add(
                part_of_area(list, definition, of_area, area_of(&pool)),
                &labels,
            );
        }
    }

    let of_collector = [
        label("action", action_of(&collector)),
        label("gc", collector.clone()),
    ];
    // Micrometer counts the pauses within G1's concurrent cycle as a concurrent phase.
    let is_pause = !is_concurrent_cycle(&collector) && collector != "G1 Concurrent GC";
    if is(&GC_COLLECTIONS) && is_pause {
        add(alias(&micrometer::PAUSES), &of_collector);
    } else if is(&GC_COLLECTIONS) {
        add(alias(&micrometer::CONCURRENT_PHASES), &of_collector);
    } else if is(&GC_PAUSES) && is_pause {
        add(longest_pause::of(definition), &of_collector);
    } else if is(&POOL_ALLOCATED) && takes_new_objects(&pool) {
        add(alias(&micrometer::ALLOCATED), &[]);
    } else if is(&POOL_AFTER_COLLECTION) && holds_old_objects(&pool) {
        add(alias(&micrometer::LIVE_DATA), &[]);
    } else if is(&pools.max) && holds_old_objects(&pool) {
        add(alias(&micrometer::MAX_DATA), &[]);
    } else if is(&THREADS_STATE) && state != "UNKNOWN" {
        let state = label("state", state.to_lowercase().replace('_', "-"));
        add(alias(&micrometer::THREAD_STATES), &[state]);
    } else if is(&process::START_TIME) {
        add(uptime(definition), &[]);
    }
    aliases
}

fn area_of(pool: &str) -> &'static str {
    if is_outside_heap(pool) {
        "nonheap"
    } else {
        "heap"
    }
}

/// Micrometer has no series for a whole area, so queries add up its pools. A missing pool would make that
/// sum too low. So a pool is served only while its area's total and every other pool are known.
fn part_of_area(
    list: &SeriesList,
    pool: &Definition,
    total: &Family,
    area: &str,
) -> Option<Definition> {
    let formula_of = |definition: &Definition| match &definition.computation {
        Computation::Formula(formula) => Some(formula.clone()),
        _ => None,
    };
    let formulas = |family: &Family, is_in_area: &dyn Fn(LabelText<'_>) -> bool| {
        let series = list.iter().filter(|it| is_in_area(it.labels));
        let definitions = series.map(|it| &list.definitions[it.definition]);
        Vec::from_iter(
            definitions
                .filter(|it| it.family == *family)
                .filter_map(formula_of),
        )
    };
    let mut needed = formulas(&pool.family, &|it| {
        it.get("pool").is_some_and(|it| area_of(&it) == area)
    });
    needed.push(formulas(total, &|it| it.get("area").is_some_and(|it| it == area)).pop()?);
    let own = formula_of(pool)?;
    let if_complete =
        formula(move |row| own(row).filter(|_| needed.iter().all(|it| it(row).is_some())));
    Some(Definition {
        computation: Computation::Formula(if_complete),
        ..pool.alias(total)
    })
}

fn uptime(start_time: &Definition) -> Option<Definition> {
    let Computation::Formula(started) = start_time.computation.clone() else {
        return None;
    };
    let since = formula(move |row| match started(row)? {
        Value::Number(started) => {
            row.depend_on(Dependencies::VOLATILE);
            Some(((unix_seconds() - started.as_f64()).max(0.0) * 1e3).round() / 1e3)
        }
        _ => None,
    });
    Some(Definition {
        computation: Computation::Formula(since),
        ..start_time.alias(&micrometer::UPTIME)
    })
}
