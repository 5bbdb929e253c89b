//! Derives the heap in use after each collection, and the bytes allocated before it.
//!
//! The file holds these only until the program allocates or collects again, so they are stateful
//! computations that the sampler runs after each pause.

use super::collector::{CMS, Collector, HeapLayout};
use super::counters::Counters;
use super::families::{ALLOCATED, POOL_AFTER_COLLECTION};
use super::pauses::{self, Pauses};
use crate::model::{CounterId, Row, Schema, label};

/// For how many seconds after a pause a reading still counts as the usage after that pause. The old
/// generation allows as long as discovery may take. Eden fills too fast for that.
const OLD_TIMEOUT: f64 = 3.0;
const EDEN_TIMEOUT: f64 = 0.25;

pub fn define(schema: &mut Schema, counters: &Counters<'_>, collector: &Collector) -> Option<()> {
    // The other collectors free memory between their pauses, and do not publish how much.
    if !matches!(
        collector.heap_layout,
        HeapLayout::Fixed | HeapLayout::Adaptive | HeapLayout::Regions
    ) {
        return None;
    }
    let all = pauses::all(counters, collector);
    let mut watched: Vec<_> = all.iter().map(|it| it.time).collect();
    // Some collectors write the heap's size after their own time but before the safepoint's time,
    // so that is watched too.
    watched.extend(counters.id("sun.rt.safepointTime"));

    let first = schema.series.definitions.len();
    define_pools(schema, counters, collector, &all);
    // Before JDK 11, G1's figure is up to 50 % too high.
    if collector.heap_layout != HeapLayout::Regions || counters.release() >= Some(11) {
        define_allocation(schema, counters);
    }
    for series in &mut schema.series_mut().definitions[first..] {
        series.watch(watched.iter().copied());
    }
    Some(())
}

fn define_pools(
    schema: &mut Schema,
    counters: &Counters<'_>,
    collector: &Collector,
    all: &[Pauses],
) -> Option<()> {
    let used = |space: &str| counters.id(&format!("sun.gc.generation.{space}.used"));
    let (&[eden_name, survivor_name], &[young, full, ref phases @ ..]) =
        (collector.young_pools, all)
    else {
        return None;
    };
    let is_g1 = collector.heap_layout == HeapLayout::Regions;
    let frequency = counters.frequency()?;

    let (majors, minors) = match (is_g1, collector.is(&CMS), phases.is_empty()) {
        (true, ..) => (all[1..].to_vec(), vec![young]),
        // On JDK 8 the pauses that precede a sweep are counted with the full collections.
        (_, true, true) => (vec![], all.to_vec()),
        (_, true, false) => (vec![full], [&[young], phases].concat()),
        (_, false, _) => (vec![full], vec![]),
    };
    let old = HeapPool {
        used: used("1.space.0")?,
        majors,
        minors,
        frequency,
        timeout: OLD_TIMEOUT,
    };
    let labels = [label("pool", collector.old_pool)];
    schema.define_stateful(&POOL_AFTER_COLLECTION, labels, move |mark, row| {
        old.update(mark, row)
    });

    let eden = HeapPool {
        used: used("0.space.0")?,
        majors: vec![full],
        minors: vec![],
        frequency,
        timeout: if counters.lacks_sampler() {
            f64::INFINITY
        } else {
            EDEN_TIMEOUT
        },
    };
    schema.define_stateful(
        &POOL_AFTER_COLLECTION,
        [label("pool", eden_name)],
        move |mark, row| {
            let after_full = eden.update(mark, row);
            // Only a full collection that finds the old generation full leaves anything in eden.
            match young.last_exit(row).max(full.last_exit(row))? {
                latest if is_g1 || young.last_exit(row) == Some(latest) => Some(0),
                _ => after_full,
            }
        },
    );

    // Only a collection puts objects in a survivor space, so any later reading is valid.
    let survivors = [used("0.space.1")?, used("0.space.2")?];
    let labels = [label("pool", survivor_name)];
    schema.define_stateful(&POOL_AFTER_COLLECTION, labels, move |(), row| {
        row.sum(&survivors)
            .filter(|_| young.has_run(row) || full.has_run(row))
    });
    Some(())
}

