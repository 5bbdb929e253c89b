//! The interface between the sources and the rest of the daemon.

use std::sync::Arc;
use std::time::Duration;

use crate::memory::ChangeDetector;
use crate::model::{CounterId, Limits, Lookup, Problem, Row, Schema};
use crate::os::thread_pool::Queue;

/// Loads raw counters from one place. Opening one reads nothing, and so never blocks.
pub trait Reader: Send {
    /// Fills `row`, and returns what it means. That is the same `Arc` until the layout changes.
    fn read(&mut self, row: &mut Row) -> Result<Arc<Schema>, Problem>;

    /// Returns a cheap test for a change of the layout, or of `cells` of the latest schema. With
    /// `None`, the sampler has to read in order to know.
    fn change_detector(&self, _cells: &[CounterId]) -> Option<ChangeDetector> {
        None
    }

    /// A reader that can hang must say so. It then runs on the thread pool, and is never sampled.
    fn blocking(&self) -> Option<Blocking> {
        None
    }

    /// Does work between scrapes, once per pass of discovery, if [`Blocking`] asks for that.
    fn maintain(&mut self, _options: &ReaderOptions) {}
}

#[derive(Clone, Copy)]
pub struct Blocking {
    pub queue: Queue,
    /// How long a scrape waits for a read.
    pub timeout: Duration,
    pub needs_maintenance: bool,
}

/// The parts of the configuration that all readers need.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReaderOptions {
    pub limits: Limits,
    /// Whether schemas must list the raw counters, for rules to match.
    pub raw_counters: bool,
    pub lookups: Arc<[Lookup]>,
    /// Set by `list`, which must not take a port's text from the daemon or reset its board.
    pub no_device_access: bool,
}
