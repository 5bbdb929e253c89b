//! Keeps the state of every target, and reads the targets into snapshots.
//!
//! No lock covers more than one target while anything is read. Each target has its own, and what
//! they share (IDs, family names, the limits) is locked only to be looked up or changed.

mod assessment;
mod batch_read;
mod collector;
mod context;
mod demand;
mod ended_targets;
mod exit_reason;
mod family_registry;
mod health;
mod label_settings;
mod lifecycle;
#[cfg(test)]
mod metric_reference;
mod parse_budget;
mod reader_result;
mod readers;
mod registry;
mod self_metrics;
mod served_series;
mod service;
mod service_findings;
mod service_registry;
mod status;
mod target;
mod target_ids;
mod target_state;
#[cfg(test)]
mod tests;
mod utf8_table;
mod writer_info;

pub use self::assessment::{Assessment, EndedService, TargetAssessment};
pub use self::collector::Collector;
pub use self::context::CollectConfig;
pub use self::ended_targets::PUSH_BYTES_PER_SERIES;
pub use self::label_settings::{LabelSettings, Naming};
pub use self::self_metrics::{PushRecord, SelfMetrics};
