//! The plots and findings of a .NET process.

use super::families::*;
use crate::model::{Finding, Overview, Plot, Quantity, TargetSnapshot};
use crate::source::gc_overview::{long_collection, time_in_pauses};

pub static OVERVIEW: Overview = Overview {
    plots: &[
        Plot::new("Heap after collection", Quantity::Bytes, |target, lines| {
            lines.level("size", target.sum(HEAP_SIZE.name()));
            lines.level("committed", target.sum(COMMITTED.name()));
        }),
        time_in_pauses(|target, lines| lines.rate("paused", paused_seconds(target))),
        Plot::new("Thread pool", Quantity::Count, |target, lines| {
            lines.level("threads", target.sum(POOL_THREADS.name()));
            lines.level("waiting work items", target.sum(QUEUE_LENGTH.name()));
        }),
        Plot {
            check: Some(starvation),
            ..Plot::new(
                "Work that waits for the thread pool",
                Quantity::Count,
                |target, lines| {
                    let (waiting, threads) = (
                        target.sum(QUEUE_LENGTH.name()),
                        target.sum(POOL_THREADS.name()),
                    );
                    lines.level(
                        "items for each thread",
                        waiting.zip(threads).map(|it| it.0 / it.1.max(1.0)),
                    );
                },
            )
        },
        Plot::new("Work", Quantity::PerSecond, |target, lines| {
            lines.rate("work items", target.sum(WORK_ITEMS.name()));
            lines.rate("exceptions", target.sum(EXCEPTIONS.name()));
            lines.rate("waits for a lock", target.sum(CONTENTIONS.name()));
        }),
    ],
    check: |target, findings| {
        findings.extend(long_collection(
            target,
            target.sum(PAUSE_IN_PROGRESS.name()),
        ))
    },
    paused_seconds,
    ..Overview::EMPTY
};

fn paused_seconds(target: &TargetSnapshot) -> Option<f64> {
    Some(target.sum(PAUSE_TIME.name())? + target.sum(PAUSE_IN_PROGRESS.name()).unwrap_or(0.0))
}

fn starvation(items_per_thread: f64) -> Option<Finding> {
    (items_per_thread > 10.0).then(|| {
        Finding::critical(
            "pool saturated",
            format!("For each thread of its pool, {items_per_thread:.0} work items have been waiting."),
            "Look for threads that block on a task, by .Result or .Wait() (dotnet-stack report -p PID).",
        )
    })
}