struct HeapPool {
    used: CounterId,
    /// The pauses that always collect this pool.
    majors: Vec<Pauses>,
    /// The pauses that may collect it, as G1's mixed collections do. The only sign that one did is
    /// that the pool shrank.
    minors: Vec<Pauses>,
    frequency: f64,
    timeout: f64,
}

#[derive(Default)]
struct LowWaterMark {
    /// When the latest major pause ended, and the latest of either kind.
    exits: (Option<i64>, Option<i64>),
    is_major: bool,
    /// The lowest reading since the latest pause. `previous` is the lowest between that pause and
    /// the one before.
    lowest: Option<i64>,
    previous: Option<i64>,
    /// Whether the pool has been seen to be collected. Until then, every minor pause updates
    /// `value`.
    was_collected: bool,
    value: Option<i64>,
}

impl HeapPool {
    fn update(&self, mark: &mut LowWaterMark, row: &Row) -> Option<i64> {
        let last_exit = |pauses: &[Pauses]| pauses.iter().filter_map(|it| it.last_exit(row)).max();
        let major = last_exit(&self.majors);
        let latest = major.max(last_exit(&self.minors))?;
        let age = |exit: i64| Some(row.now()? - exit as f64 / self.frequency);
        let is_recent = |exit| age(exit).is_some_and(|age| age <= self.timeout);

        if mark.exits != (major, Some(latest)) {
            mark.is_major = major != mark.exits.0 && major.is_some_and(is_recent);
            if major != mark.exits.0 && !mark.is_major {
                mark.value = None;
            }
            mark.exits = (major, Some(latest));
            mark.previous = mark.lowest.take();
        }
        // A pool only grows between pauses, so the lowest reading is the nearest to the truth.
        if mark.lowest.is_some() || is_recent(latest) {
            let used = row.int(self.used)?;
            let lowest = mark.lowest.map_or(used, |lowest| lowest.min(used));
            let is_collected = mark.is_major || Some(lowest) < mark.previous;
            mark.was_collected |= is_collected;
            mark.lowest = Some(lowest);
            if is_collected || !mark.was_collected {
                mark.value = Some(lowest);
            }
        }
        mark.value
    }
}

#[derive(Default)]
struct Allocation {
    /// The previous read: the counts of young and full collections, and the words allocated before
    /// the latest one.
    seen: Option<(i64, i64, i64)>,
    bytes: Option<i64>,
}

/// `tlab.alloc` holds the heap words that threads took between the last two collections.
fn define_allocation(schema: &mut Schema, counters: &Counters<'_>) -> Option<()> {
    let (young, full) = (Pauses::find(counters, 0)?, Pauses::find(counters, 1)?);
    let (taken, word_size) = (counters.id("sun.gc.tlab.alloc")?, counters.word_size()?);
    let cause = counters.watch_string("sun.gc.lastCause")?;
    schema.define_stateful(&ALLOCATED, [], move |state: &mut Allocation, row| {
        let now = (young.finished(row)?, full.finished(row)?, row.int(taken)?);
        if let Some(then) = state.seen.replace(now) {
            let collections = (now.0.checked_sub(then.0)?).max(now.1.checked_sub(then.1)?);
            // About the same amount is allocated each time that eden fills, so the figure counts
            // once for each such collection. After any other collection the JVM may leave the old
            // figure, so it counts only if it changed.
            let has_filled = matches!(
                row.text(cause),
                Some("Allocation Failure" | "G1 Evacuation Pause")
            );
            let times = if has_filled {
                collections
            } else {
                i64::from(now.2 != then.2)
            };
            if times > 0 {
                let bytes = now.2.checked_mul(word_size)?.checked_mul(times)?;
                state.bytes = state.bytes.unwrap_or(0).checked_add(bytes);
            }
        }
        state.bytes
    });
    Some(())
}
