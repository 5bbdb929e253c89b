//! The plots and findings of Apache.

use super::families::*;
use crate::model::{Finding, Overview, Plot, Quantity, TargetSnapshot, format_age};
use crate::source::server::STUCK_REQUEST_SECONDS;

pub static OVERVIEW: Overview = Overview {
    plots: &[
        Plot::new("Workers", Quantity::Count, |target, lines| {
            for state in ["busy", "idle"] {
                lines.level(state, workers(target, state));
            }
        }),
        Plot::new("Requests", Quantity::PerSecond, |target, lines| {
            lines.rate("answered", target.sum(ACCESSES.name()))
        }),
        Plot::new(
            "Oldest request under way",
            Quantity::Seconds,
            |target, lines| {
                lines.level("age", target.sum(OLDEST_REQUEST.name()));
            },
        ),
    ],
    check,
    ..Overview::EMPTY
};

fn workers(target: &TargetSnapshot, state: &str) -> Option<f64> {
    target.sum_where(WORKERS.name(), "state", |it| it == state)
}

fn check(target: &TargetSnapshot, findings: &mut Vec<Finding>) {
    let has_no_room =
        workers(target, "idle") == Some(0.0) || target.sum(ACCEPTING.name()) == Some(0.0);
    if let Some(busy) = workers(target, "busy").filter(|&it| it > 0.0 && has_no_room) {
        findings.push(Finding::critical(
            "pool saturated",
            format!("{busy} workers are busy, and none takes a new connection."),
            "If requests are old, check the backends. If not, and memory allows, raise MaxRequestWorkers.",
        ));
    }
    if let Some(age) = target
        .sum(OLDEST_REQUEST.name())
        .filter(|&it| it > STUCK_REQUEST_SECONDS)
    {
        let text = format!("A request has run for {}.", format_age(age));
        let advice = "Find it on the server-status page. It may be a long download or a WebSocket.";
        findings.push(Finding::warning("request stuck", text, advice).since(target.time - age));
    }
}
