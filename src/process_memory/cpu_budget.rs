//! Keeps repeated work on one target within a share of a core.

use std::time::{Duration, Instant};

use crate::os::clock;

/// Credit accrues with time, up to a limit. Work may start while there is any, and can overdraw it.
pub struct CpuBudget {
    share: f64,
    /// These two are in seconds of CPU time.
    max_credit: f64,
    credit: f64,
    updated: Instant,
}

impl CpuBudget {
    pub fn new(share: f64, max_credit: Duration) -> Self {
        Self {
            share,
            max_credit: max_credit.as_secs_f64(),
            credit: max_credit.as_secs_f64(),
            updated: clock::now(),
        }
    }

    pub fn has_credit(&mut self) -> bool {
        let earned = clock::since(self.updated).as_secs_f64() * self.share;
        (self.credit, self.updated) = (self.max_credit.min(self.credit + earned), clock::now());
        self.credit > 0.0
    }

    /// Runs `work`, and charges the calling thread's CPU time for it.
    pub fn spend<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let started = clock::thread_cpu_time();
        let result = work();
        self.charge(clock::thread_cpu_time().saturating_sub(started));
        result
    }

    fn charge(&mut self, cost: Duration) {
        self.credit -= cost.as_secs_f64();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::clock::fake::advance;

    #[test]
    fn an_overdraft_is_paid_off_at_the_share_and_idle_time_saves_only_so_much() {
        advance(0.0);
        let mut budget = CpuBudget::new(0.01, Duration::from_secs(1));
        advance(10_000.0);
        assert!(budget.has_credit());
        budget.charge(Duration::from_secs(3));
        advance(199.0);
        assert!(!budget.has_credit());
        advance(2.0);
        assert!(budget.has_credit());
    }
}
