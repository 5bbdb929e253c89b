//! Polls between scrapes, to estimate histograms, to see counters wrap or reset, and for the tick ring.
//!
//! Readers declare what to watch, and nothing here knows a format.

mod scheduler;
mod tick_ring;
mod timer;

pub use self::scheduler::Sampler;
pub use self::tick_ring::{FAMILIES, SHARE, TICKS, ThreadStateSampler};
