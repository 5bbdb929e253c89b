//! Bounds the time that all targets together may spend on parsing large layouts again.
//!
//! A scrape may parse while the budget lasts, and otherwise serves the layout that it has. Discovery's
//! thread may overdraw the budget, and serves the waiting targets in turn. So when there is more to
//! parse than the budget allows, it all moves off the scrapes, and no target waits for ever.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::os::clock;

/// Parsing may take one part in this many of the time.
const SHARE: u32 = 10;
/// How much parsing can be saved up, and so about the longest that it delays a scrape.
const BURST: Duration = Duration::from_millis(300);

pub struct ParseBudget {
    /// The time until which the parsing so far has used up its share.
    used_until: Mutex<Instant>,
}

impl ParseBudget {
    pub fn new() -> Self {
        let used_until = Mutex::new(clock::now());
        Self { used_until }
    }

    pub fn charge(&self, cost: Duration) {
        let mut used_until = self.used_until.lock();
        *used_until = clock::now().max(*used_until) + cost * SHARE;
    }

    pub fn allows_scrape(&self, now: Instant) -> bool {
        *self.used_until.lock() < now + BURST * SHARE
    }

    pub fn allows_maintenance(&self) -> bool {
        *self.used_until.lock() < clock::now() + 2 * BURST * SHARE
    }
}
