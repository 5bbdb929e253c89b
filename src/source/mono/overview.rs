//! The plots of a Mono process.

use super::builtin::*;
use crate::model::{Overview, Plot, Quantity};

pub static OVERVIEW: Overview = Overview {
    plots: &[
        Plot::new("Heap", Quantity::Bytes, |target, lines| {
            lines.level("used after collection", target.sum(HEAP_USED.name()));
            lines.level("committed", target.sum(HEAP_COMMITTED.name()));
        }),
        Plot::new("Collections", Quantity::PerSecond, |target, lines| {
            for generation in ["minor", "major"] {
                lines.rate(
                    generation,
                    target.sum_where(COLLECTIONS.name(), "generation", |it| it == generation),
                );
            }
        }),
        Plot::new("Work", Quantity::PerSecond, |target, lines| {
            lines.rate("work items", target.sum(POOL_ITEMS.name()));
            lines.rate("exceptions", target.sum(THROWN.name()));
            lines.rate("waits for a lock", target.sum(WAITS.name()));
        }),
    ],
    ..Overview::EMPTY
};
