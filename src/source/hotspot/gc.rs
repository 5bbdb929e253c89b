//! Defines the series for collections, their cause, and tenuring.

use std::sync::Arc;

use parking_lot::Mutex;

use super::collector::{CMS, Collector, EPSILON, HeapLayout};
use super::counters::Counters;
use super::families::*;
use super::pauses::{self, Pauses};
use crate::model::{CounterId, Family, Label, Row, Schema, Value, label};

pub fn define(schema: &mut Schema, counters: &Counters<'_>, collector: &Collector) {
    for &(index, name) in collector.pauses {
        define_collections(schema, counters, collector, index, name);
    }
    if collector.is(&EPSILON) {
        let none = |_: &Row| Some(Value::Observations { sum: 0.0, count: 0 });
        schema.define(&GC_COLLECTIONS, [label("gc", collector.old_pool)], none);
    }
    // The other collectors have this counter too, but never update it.
    if matches!(
        collector.heap_layout,
        HeapLayout::Regions | HeapLayout::Adaptive
    ) && let Some(nanoseconds) = counters.id("sun.threads.total_gc_cpu_time")
    {
        schema.define(&GC_CPU, [], move |row| {
            Some(row.int(nanoseconds)? as f64 / 1e9)
        });
    }
    define_cause(schema, counters);
    define_tenuring(schema, counters);
}

fn define_collections(
    schema: &mut Schema,
    counters: &Counters<'_>,
    collector: &Collector,
    index: usize,
    name: &'static str,
) -> Option<()> {
    let pauses = Pauses::find(counters, index)?;
    let frequency = counters.frequency()?;
    // From JDK 11, the two pauses of a concurrent CMS cycle have a collector of their own.
    let phases = Pauses::find(counters, 2).filter(|_| collector.is(&CMS) && index == 1);

    schema.define(&GC_COLLECTIONS, [label("gc", name)], move |row| {
        let (mut count, mut ticks) = (pauses.finished(row)?, row.int(pauses.time)?);
        if let Some(phases) = phases {
            count = count.checked_add(phases.finished(row)? / 2)?;
            ticks = ticks.checked_add(row.int(phases.time)?)?;
        }
        let sum = ticks as f64 / frequency;
        Some(Value::Observations { sum, count })
    });

    pauses::define_durations(
        schema,
        [pauses].into_iter().chain(phases).collect(),
        frequency,
        name,
    );

    pauses.entry_and_exit?;
    schema.define(&GC_PAUSE_IN_PROGRESS, [label("gc", name)], move |row| {
        let since = pauses.under_way_since(row);
        match since.or_else(|| phases?.under_way_since(row)) {
            Some(entry) => Some((row.now()? - entry as f64 / frequency).max(0.0)),
            None => Some(0.0),
        }
    });
    Some(())
}

fn define_cause(schema: &mut Schema, counters: &Counters<'_>) -> Option<()> {
    // During a collection `lastCause` holds the previous value of `cause`, which is "No GC".
    let ids = [
        counters.watch_string("sun.gc.cause")?,
        counters.watch_string("sun.gc.lastCause")?,
    ];
    let known = Mutex::default();
    schema.define(&GC_LAST_CAUSE, [], move |row| {
        let mut causes = ids.iter().map_while(|&id| row.text(id));
        let cause = causes.find(|cause| !matches!(*cause, "No GC" | ""))?;
        Some(Value::State(cause_label(&mut known.lock(), cause)))
    });
    Some(())
}

/// JVMs of one layout have few causes between them, so their reads share the labels.
fn cause_label(known: &mut Vec<Arc<Label>>, cause: &str) -> Arc<Label> {
    const MAX_KNOWN: usize = 8;
    if let Some(label) = known.iter().find(|it| it.1 == cause) {
        return Arc::clone(label);
    }
    known.truncate(MAX_KNOWN - 1);
    known.insert(0, Arc::new(label("cause", cause.to_owned())));
    Arc::clone(&known[0])
}

fn define_tenuring(schema: &mut Schema, counters: &Counters<'_>) -> Option<()> {
    const OLDEST_AGE: usize = 15;
    let policy = |field| counters.id(&format!("sun.gc.policy.{field}"));
    let max_threshold = policy("maxTenuringThreshold")?;
    schema.define(&TENURING_THRESHOLD_MAX, [], move |row| {
        row.int(max_threshold)
    });

    // The remaining counters are valid only after a young collection.
    let young = Pauses::find(counters, 0)?;
    let desired = policy("desiredSurvivorSize")?;
    let mut define = |family: &Family, labels: Vec<_>, id: Option<CounterId>| {
        let Some(id) = id else { return };
        schema.define(family, labels, move |row| {
            row.positive(desired).filter(|_| young.has_run(row))?;
            row.int(id)
        });
    };
    define(&TENURING_THRESHOLD, vec![], policy("tenuringThreshold"));
    define(&SURVIVOR_DESIRED, vec![], Some(desired));
    for age in 1..=OLDEST_AGE {
        let id = counters.id(&format!("sun.gc.generation.0.agetable.bytes.{age:02}"));
        define(&SURVIVOR_AGE, vec![label("age", age.to_string())], id);
    }

    // Without adaptive sizing, both stay 0.
    let kept = [policy("survived")?, policy("promoted")?];
    for (family, id) in [&LAST_SURVIVED, &LAST_PROMOTED].into_iter().zip(kept) {
        schema.define(family, [], move |row| {
            row.int(id).filter(|_| row.sum(&kept) > Some(0))
        });
    }
    Some(())
}
