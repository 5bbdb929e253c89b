//! `jvm_gc_pause_seconds_max`: the longest pause of the last two to three minutes.

use std::sync::Arc;

use super::families::LONGEST_PAUSE;
use crate::model::{Computation, Definition, FormulaState, Row, SumCount, Value};
use crate::os::clock;

const MINUTES: usize = 3;

/// Makes the definition from that of the histogram of pauses, whose counters the sampler watches.
pub fn of(histogram: &Definition) -> Option<Definition> {
    let Computation::SumCount(spec) = &histogram.computation else {
        return None;
    };
    let probe = Arc::clone(&spec.probe);
    let step = move |state: &mut FormulaState, row: &Row| {
        let state = state.get_or_insert_with(|| Box::new(LongestPause::default()));
        let state: &mut LongestPause = state.downcast_mut()?;
        state
            .update(probe(row)?, clock::since_boot().as_secs() / 60)
            .map(Value::from)
    };
    Some(Definition {
        computation: Computation::Stateful(Arc::new(step)),
        ..histogram.alias(&LONGEST_PAUSE)
    })
}

#[derive(Default)]
struct LongestPause {
    /// The last reading whose total and count agreed, and the minute of the last read.
    last: Option<(SumCount, u64)>,
    /// The longest pause of this minute and of those before it. It is `None` for a minute before the first read.
    by_minute: [Option<i64>; MINUTES],
}

impl LongestPause {
    /// Gives no value while pauses from before the first read could be the only ones in the window.
    fn update(&mut self, now: SumCount, minute: u64) -> Option<i64> {
        let (before, then) = *self.last.get_or_insert_with(|| {
            self.by_minute.fill((now.count == 0).then_some(0));
            (now, minute)
        });
        for _ in (then..minute).take(MINUTES) {
            self.by_minute.rotate_right(1);
            self.by_minute[0] = Some(0);
        }
        let (count, total) = (
            now.count.checked_sub(before.count)?,
            now.total.checked_sub(before.total)?,
        );
        // The JVM writes the two at different moments, so a read can have only one of them.
        let is_half_written = (count > 0) != (total > 0);
        self.last = Some((if is_half_written { before } else { now }, minute));
        if count > 0 && total > 0 {
            let longest = match now.latest.filter(|&it| count > 1 && it <= total) {
                Some(latest) => latest.max((total - latest) / (count - 1)),
                None => total / count,
            };
            self.by_minute[0] = self.by_minute[0].max(Some(longest));
        }
        let longest = self.by_minute.into_iter().max()??;
        (longest > 0 || !self.by_minute.contains(&None)).then_some(longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_counts_for_three_minutes_and_the_unseen_past_gives_no_zero() {
        let mut state = LongestPause::default();
        let mut at = |minute, total, count, latest| {
            state.update(
                SumCount {
                    latest,
                    ..SumCount::new(total, count)
                },
                minute,
            )
        };
        assert_eq!(at(7, 900, 9, None), None);
        assert_eq!(at(8, 900, 10, None), None);
        assert_eq!(at(8, 940, 10, None), Some(40));
        assert_eq!(at(9, 1000, 13, Some(50)), Some(50));
        assert_eq!(at(11, 1005, 14, None), Some(50));
        assert_eq!(at(12, 1005, 14, None), Some(5));
        assert_eq!(at(99, 1005, 14, None), Some(0));
        assert_eq!(
            LongestPause::default().update(SumCount::default(), 7),
            Some(0)
        );
    }
}
