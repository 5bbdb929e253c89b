//! Estimates a histogram from how a sum and its count grow between polls.
//!
//! One new operation is observed exactly, and so are two if the region records the size of the
//! latest. More than that share their sum evenly, and are counted as estimated.

use std::sync::Arc;

use super::counter::{Counter, Trend};
use crate::model::{Buckets, Distribution, Scale, SumCount};

/// An estimator keeps its state across reloads for as long as this stays the same.
#[derive(Clone, PartialEq)]
pub struct EstimatorConfig {
    pub buckets: Buckets,
    pub scale: Scale,
    pub may_be_zero: bool,
    /// Whether the operations from before the first read are observed, at their mean.
    pub counts_the_past: bool,
}

pub struct HistogramEstimator {
    pub config: EstimatorConfig,
    pub total: Counter<i64, 2>,
    /// The reading up to which operations have been observed.
    baseline: Option<SumCount>,
    /// The total at the first read, if earlier operations are left out of the sum.
    total_offset: i64,
    /// A reading in which the sum and count seem to be half-updated. If the next reading is the
    /// same, it is taken as complete.
    waiting: Option<SumCount>,
    histogram: Arc<Distribution>,
}

impl HistogramEstimator {
    pub fn new(config: EstimatorConfig) -> Self {
        Self {
            histogram: Distribution::empty(&config.buckets),
            config,
            total: Counter::default(),
            baseline: None,
            total_offset: 0,
            waiting: None,
        }
    }

    /// Whether another read could change the result even if the region stays the same.
    pub fn wants_a_read(&self) -> bool {
        self.total.is_in_doubt() || self.waiting.is_some()
    }

    /// Takes the next reading, which may not be negative. Returns `None` while a reset is
    /// unconfirmed.
    pub fn follow(&mut self, read: SumCount) -> Option<&Arc<Distribution>> {
        let [total, count] = match self.total.follow([read.total, read.count]) {
            Trend::InDoubt => return None,
            Trend::Continues(parts) => parts,
            Trend::Reset([total, count]) => {
                self.reset(total, count);
                [total, count]
            }
        };
        let read = SumCount {
            total,
            count,
            ..read
        };
        if self.baseline.is_none() && !self.config.counts_the_past {
            (self.baseline, self.total_offset) = (Some(read), total);
        }
        let baseline = *self.baseline.get_or_insert_default();
        if self.observe_growth(baseline, read) {
            self.baseline = Some(read);
        }
        let sum = self.config.scale.of((total - self.total_offset) as f64);
        if self.histogram.sum != sum {
            Arc::make_mut(&mut self.histogram).sum = sum;
        }
        Some(&self.histogram)
    }

    /// Handles a reset. A program may reset only the sum or only the count, so the other keeps its
    /// baseline and is not observed again.
    fn reset(&mut self, total: i64, count: i64) {
        let mut baseline = self.baseline.unwrap_or_default();
        if total < baseline.total.max(self.total_offset) {
            (baseline.total, baseline.early, self.total_offset) = (0, 0, 0);
        }
        if count < baseline.count {
            baseline.count = 0;
            self.histogram = Distribution::empty(&self.config.buckets);
        }
        self.baseline = Some(baseline);
    }

    /// Observes the operations since `baseline`. Returns false if only the sum or only the count
    /// has been updated so far.
    fn observe_growth(&mut self, baseline: SumCount, read: SumCount) -> bool {
        let (operations, growth) = (read.count - baseline.count, read.total - baseline.total);
        let has_ended = growth > read.early.saturating_sub(baseline.early).max(0);
        let has_waited = self.waiting.take() == Some(read);
        if operations == 0 || (!has_ended && !self.config.may_be_zero) {
            return false;
        }
        let is_complete = has_ended && read.latest.is_none_or(|latest| latest <= growth);
        if !is_complete && !has_waited {
            self.waiting = Some(read);
            return false;
        }
        match read
            .latest
            .filter(|&latest| operations > 1 && (0..=growth).contains(&latest))
        {
            Some(latest) => {
                self.observe(latest, 1);
                self.observe(growth - latest, operations - 1);
            }
            None => self.observe(growth, operations),
        }
        true
    }

