//! The tick ring: in which state a runtime was at each of its last 256 ticks.
//!
//! The method is that of Strongtalk's `SlidingSystemAverage`, applied from outside.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;

use crate::model::{CounterId, Number, Problem, Reason, Row, Schema, label};
use crate::os::OpenError;
use crate::procfs::{self, Process, Threads, TooManyThreads};
use crate::series::{ReaderState, Reading, SeriesConfig, SeriesState};

crate::model::families! {
    FAMILIES:
    TICKS = counter("shm_vm_ticks", "Ticks at which the runtime was in each state."),
    SHARE = gauge("shm_vm_time_share_ratio", "Each state's share of the filled slots of the tick ring."),
    FILLED = gauge("shm_vm_ring_filled_slots", "How many of the tick ring's 256 slots are filled."),
}

const SLOTS: usize = 256;

struct Ring {
    slots: VecDeque<u8>,
    /// For each state, since we attached.
    ticks: Vec<i64>,
    schema: Arc<Schema>,
}

impl Ring {
    fn new(states: &'static [&'static str]) -> Self {
        let mut schema = Schema::default();
        let filled = CounterId(0);
        schema.define(&FILLED, [], move |row| row.int(filled));
        for (index, &state) in states.iter().enumerate() {
            let [ticks, slots] = [1, 2].map(|column| CounterId(2 * index + column));
            // A fold, since it starts when we attach.
            schema.fold(&TICKS, [label("state", state)], move |(), row| {
                row.int(ticks)
            });
            // Empty slots are no part of the denominator, so a new ring's shares are not diluted.
            schema.define(&SHARE, [label("state", state)], move |row| {
                Some(row.int(slots)? as f64 / row.positive(filled)? as f64)
            });
        }
        Self {
            slots: VecDeque::with_capacity(SLOTS),
            ticks: vec![0; states.len()],
            schema: Arc::new(schema),
        }
    }

    fn record(&mut self, state: usize) {
        if self.slots.len() == SLOTS {
            self.slots.pop_front();
        }
        self.slots.push_back(state as u8);
        self.ticks[state] += 1;
    }

    fn fill(&self, row: &mut Row) {
        let slots = |state| {
            self.slots
                .iter()
                .filter(|&&it| usize::from(it) == state)
                .count() as i64
        };
        let columns = self
            .ticks
            .iter()
            .enumerate()
            .flat_map(|(state, &ticks)| [ticks, slots(state)]);
        let numbers = [self.slots.len() as i64].into_iter().chain(columns);
        row.clear();
        row.numbers
            .extend(numbers.map(|number| Some(Number::Int(number))));
    }
}

/// Keeps the ring of one process.
pub struct ThreadStateSampler {
    reader_state: Weak<Mutex<ReaderState>>,
    threads: Threads,
    ring: Option<Ring>,
    series_state: SeriesState,
    /// Why the last tick found no state.
    problem: Option<Problem>,
}

impl ThreadStateSampler {
    pub fn new(
        reader_state: &Arc<Mutex<ReaderState>>,
        process: Arc<Process>,
        setup: SeriesConfig,
    ) -> Self {
        Self {
            reader_state: Arc::downgrade(reader_state),
            threads: Threads::new(process),
            ring: None,
            series_state: SeriesState::new(setup),
            problem: None,
        }
    }

    pub fn is_for(&self, reader_state: &Arc<Mutex<ReaderState>>) -> bool {
        self.reader_state.as_ptr() == Arc::as_ptr(reader_state)
    }

    pub fn set_up(&mut self, setup: &SeriesConfig) {
        self.series_state.set_up(setup);
    }

    pub(super) fn tick(&mut self, row: &mut Row, now: Instant) -> Option<()> {
        let reader_state = self.reader_state.upgrade()?;
        let mut reader_state = reader_state.try_lock()?;
        reader_state.poll(row, now);
        let Some(&(ref activity, is_paused)) = reader_state.activity() else {
            self.ring.as_mut()?.slots.clear();
            return None;
        };
        let (states, state_of_thread) = (activity.states, activity.state_of_thread);
        drop(reader_state);

        let mut state = if is_paused { 0 } else { states.len() - 1 };
        let limit = self.series_state.settings().tick_thread_limit.get();
        let outcome = self
            .threads
            .each_runnable(limit, |name| state = state.min(state_of_thread(name)));
        self.problem = match outcome {
            Ok(Ok(())) => {
                self.ring
                    .get_or_insert_with(|| Ring::new(states))
                    .record(state);
                self.problem = None;
                return Some(());
            }
            Ok(Err(TooManyThreads)) => Some(Problem::new(
                Reason::TooManyThreads,
                format!("the process has over {limit} threads, so it has no tick ring"),
                "raise sampler.tick_thread_limit",
            )),
            Err(error) if procfs::is_gone(&error) => None,
            Err(error) => Some(OpenError::from(error).into_problem("the process's threads")),
        };
        // Shares that no longer move would pass for the present.
        self.ring.as_mut()?.slots.clear();
        None
    }

    pub fn read(&mut self, row: &mut Row, problems: &mut Vec<Problem>) -> Option<Reading> {
        problems.extend(self.problem.clone());
        let ring = self.ring.as_ref()?;
        ring.fill(row);
        self.series_state.adopt(&ring.schema);
        Some(self.series_state.evaluate(row))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::testing::Reading;

    /// Filled slots, and the ticks and share of `a`, which only the first tick is in.
    fn after(ticks: usize) -> [Option<f64>; 3] {
        let (mut ring, mut row) = (Ring::new(&["a", "b"]), Row::default());
        (0..ticks).for_each(|tick| ring.record(usize::from(tick > 0)));
        ring.fill(&mut row);
        let reading = Reading::evaluate(&ring.schema, &row);
        let shares = ["a", "b"].map(|it| reading.get(&format!("shm_vm_time_share_ratio{{{it}}}")));
        assert!(ticks == 0 || shares.iter().flatten().sum::<f64>() == 1.0);
        assert_eq!(
            reading.get("shm_vm_ticks_total{b}"),
            Some(ticks.saturating_sub(1) as f64)
        );
        [
            reading.get("shm_vm_ring_filled_slots"),
            reading.get("shm_vm_ticks_total{a}"),
            shares[0],
        ]
    }

    #[test]
    fn shares_are_of_the_filled_slots_and_the_oldest_tick_is_overwritten() {
        assert_eq!(after(0), [Some(0.0), Some(0.0), None]);
        assert_eq!(after(1), [1.0, 1.0, 1.0].map(Some));
        assert_eq!(after(255), [255.0, 1.0, 1.0 / 255.0].map(Some));
        assert_eq!(after(256), [256.0, 1.0, 1.0 / 256.0].map(Some));
        assert_eq!(after(257), [256.0, 1.0, 0.0].map(Some));
    }
}
