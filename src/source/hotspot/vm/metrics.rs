//! Turns one read of a JVM into a row, and on request also into the schema that says what the row means.
//!
//! One pass makes both, so they cannot disagree. Which series there are depends only on the `Jvm`.

use super::allocation::{Allocation, PoolRecord};
use super::heap_spaces::Usage;
use super::jvm::{COUNTERS, Jvm, Reading};
use super::thread_objects::STATES;
use crate::model::{
    Computation, CounterId, Definition, ESTIMATED, Family, LabelText, Labels, Number, ReaderInfo,
    Row, RuntimeName, Schema, Value, formula, keyed_hash, label, render_labels,
};
use crate::source::hotspot::collector::{EPSILON, HeapLayout};
use crate::source::hotspot::families::*;
use crate::source::hotspot::micrometer::PROMOTED;
use crate::source::process::START_TIME;

pub struct RowBuilder<'a> {
    pub row: &'a mut Row,
    pub schema: Option<&'a mut Schema>,
}

impl RowBuilder<'_> {
    pub fn fill(mut self, jvm: &Jvm, reading: &Reading) {
        self.row.clear();
        self.memory(jvm, reading);
        self.collections(jvm, reading);
        self.class_library(jvm, reading);
        // These replace the plain count in OTLP, so they must not exist for a JVM that never has them.
        if jvm.has_counted_threads {
            self.threads(reading);
        }
        if jvm.safepoint.is_some() {
            self.number_series(
                &SAFEPOINT_IN_PROGRESS,
                &[],
                reading.safepoint_seconds.map(Number::Float),
            );
        }
        self.counters(jvm, reading);
        self.fields(jvm, reading);
        let Some(schema) = self.schema else { return };
        if let Some(runtime) = jvm.runtime.clone() {
            let labels = [
                label("runtime", runtime.name.clone()),
                label("vendor", runtime.vendor),
                label("version", runtime.version.clone()),
            ];
            schema
                .define(&CURRENT.runtime, labels, |_| Some(1))
                .overrides = true;
            schema.info = ReaderInfo {
                version: Some(runtime.version.clone()),
                runtime: Some(
                    RuntimeName {
                        name: runtime.name,
                        version: Some(runtime.version),
                        description: None,
                    }
                    .intern(),
                ),
                ..ReaderInfo::default()
            };
        }
        // The closures hold only positions in the row, which these numbers and the series decide.
        let shape = (jvm.pools.len(), jvm.managers.len(), self.row.numbers.len());
        schema.series_mut().closure_hash = Some(keyed_hash(shape));
    }

    fn push(&mut self, value: Option<Number>) -> CounterId {
        self.row.numbers.push(value);
        CounterId(self.row.numbers.len() - 1)
    }

    /// Adds a series whose value replaces the one from hsperfdata, which is older or less exact.
    fn series(&mut self, family: &Family, labels: &[(&'static str, &str)], value: Option<i64>) {
        self.number_series(family, labels, value.map(Number::Int));
    }

    fn number_series(
        &mut self,
        family: &Family,
        labels: &[(&'static str, &str)],
        value: Option<Number>,
    ) {
        let id = self.push(value);
        if let Some(schema) = &mut self.schema {
            let labels: Labels = labels
                .iter()
                .map(|&(name, value)| label(name, value.to_owned()))
                .collect();
            schema
                .define(family, labels, move |row| row.number(id))
                .overrides = true;
        }
    }

    fn usage(&mut self, families: [&Family; 4], label: (&'static str, &str), usage: Usage) {
        for (family, value) in
            families
                .into_iter()
                .zip([usage.used, usage.committed, usage.max, usage.init])
        {
            self.series(family, &[label], value);
        }
    }

    fn memory(&mut self, jvm: &Jvm, reading: &Reading) {
        let usage = |index: usize| reading.pools.get(index).copied().unwrap_or_default();
        self.usage(CURRENT.heap.all(), ("area", "heap"), reading.heap);
        if !jvm.pools.is_empty() {
            let non_heap = (0..jvm.pools.len()).filter(|&it| !jvm.pools[it].is_heap);
            self.usage(
                CURRENT.heap.all(),
                ("area", "nonheap"),
                Usage::sum(non_heap.map(usage)),
            );
        }
        for (index, pool) in jvm.pools.iter().enumerate() {
            self.usage(CURRENT.pool.all(), ("pool", &pool.name), usage(index));
            if pool.is_heap {
                let families = [
                    &POOL_AFTER_COLLECTION,
                    &POOL_COMMITTED_AFTER,
                    &POOL_MAX_AFTER,
                    &POOL_INIT_AFTER,
                ];
                let after = reading.after_collection.get(index).copied().flatten();
                self.usage(families, ("pool", &pool.name), after.unwrap_or_default());
            }
        }
        if let Some(collector) = jvm.collector {
            let refresh = match collector.heap_layout {
                HeapLayout::Regions | HeapLayout::Shared if !collector.is(&EPSILON) => "per_region",
                _ => "continuously",
            };
            let labels = [("collector", collector.name), ("heap_refresh", refresh)];
            self.series(&GC_INFO, &labels, reading.heap.used.map(|_| 1));
        }
    }

    fn collections(&mut self, jvm: &Jvm, reading: &Reading) {
        let collections = |index: usize| reading.collections.get(index)?.as_ref();
        for (index, manager) in jvm.managers.iter().enumerate() {
            let totals = collections(index).and_then(|it| it.totals);
            let [count, time] = [totals.map(|it| it.0), totals.map(|it| it.1)]
                .map(|it| self.push(it.map(Number::Int)));
            // Where hsperfdata has this total too, that one stays. It comes from another timer, so going from
            // one to the other could look like a reset.
            if let Some(schema) = &mut self.schema {
                schema.define(
                    &GC_COLLECTIONS,
                    [label("gc", manager.name.clone())],
                    move |row| {
                        let (sum, count) = (row.int(time)? as f64 / 1e9, row.int(count)?);
                        Some(Value::Observations { sum, count })
                    },
                );
            }
        }
        let manager_count = jvm.managers.len();
        for (index, pool) in jvm.pools.iter().enumerate().filter(|_| manager_count > 0) {
            let first = self.row.numbers.len();
            for manager in 0..manager_count {
                let record = collections(manager).map(|it| it.last.of_pool(index));
                self.row
                    .numbers
                    .extend((0..4).map(|part| Some(Number::Int(record?[part]))));
            }
            let Some(schema) = &mut self.schema else {
                continue;
            };
            let add = move |state: &mut Allocation, row: &Row| {
                let record = |manager: usize| {
                    let [number, end_time, before, after] =
                        [0, 1, 2, 3].map(|it| row.int(CounterId(first + 4 * manager + it)));
                    Some([number?, end_time?, before?, after?])
                };
                if let Some(records) = (0..manager_count)
                    .map(record)
                    .collect::<Option<Vec<PoolRecord>>>()
                {
                    state.add(&records);
                }
            };
            let total = move |state: &mut Allocation, row: &Row| {
                add(state, row);
                state.bytes
            };
            schema
                .define_stateful(&POOL_ALLOCATED, [label("pool", pool.name.clone())], total)
                .watch([CounterId(first)]);
            if jvm
                .collector
                .is_some_and(|it| it.old_pool == pool.name && !it.young_pools.is_empty())
            {
                let promoted = move |state: &mut Allocation, row: &Row| {
                    add(state, row);
                    state.promoted_bytes
                };
                schema
                    .define_stateful(&PROMOTED, [], promoted)
                    .watch([CounterId(first)]);
            }
            if index == 0 {
                let missed = move |state: &mut Allocation, row: &Row| {
                    add(state, row);
                    Some(state.missed_collections)
                };
                let labels = [label("metric", POOL_ALLOCATED.full_name())];
                schema
                    .define_stateful(&ESTIMATED, labels, missed)
                    .watch([CounterId(first)]);
            }
        }
    }

    fn class_library(&mut self, jvm: &Jvm, reading: &Reading) {
        for (index, &(name, ..)) in jvm.library.buffer_pools.iter().enumerate() {
            let values = reading.buffer_pools.get(index).copied().flatten();
            for (part, family) in [&BUFFER_USED, &BUFFER_CAPACITY, &BUFFER_COUNT]
                .into_iter()
                .enumerate()
            {
                self.series(family, &[("pool", name)], values.map(|it| it[part]));
            }
        }
        let values = reading.finalization_and_direct_limit;
        self.series(&PENDING_FINALIZATION, &[], values.map(|it| it[0]));
        self.series(&BUFFER_MAX, &[("pool", "direct")], values.map(|it| it[1]));
    }

    fn threads(&mut self, reading: &Reading) {
        let counts = reading.threads.as_ref();
        for (index, state) in STATES.into_iter().enumerate() {
            self.series(
                &THREADS_STATE,
                &[("state", state)],
                counts.map(|it| it.all[index]),
            );
            self.series(
                &DAEMONS_STATE,
                &[("state", state)],
                counts.map(|it| it.daemons[index]),
            );
        }
        // The Java client has this for threads that end while it asks about them. They are left out here.
        self.series(&THREADS_STATE, &[("state", "UNKNOWN")], counts.map(|_| 0));
        let deadlocks = counts.and_then(|it| it.deadlocks);
        self.series(&DEADLOCKED, &[], deadlocks.map(|it| it.threads));
        self.series(&DEADLOCKED_MONITOR, &[], deadlocks.map(|it| it.on_monitors));
    }

    fn counters(&mut self, jvm: &Jvm, reading: &Reading) {
        if jvm.counters.is_empty() {
            return;
        }
        let value = |name| {
            *reading
                .counters
                .get(jvm.counters.iter().position(|it| it.0 == name)?)?
        };
        let [
            live,
            daemon,
            peak,
            started,
            loaded,
            shared_loaded,
            unloaded,
            shared_unloaded,
            compiling,
            start_time,
        ] = COUNTERS.map(value);
        let sum = |a: Option<i64>, b: Option<i64>| a?.checked_add(b?);
        let (loaded, unloaded) = (sum(loaded, shared_loaded), sum(unloaded, shared_unloaded));
        for (family, value) in [
            (&THREADS, live),
            (&THREADS_DAEMON, daemon),
            (&THREADS_PEAK, peak),
            (&THREADS_STARTED, started),
            (&CLASSES_LOADED, loaded),
            (&CLASSES_UNLOADED, unloaded),
            (&CLASSES, sum(loaded, unloaded.and_then(i64::checked_neg))),
        ] {
            self.series(family, &[], value);
        }
        let seconds = |value: Option<i64>, per_second: f64| {
            value.map(|it| Number::Float(it as f64 / per_second))
        };
        self.number_series(&COMPILATION_TIME, &[], seconds(compiling, 1e9));
        self.number_series(
            &START_TIME,
            &[],
            seconds(start_time.filter(|&it| it > 0), 1e3),
        );
    }

    fn fields(&mut self, jvm: &Jvm, reading: &Reading) {
        for (index, field) in jvm.fields.list.iter().enumerate() {
            let id = self.push(reading.fields.get(index).copied().flatten());
            if let Some(schema) = &mut self.schema {
                let list = schema.series_mut();
                let definition = list.add_definition(Definition {
                    scale: field.scale,
                    ..Definition::new(
                        &field.family,
                        Computation::Formula(formula(move |row| row.number(id))),
                    )
                });
                // A series that is given another path starts afresh.
                let generation = keyed_hash(field.path.to_string()) as u32;
                list.add_series(
                    definition,
                    LabelText(&render_labels(&field.labels)),
                    0,
                    generation,
                );
            }
        }
    }
}
