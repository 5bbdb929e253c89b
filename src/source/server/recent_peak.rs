//! The highest of the samples that were taken in the last minute.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::os::clock;

const WINDOW: Duration = Duration::from_secs(60);

/// It keeps only the samples that no later one has reached, so the first is the highest.
#[derive(Default)]
pub struct RecentPeak(VecDeque<(Instant, u32)>);

impl RecentPeak {
    /// Returns the peak, with this sample.
    pub fn add(&mut self, sample: u32) -> u32 {
        self.0
            .retain(|&(taken, value)| value > sample && clock::since(taken) < WINDOW);
        self.0.push_back((clock::now(), sample));
        self.0[0].1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peak_lasts_a_minute_and_then_gives_way_to_the_next_highest() {
        let mut peak = RecentPeak::default();
        for (seconds_later, sample, expected) in [
            (0.0, 9, 9),
            (20.0, 2, 9),
            (10.0, 5, 9),
            (29.0, 0, 9),
            (2.0, 1, 5),
            (30.0, 0, 1),
            (0.0, 3, 3),
        ] {
            clock::fake::advance(seconds_later);
            assert_eq!(peak.add(sample), expected);
        }
    }
}
