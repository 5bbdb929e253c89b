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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::clock::fake::advance;

    #[test]
    fn endless_parsing_takes_a_tenth_of_the_time_and_none_of_it_in_scrapes() {
        advance(0.0);
        let (budget, mut parses, mut in_late_scrapes) = (ParseBudget::new(), 0, 0);
        for second in 0..100 {
            while budget.allows_scrape(clock::now()) {
                budget.charge(Duration::from_millis(50));
                parses += 1;
                in_late_scrapes += u32::from(second > 0);
            }
            while budget.allows_maintenance() {
                budget.charge(Duration::from_millis(50));
                parses += 1;
            }
            advance(1.0);
        }
        assert_eq!((parses, in_late_scrapes), (12 + 99 * 2, 0));
    }
}
