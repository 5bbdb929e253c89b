//! Turns a snapshot into the formats that monitoring systems take. Nothing here depends on a
//! source.

pub mod otlp;
pub mod prometheus;
pub mod report;
pub mod report_table;
pub mod service_discovery;
