//! What the sources for servers share.
//!
//! A server has a *master* process, and *workers* that the master forks. They keep their counters in memory that they
//! all share, so only the master is a target.

mod definition;
#[cfg(any(test, fuzzing))]
pub mod fixture;
mod mapping;
mod mapping_reader;
mod recent_peak;
mod samples;

pub use definition::{Master, ServerProcess, ServerSource};
pub(super) use mapping::{Fields, Mapping};
pub(super) use mapping_reader::{MappingFormat, MappingReader};
pub(super) use recent_peak::RecentPeak;
pub(super) use samples::{SampleTable, Samples};

/// A request that has run for longer is a finding, as it is an alert.
pub const STUCK_REQUEST_SECONDS: f64 = 300.0;
