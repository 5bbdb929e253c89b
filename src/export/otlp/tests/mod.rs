//! Tests whole pushes of made-up snapshots, to a receiver in memory and under a paused clock.

mod accounting;
mod content;
mod harness;
