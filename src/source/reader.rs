//! The interface between the sources and the rest of the daemon.

use std::sync::Arc;
use std::time::Duration;

use crate::memory::{ChangeDetector, WorkingSet};
use crate::model::{CounterId, Field, Limits, Lookup, Problem, Row, Schema};
use crate::os::thread_pool::Queue;

/// Loads raw counters from one place. Opening one reads nothing, and so never blocks.
pub trait Reader: Send {
    /// Fills `row`, and returns what it means. If that has not changed since the last call, it returns
    /// the same `Arc`, or `None` so that it need not keep the schema.
    fn read(
        &mut self,
        row: &mut Row,
        permit: &mut ParsePermit,
    ) -> Result<Option<Arc<Schema>>, Problem>;

    /// Makes the next read start afresh, and return a schema.
    fn forget_layout(&mut self) {}

    /// Says which counters of the latest schema are of series that are served. If it returns true,
    /// later rows hold only those. `why` has the limits that left the others out, if any did.
    fn keep_counters(&mut self, _is_kept: &[bool], _why: &[Problem]) -> bool {
        false
    }

    /// An estimate of the memory that it holds, if a target can make that large.
    fn heap_bytes(&self) -> usize {
        0
    }

    /// Adds the allocations that it points to and uses in each read, so that they are prefetched.
    fn add_to_working_set(&self, _set: &mut WorkingSet) {}

    /// Returns a cheap test for a change of the layout, or of `cells` of the latest schema. With
    /// `None`, the sampler has to read in order to know.
    fn change_detector(&self, _cells: &[CounterId]) -> Option<ChangeDetector> {
        None
    }

    /// Says which `[[field]]` tables apply to its target.
    fn set_fields(&mut self, _fields: &Arc<[Field]>) {}

    /// A reader that can hang must say so. It then runs on the thread pool.
    fn blocking(&self) -> Option<Blocking> {
        None
    }

    /// Does work between scrapes, once per pass of discovery, if [`Blocking`] asks for that.
    fn maintain(&mut self, _options: &ReaderOptions) {}

    /// Begins each poll, if [`Blocking`] asks for polls. It should cost far less than a read, which follows
    /// only if a watched series may have changed since the last one.
    fn has_changed(&mut self) -> bool {
        true
    }
}

/// Parsing a large layout takes long, so the daemon bounds the time that it spends on that. A reader
/// asks before it parses one again, and if refused goes on with the layout that it has.
#[derive(Clone, Copy, Debug, Default)]
pub struct ParsePermit {
    pub is_granted: bool,
    /// The read is for the sampler, which needs only the watched series.
    pub is_poll: bool,
    pub uses: u8,
    pub was_refused: bool,
    /// The CPU time that the read has taken on other threads.
    pub background_time: Duration,
}

impl ParsePermit {
    /// A layout of up to this many bytes is parsed without asking.
    pub const SMALL_LAYOUT: usize = 64 << 10;

    pub fn new(is_granted: bool) -> Self {
        Self {
            is_granted,
            ..Self::default()
        }
    }

    /// Takes over what a read on another thread did with its permit.
    pub fn add(&mut self, other: Self) {
        self.uses += other.uses;
        self.was_refused |= other.was_refused;
        self.background_time += other.background_time;
    }

    /// One read may parse once, or twice if it is left without a valid layout.
    pub fn ask(&mut self, has_valid_layout: bool) -> bool {
        let is_allowed = self.is_granted && self.uses < if has_valid_layout { 1 } else { 2 };
        match is_allowed {
            true => self.uses += 1,
            false => self.was_refused = true,
        }
        is_allowed
    }
}

#[derive(Clone, Copy)]
pub struct Blocking {
    pub queue: Queue,
    /// How long a scrape waits for a read.
    pub timeout: Duration,
    pub between_scrapes: BetweenScrapes,
}

#[derive(Clone, Copy, PartialEq)]
pub enum BetweenScrapes {
    Nothing,
    /// `Reader::maintain` is called.
    Maintenance,
    /// The sampler follows its watched series, with at least this time between two polls.
    Polls(Duration),
}

/// The parts of the configuration that all readers need.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReaderOptions {
    pub limits: Limits,
    /// Whether schemas must list the raw counters, for rules to match.
    pub raw_counters: bool,
    pub lookups: Arc<[Lookup]>,
    /// Whether to look for the name of each process's service.
    pub names_services: bool,
    /// Set by `list`, which must not take a port's text from the daemon or reset its board.
    pub no_device_access: bool,
    pub no_memory_access: bool,
}
