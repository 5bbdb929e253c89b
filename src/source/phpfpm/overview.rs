//! The plots and findings of PHP-FPM.

use std::collections::HashMap;

use super::families::*;
use crate::model::{Family, Finding, Overview, Plot, Quantity, TargetSnapshot, format_age};
use crate::source::server::STUCK_REQUEST_SECONDS;

pub static OVERVIEW: Overview = Overview {
    plots: &[
        Plot::new("Workers of all pools", Quantity::Count, |target, lines| {
            lines.level("active", target.sum(ACTIVE.name()));
            lines.level("idle", target.sum(IDLE.name()));
            lines.level("waiting connections", target.sum(QUEUE.name()));
            lines.limit(target.sum(MAX_CHILDREN.name()));
        }),
        Plot::new("Requests", Quantity::PerSecond, |target, lines| {
            lines.rate("accepted", target.sum(ACCEPTED.name()));
            lines.rate("slow", target.sum(SLOW.name()));
        }),
        Plot::new(
            "Oldest request under way",
            Quantity::Seconds,
            |target, lines| {
                lines.level(
                    "age",
                    target
                        .numbers(OLDEST_REQUEST.name())
                        .map(|it| it.1)
                        .reduce(f64::max),
                );
            },
        ),
    ],
    check,
    ..Overview::EMPTY
};

fn check(target: &TargetSnapshot, findings: &mut Vec<Finding>) {
    let by_pool = |family: &Family| {
        HashMap::<_, _>::from_iter(
            target
                .numbers(family.name())
                .map(|it| (it.0.get("pool"), it.1)),
        )
    };
    let (active, oldest) = (by_pool(&ACTIVE), by_pool(&OLDEST_REQUEST));
    for (labels, limit) in target.numbers(MAX_CHILDREN.name()) {
        let pool = labels.get("pool").unwrap_or_default();
        let of_pool = |values: &HashMap<_, f64>| values.get(&labels.get("pool")).copied();
        if of_pool(&active) >= Some(limit) {
            findings.push(Finding::critical(
                "pool saturated",
                format!("All {limit} workers of the pool {pool} are busy."),
                "If requests are old, find what they wait for (request_slowlog_timeout). If not, and memory allows, raise pm.max_children.",
            ));
        }
        if let Some(age) = of_pool(&oldest).filter(|&it| it > STUCK_REQUEST_SECONDS) {
            let text = format!(
                "A request in the pool {pool} has run for {}.",
                format_age(age)
            );
            let advice = "Set request_slowlog_timeout to log where it waits.";
            findings.push(Finding::warning("request stuck", text, advice).since(target.time - age));
        }
    }
    if target.sum(FULL.name()) > Some(0.0) {
        findings.push(Finding::warning(
            "OPcache full",
            "Its OPcache takes no more scripts, so they are compiled again and again.",
            "Raise opcache.max_accelerated_files if its keys have run out, and otherwise opcache.memory_consumption.",
        ));
    }
}
