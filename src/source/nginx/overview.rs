//! The plots and findings of nginx.

use super::families::*;
use crate::model::{Finding, Overview, Plot, Quantity};

pub static OVERVIEW: Overview = Overview {
    plots: &[
        Plot::new("Connections", Quantity::Count, |target, lines| {
            for (name, family) in [
                ("reading", &READING),
                ("writing", &WRITING),
                ("waiting", &WAITING),
            ] {
                lines.level(name, target.sum(family.name()));
            }
        }),
        Plot::new("Requests", Quantity::PerSecond, |target, lines| {
            lines.rate("begun", target.sum(REQUESTS.name()))
        }),
        Plot {
            check: Some(dropping),
            ..Plot::new(
                "Dropped connections",
                Quantity::PerSecond,
                |target, lines| {
                    let totals = target.sum(ACCEPTED.name()).zip(target.sum(HANDLED.name()));
                    lines.rate(
                        "dropped",
                        totals.map(|(accepted, handled)| accepted - handled),
                    );
                },
            )
        },
    ],
    ..Overview::EMPTY
};

/// A connection counts as accepted just before it counts as handled, so a few are no finding.
fn dropping(per_second: f64) -> Option<Finding> {
    (per_second > 0.5).then(|| {
        Finding::critical(
            "dropping connections",
            format!(
                "It drops connections for lack of resources, at {}.",
                Quantity::PerSecond.format(per_second)
            ),
            "Its error log says whether worker_connections or the limit on open files is too low.",
        )
    })
}
