//! The plots and findings of Varnish. Most of its families are named after its own description of them.

use std::collections::HashSet;

use super::families::*;
use crate::model::{Finding, Overview, Plot, Quantity, TargetSnapshot};

const QUEUE_LENGTH: &str = "varnish_main_thread_queue_len";

pub static OVERVIEW: Overview = Overview {
    plots: &[
        Plot::new("Requests", Quantity::PerSecond, |target, lines| {
            lines.rate("all", target.sum("varnish_main_client_req"));
            lines.rate("hits", target.sum("varnish_main_cache_hit"));
            lines.rate("misses", target.sum("varnish_main_cache_miss"));
        }),
        Plot::new("Threads", Quantity::Count, |target, lines| {
            lines.level("threads", target.sum("varnish_main_threads"));
            lines.level("waiting requests", target.sum(QUEUE_LENGTH));
        }),
    ],
    check,
    ..Overview::EMPTY
};

fn check(target: &TargetSnapshot, findings: &mut Vec<Finding>) {
    if target.sum(UP.name()) == Some(0.0) {
        findings.push(Finding::critical(
            "child down",
            "It runs, but its child does not, so it serves nothing.",
            "Run `varnishadm panic.show` for the cause, and `varnishadm start`.",
        ));
    }
    if let Some(waiting) = target.sum(QUEUE_LENGTH).filter(|&it| it > 0.0) {
        findings.push(Finding::critical(
            "pool saturated",
            format!("It has no free thread, and {waiting} requests wait for one."),
            "Check how fast the backends answer. If they are well, raise thread_pool_max.",
        ));
    }
    // Some versions give 0 for a backend that has no probe, so it must have passed one before.
    let have_passed = HashSet::<_>::from_iter(
        target
            .numbers(BACKEND_SEEN_UP.name())
            .filter(|it| it.1 == 1.0)
            .map(|it| it.0),
    );
    let mut sick = target
        .numbers(BACKEND_UP.name())
        .filter(|it| it.1 == 0.0 && have_passed.contains(&it.0));
    if let Some((labels, _)) = sick.next() {
        let (name, others) = (labels.get("backend").unwrap_or_default(), sick.count());
        let others = if others > 0 {
            format!(", as do {others} more")
        } else {
            String::new()
        };
        findings.push(Finding::critical(
            "backend sick",
            format!("The backend {name} fails its probes{others}."),
            "Run `varnishlog -g raw -i Backend_health` to see what it answers.",
        ));
    }
}
