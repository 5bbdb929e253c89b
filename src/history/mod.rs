//! Remembers the last 15 minutes of each target for the status page: a few lines to plot, and since when
//! each finding has been there. It is made from snapshots, and no metric depends on it.

mod store;
mod target_history;
#[cfg(test)]
mod tests;
mod timeline;

pub use self::store::{History, MIN_STEP};
pub use self::target_history::{Condition, NOT_MONITORED, findings_in};
pub use self::timeline::{PlotData, WINDOW};
