//! A timer that ticks at a fixed rate.

use std::time::{Duration, Instant};

/// Its deadlines are absolute, so that the time that a tick takes does not stretch the period.
pub struct Timer {
    pub period: Duration,
    pub next: Instant,
}

impl Timer {
    pub fn new(period: Duration, now: Instant) -> Self {
        Self { period, next: now }
    }

    /// If a tick is due, returns how many were missed before it. Those are never made up.
    pub fn tick(&mut self, now: Instant) -> Option<u64> {
        let late = now.checked_duration_since(self.next)?.as_nanos();
        let period = self.period.as_nanos();
        self.next = now + Duration::from_nanos((period - late % period) as u64);
        Some((late / period) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lateness_moves_no_deadline_and_missed_ticks_are_only_counted() {
        let start = Instant::now();
        let mut timer = Timer::new(Duration::from_millis(50), start);
        let beats =
            [0, 49, 70, 100, 330, 331, 350].map(|at| timer.tick(start + Duration::from_millis(at)));
        assert_eq!(
            beats,
            [Some(0), None, Some(0), Some(0), Some(3), None, Some(0)]
        );
    }
}