    fn observe(&mut self, total: i64, operations: i64) {
        let histogram = Arc::make_mut(&mut self.histogram);
        let mean = self.config.scale.of(total as f64 / operations as f64);
        histogram.observe(mean, operations.unsigned_abs());
        if operations > 1 && total > 0 {
            histogram.estimated += operations.unsigned_abs();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::source::testing::seeded;

    fn estimator(is_mono: bool) -> HistogramEstimator {
        HistogramEstimator::new(EstimatorConfig {
            buckets: Buckets::trusted(&[0.0, 10.0, 100.0]),
            scale: Scale::ONE,
            may_be_zero: is_mono,
            counts_the_past: is_mono,
        })
    }

    /// The counts up to 0, 10, 100 and beyond, the sum, and how many were estimated.
    fn after(
        mut estimator: HistogramEstimator,
        reads: impl IntoIterator<Item = SumCount>,
    ) -> (Vec<u64>, f64, u64) {
        for read in reads {
            estimator.follow(read);
        }
        let histogram = &estimator.histogram;
        (histogram.counts.clone(), histogram.sum, histogram.estimated)
    }

    fn mono<const N: usize>(reads: [(i64, i64); N]) -> (Vec<u64>, f64, u64) {
        after(
            estimator(true),
            reads.map(|(total, count)| SumCount::new(total, count)),
        )
    }

    #[test]
    fn the_past_is_observed_at_its_mean_or_only_sets_the_baseline() {
        assert_eq!(mono([(500, 10), (505, 11)]), (vec![0, 1, 10, 0], 505.0, 10));
        let reads = [SumCount::new(500, 10), SumCount::new(505, 11)];
        assert_eq!(after(estimator(false), reads), (vec![0, 1, 0, 0], 5.0, 0));
    }

    #[test]
    fn a_value_waits_for_its_base() {
        assert_eq!(
            mono([(60, 0), (60, 0), (120, 0)]),
            (vec![0, 0, 0, 0], 120.0, 0)
        );
        assert_eq!(
            mono([(60, 0), (60, 0), (60, 1), (120, 1), (120, 2)]),
            (vec![0, 0, 2, 0], 120.0, 0)
        );
    }

    #[test]
    fn a_base_that_stays_alone_is_a_zero() {
        assert_eq!(mono([(0, 1), (50, 1)]).0, [0, 0, 1, 0]);
        assert_eq!(
            mono([(0, 1), (0, 1), (500, 1), (500, 2), (500, 3), (500, 3)]).0,
            [2, 0, 0, 1]
        );
    }

    #[test]
    fn a_writer_that_counts_first_gives_each_size_one_operation_late() {
        let reads = [
            (0, 1),
            (0, 1),
            (60, 1),
            (60, 2),
            (60, 2),
            (120, 2),
            (120, 3),
        ];
        assert_eq!(mono(reads).0, [1, 0, 2, 0]);
    }

    #[test]
    fn a_reset_of_one_half_invents_no_observation() {
        assert_eq!(
            mono([(200, 10), (0, 10), (0, 10), (20, 11)]),
            (vec![0, 0, 11, 0], 20.0, 10)
        );
        assert_eq!(
            mono([(200, 10), (200, 0), (200, 0), (220, 1)]),
            (vec![0, 0, 1, 0], 220.0, 0)
        );
        assert_eq!(
            mono([(200, 10), (0, 0), (5, 1)]),
            (vec![0, 1, 0, 0], 5.0, 0)
        );
    }

    #[test]
    fn the_latest_pause_is_exact_and_the_others_share_the_rest() {
        let pause = |total, count, latest| SumCount {
            latest,
            ..SumCount::new(total, count)
        };
        let check = |read| after(estimator(false), [SumCount::default(), read]);
        assert_eq!(
            check(pause(205, 2, Some(200))),
            (vec![0, 1, 0, 1], 205.0, 0)
        );
        assert_eq!(
            check(pause(215, 4, Some(200))),
            (vec![0, 3, 0, 1], 215.0, 3)
        );
        assert_eq!(check(pause(215, 4, None)), (vec![0, 0, 4, 0], 215.0, 4));
        // The exit is written, and the time not yet.
        assert_eq!(check(pause(5, 2, Some(200))).0, [0; 4]);
    }

    #[test]
    fn the_time_to_reach_a_safepoint_waits_for_the_safepoint() {
        let safepoint = |total| SumCount {
            early: 3,
            ..SumCount::new(total, 1)
        };
        let reads = [
            SumCount::default(),
            safepoint(3),
            safepoint(3),
            safepoint(503),
        ];
        assert_eq!(after(estimator(false), reads), (vec![0, 0, 0, 1], 503.0, 0));
    }

    #[derive(Clone, Debug)]
    enum Step {
        Add(i64, i64),
        /// An increment that a racing thread overwrites.
        Lose(i64, i64),
        Reset,
        Poll,
    }

    fn steps() -> impl Strategy<Value = Vec<Step>> {
        let step = prop_oneof![
            8 => (0..300_i64).prop_map(|size| Step::Add(size, 0)),
            8 => Just(Step::Add(0, 1)),
            1 => (0..50_i64, 0..2_i64).prop_map(|(size, count)| Step::Lose(size, count)),
            1 => Just(Step::Reset),
            10 => Just(Step::Poll),
        ];
        vec(step, 0..200)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn buckets_fall_only_on_a_reset_and_add_up_to_the_count(steps in steps()) {
            let mut estimator = estimator(true);
            let (mut region, mut highest) = (SumCount::default(), SumCount::default());
            let mut before = Distribution::clone(&estimator.histogram);
            for step in steps {
                match step {
                    Step::Add(size, count) => region = SumCount::new(region.total + size, region.count + count),
                    Step::Lose(size, count) => region = SumCount::new((region.total - size).max(0), (region.count - count).max(0)),
                    Step::Reset => region = SumCount::default(),
                    Step::Poll => {
                        let is_low = region.total * 2 < highest.total || region.count * 2 < highest.count;
                        let Some(now) = estimator.follow(region) else {
                            prop_assert!(is_low);
                            continue;
                        };
                        highest = match is_low {
                            true => region,
                            false => SumCount::new(highest.total.max(region.total), highest.count.max(region.count)),
                        };
                        let has_fallen = now.counts.iter().zip(&before.counts).any(|(now, then)| now < then);
                        prop_assert!(is_low || !(has_fallen || now.sum < before.sum || now.estimated < before.estimated));
                        prop_assert_eq!(now.zeros + now.exponential.values().sum::<u64>(), now.count());
                        prop_assert!(now.count() <= highest.count as u64 && now.estimated <= now.count());
                        before = Distribution::clone(now);
                    }
                }
            }
            let region = SumCount::new(region.total.max(highest.total), region.count.max(highest.count));
            estimator.follow(region);
            let at_rest = estimator.follow(region).unwrap();
            prop_assert_eq!((at_rest.sum, at_rest.count()), (region.total as f64, region.count as u64));
        }

        #[test]
        fn operations_that_polls_keep_apart_are_exact(sizes in vec((1..300_i64, 0..4_usize), 0..50)) {
            let (mut reads, mut region, mut expected) = (Vec::new(), SumCount::default(), vec![0; 4]);
            for (size, polls_before_its_base) in sizes {
                region.total += size;
                reads.extend(vec![region; polls_before_its_base]);
                region.count += 1;
                reads.push(region);
                expected[1 + usize::from(size > 10) + usize::from(size > 100)] += 1;
            }
            prop_assert_eq!(after(estimator(true), reads), (expected, region.total as f64, 0));
        }
    }
}
