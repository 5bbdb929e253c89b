//! The plots and findings of any process.

use super::families::*;
use crate::model::{Finding, Overview, Plot, PlotLines, Quantity, TargetSnapshot, fullness_above};

const ALL_THREADS: &str = "all threads";

pub static OVERVIEW: Overview = Overview {
    plots: &[
        Plot {
            has_shares: true,
            ..Plot::new("CPU by thread group", Quantity::Ratio, cpu)
        },
        Plot::new("Memory", Quantity::Bytes, |target, lines| {
            lines.level("resident", target.sum(RESIDENT.name()));
            if let Some(limit) = target.sum(MEMORY_LIMIT.name()) {
                lines.level("its cgroup", target.sum(MEMORY_USAGE.name()));
                lines.limit(Some(limit));
            }
        }),
        Plot {
            check: Some(throttling),
            ..Plot::new("CPU throttling", Quantity::Ratio, |target, lines| {
                let periods = target
                    .sum(THROTTLED_PERIODS.name())
                    .zip(target.sum(PERIODS.name()));
                lines.ratio("periods that ran out of quota", periods);
            })
        },
    ],
    check,
    ..Overview::EMPTY
};

fn cpu(target: &TargetSnapshot, lines: &mut PlotLines) {
    let Some(total) = target.sum(CPU.name()) else {
        return;
    };
    lines.rate(ALL_THREADS, Some(total));
    let of_groups = target.sum(THREAD_CPU.name());
    for (labels, seconds) in target.numbers(THREAD_CPU.name()) {
        let group = labels.get("group").or_else(|| labels.get("exported_group"));
        let mut name = group.unwrap_or_default().into_owned();
        // A thread can have any name, also that of a line with another meaning.
        if [ALL_THREADS, PlotLines::LIMIT].contains(&&*name) {
            name += " (a group)";
        }
        lines.ratio(name, Some(seconds).zip(of_groups));
    }
}

fn throttling(share: f64) -> Option<Finding> {
    (share > 0.5).then(|| {
        Finding::warning(
            "throttled",
            format!(
                "It runs out of its CPU quota in {} of periods.",
                Quantity::Ratio.format(share)
            ),
            "Raise its CPU limit, or see in its plots which threads use it.",
        )
    })
}

fn check(target: &TargetSnapshot, findings: &mut Vec<Finding>) {
    if target.sum(STOPPED.name()) > Some(0.0) {
        findings.push(Finding::critical(
            "frozen",
            "A signal, a debugger or the cgroup freezer has stopped it, so it serves nothing.",
            "Detach its debugger, unpause its container, or resume it with kill -CONT PID.",
        ));
    }
    let (used, limit) = (
        target.sum(MEMORY_USAGE.name()),
        target.sum(MEMORY_LIMIT.name()),
    );
    findings.extend(
        fullness_above(0.95, used, limit, Quantity::Bytes).map(|full| {
            Finding::warning(
                "memory nearly full",
                format!("The memory of its cgroup is {full}."),
                "The kernel will kill it at the limit. Raise that, or lower its heap.",
            )
        }),
    );
    let (open, limit) = (target.sum(OPEN_FDS.name()), target.sum(MAX_FDS.name()));
    findings.extend(fullness_above(0.9, open, limit, Quantity::Count).map(|full| {
        Finding::warning(
            "descriptors nearly used up",
            format!("Its table of open files is {full}."),
            "Look in /proc/PID/fd for files or sockets that it never closes, or raise its limit.",
        )
    }));
}
