//! A JVM's plots and findings. The thresholds are those of the shipped alerts.

use super::collector::{holds_old_objects, is_concurrent_cycle};
use super::families::*;
use crate::model::{
    Family, Finding, Overview, Plot, PlotLines, Quantity, TargetSnapshot, fullness_above,
};
use crate::source::gc_overview::{long_collection, long_pause, time_in_pauses};

pub static OVERVIEW: Overview = Overview {
    plots: &[
        Plot::new("Heap", Quantity::Bytes, |target, lines| {
            lines.level("used", heap_size(target, |it| &it.used));
            let old = target.sum_where(POOL_AFTER_COLLECTION.name(), "pool", holds_old_objects);
            lines.level("old generation after collection", old);
            lines.limit(heap_size(target, |it| &it.max));
        }),
        time_in_pauses(|target, lines| lines.rate("paused", paused_seconds(target))),
        Plot::new("Length of GC pauses", Quantity::Seconds, |target, lines| {
            lines.ratio("mean", pauses(target))
        }),
        Plot::new("Java threads", Quantity::Count, threads),
    ],
    check,
    heap: |target| heap_size(target, |it| &it.used).zip(heap_size(target, |it| &it.max)),
    paused_seconds,
};

/// Chooses among used, committed and max.
type Size = fn(&MemoryFamilies) -> &Family;

/// It works with every set of names. Micrometer's has a series for each pool, and none for the whole heap.
fn heap_size(target: &TargetSnapshot, size: Size) -> Option<f64> {
    let is_limit = size(&CURRENT.heap) == &CURRENT.heap.max;
    [&LEGACY, &CURRENT].into_iter().find_map(|names| {
        let parts = target
            .numbers(size(&names.heap).name())
            .filter(|(labels, bytes)| {
                // Each of ZGC's generations has the whole heap as its limit.
                let is_repeat = is_limit
                    && labels
                        .get("id")
                        .is_some_and(|it| it == "ZGC Young Generation");
                labels.get("area").is_some_and(|it| it == "heap") && *bytes >= 0.0 && !is_repeat
            });
        parts.map(|it| it.1).reduce(|a, b| a + b)
    })
}

fn pool_size(target: &TargetSnapshot, size: Size, is_wanted: impl Fn(&str) -> bool) -> Option<f64> {
    [&CURRENT, &LEGACY]
        .into_iter()
        .find_map(|names| target.sum_where(size(&names.pool).name(), "pool", &is_wanted))
}

/// The seconds and the count of the pauses that have ended.
fn pauses(target: &TargetSnapshot) -> Option<(f64, f64)> {
    let collectors = target.named(GC_COLLECTIONS.name());
    let pauses = collectors.filter(|it| {
        !it.labels
            .get("gc")
            .is_some_and(|it| is_concurrent_cycle(&it))
    });
    pauses
        .filter_map(|it| it.value.sum_and_count())
        .reduce(|a, b| (a.0 + b.0, a.1 + b.1))
}

fn paused_seconds(target: &TargetSnapshot) -> Option<f64> {
    Some(pauses(target)?.0 + target.sum(GC_PAUSE_IN_PROGRESS.name()).unwrap_or(0.0))
}

fn threads(target: &TargetSnapshot, lines: &mut PlotLines) {
    lines.level("all", target.sum(THREADS.name()));
    for (name, state) in [("runnable", "RUNNABLE"), ("blocked", "BLOCKED")] {
        lines.level(
            name,
            target.sum_where(THREADS_STATE.name(), "state", |it| it == state),
        );
    }
}

fn check(target: &TargetSnapshot, findings: &mut Vec<Finding>) {
    if let Some(count) = target.sum(DEADLOCKED.name()).filter(|&it| it > 0.0) {
        findings.push(Finding::critical(
            "deadlocked",
            format!("{count} threads wait for each other's locks."),
            "Take a thread dump (jcmd PID Thread.print), which names the threads and locks, and then restart it.",
        ));
    }
    let in_safepoint = || {
        let advice = "Look for a heap dump under way. Otherwise the thread group that still uses CPU is holding up the others.";
        long_pause(
            target,
            "safepoint",
            target.sum(SAFEPOINT_IN_PROGRESS.name()),
            advice,
        )
    };
    findings.extend(
        long_collection(target, target.sum(GC_PAUSE_IN_PROGRESS.name())).or_else(in_safepoint),
    );

    let full = |threshold, used, limit| fullness_above(threshold, used, limit, Quantity::Bytes);
    let old = target.sum_where(POOL_AFTER_COLLECTION.name(), "pool", holds_old_objects);
    findings.extend(full(0.9, old, pool_size(target, |it| &it.max, holds_old_objects)).map(|full| {
        Finding::warning(
            "heap nearly full",
            format!("After collection its old generation is {full}."),
            "Raise -Xmx, or look for a leak in a heap dump. Taking one (jcmd PID GC.heap_dump FILE) pauses the JVM.",
        )
    }));
    // Committed memory, since many small class loaders reach the limit with little of it used.
    let of_classes = ["Metaspace", "Compressed Class Space"]
        .into_iter()
        .find_map(|pool| {
            let size = |size| pool_size(target, size, |it| it == pool);
            Some(format!(
                "Its {pool} is {}.",
                full(0.9, size(|it| &it.committed), size(|it| &it.max))?
            ))
        });
    findings.extend(of_classes.map(|text| {
        Finding::warning(
            "metaspace nearly full",
            text,
            "If the number of classes keeps rising, class loaders leak. If not, raise the limit.",
        )
    }));
    let code = |size| pool_size(target, size, |it| it.starts_with("Code"));
    findings.extend(full(0.85, code(|it| &it.used), code(|it| &it.max)).map(|full| {
        Finding::warning(
            "code cache nearly full",
            format!("Its code cache is {full}."),
            "When it is full, code is no longer compiled and runs far slower. Raise -XX:ReservedCodeCacheSize.",
        )
    }));
    let direct = |family: &Family| target.sum_where(family.name(), "pool", |it| it == "direct");
    findings.extend(
        full(0.9, direct(&BUFFER_CAPACITY), direct(&BUFFER_MAX)).map(|full| {
            Finding::warning(
                "direct buffers nearly full",
                format!("Its memory for direct buffers is {full}."),
                "Look for buffers that are never released, or raise -XX:MaxDirectMemorySize.",
            )
        }),
    );
}
