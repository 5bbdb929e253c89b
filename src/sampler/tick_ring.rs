//! The tick ring, which records in which state a runtime was at each of its last 256 ticks.
//!
//! The method is that of Strongtalk's `SlidingSystemAverage`, applied from outside.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;

use crate::model::{Activity, CounterId, Number, Problem, Reason, Row, Schema, label};
use crate::os::{OpenError, panics};
use crate::procfs::{self, Program, Threads, TooManyThreads};
use crate::series::ReaderState;
use crate::source::{ParsePermit, Reader};

crate::model::families! {
    FAMILIES:
    TICKS = counter("shm_vm_ticks", "Ticks at which the runtime was in each state."),
    SHARE = gauge("shm_vm_time_share_ratio", "Each state's share of the filled slots of the tick ring."),
    FILLED = gauge("shm_vm_ring_filled_slots", "How many of the tick ring's 256 slots are filled."),
}

const SLOTS: usize = 256;

struct Ring {
    states: &'static [&'static str],
    slots: VecDeque<u8>,
    /// How many ticks each state has had since the daemon began to sample.
    ticks: Vec<i64>,
}

impl Ring {
    fn new(states: &'static [&'static str]) -> Self {
        Self {
            states,
            slots: VecDeque::with_capacity(SLOTS),
            ticks: vec![0; states.len()],
        }
    }

    fn schema(&self) -> Schema {
        let mut schema = Schema::default();
        let filled = CounterId(0);
        schema.define(&FILLED, [], move |row| row.int(filled));
        for (index, &state) in self.states.iter().enumerate() {
            let [ticks, slots] = [1, 2].map(|column| CounterId(2 * index + column));
            // A stateful series starts when the daemon begins to read, as this count does.
            schema.define_stateful(&TICKS, [label("state", state)], move |(), row| {
                row.int(ticks)
            });
            // Empty slots are no part of the denominator, so a new ring's shares are not diluted.
            schema.define(&SHARE, [label("state", state)], move |row| {
                Some(row.int(slots)? as f64 / row.positive(filled)? as f64)
            });
        }
        schema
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
        row.numbers
            .extend(numbers.map(|number| Some(Number::Int(number))));
    }
}

/// Keeps the ring of one process. The sampler's thread advances it, and scrapes read it.
pub struct ThreadStateSampler {
    /// The reader that knows the runtime's states.
    runtime_reader: Weak<Mutex<ReaderState>>,
    threads: Threads,
    pub thread_limit: usize,
    ring: Option<Ring>,
    /// Why the last tick found no state.
    problem: Option<Problem>,
    /// The schema for `ring` and `problem`, or `None` if one of them has changed.
    schema: Option<Arc<Schema>>,
}

impl ThreadStateSampler {
    pub fn new(runtime_reader: &Arc<Mutex<ReaderState>>, program: Arc<Program>) -> Self {
        Self {
            runtime_reader: Arc::downgrade(runtime_reader),
            threads: Threads::new(program),
            thread_limit: 0,
            ring: None,
            problem: None,
            schema: None,
        }
    }

    pub fn is_for(&self, reader: &Arc<Mutex<ReaderState>>) -> bool {
        self.runtime_reader.as_ptr() == Arc::as_ptr(reader)
    }

    pub(super) fn tick(&mut self, row: &mut Row, now: Instant) {
        let reader = self.runtime_reader.upgrade();
        let Some(mut reader) = reader.as_ref().and_then(|it| it.try_lock()) else {
            return;
        };
        reader.poll(row, now, 0);
        let activity = reader.activity().cloned();
        drop(reader);

        let outcome = panics::catch(|| match activity {
            Some((activity, is_paused)) => self.record(&activity, is_paused),
            None => Ok(false),
        });
        let outcome = outcome.flatten();
        // Shares that no longer move would pass for the present.
        if let Some(ring) = self.ring.as_mut().filter(|_| outcome != Ok(true)) {
            ring.slots.clear();
        }
        let problem = outcome.err();
        if problem != self.problem {
            (self.problem, self.schema) = (problem, None);
        }
    }

    /// Returns false if the process has ended.
    fn record(&mut self, activity: &Activity, is_paused: bool) -> Result<bool, Problem> {
        let (states, limit) = (activity.states, self.thread_limit);
        let mut state = if is_paused { 0 } else { states.len() - 1 };
        let visit = |name: &[u8]| state = state.min((activity.state_of_thread)(name));
        match self.threads.each_runnable(limit, visit) {
            Ok(Ok(())) => {
                if self.ring.is_none() {
                    self.schema = None;
                }
                let ring = self.ring.get_or_insert_with(|| Ring::new(states));
                ring.record(state);
                Ok(true)
            }
            Ok(Err(TooManyThreads)) => Err(Problem::new(
                Reason::TooManyThreads,
                format!("the process has over {limit} threads, so it has no tick ring"),
                "raise sampler.tick_thread_limit",
            )),
            Err(error) if procfs::is_gone(&error) => Ok(false),
            Err(error) => Err(OpenError::from(error).into_problem("the process's threads")),
        }
    }

    pub fn reader(this: &Arc<Mutex<Self>>) -> Box<dyn Reader> {
        Box::new(TickRingReader(Arc::clone(this)))
    }
}

struct TickRingReader(Arc<Mutex<ThreadStateSampler>>);

impl Reader for TickRingReader {
    fn read(&mut self, row: &mut Row, _: &mut ParsePermit) -> Result<Option<Arc<Schema>>, Problem> {
        let sampler = &mut *self.0.lock();
        row.clear();
        if let Some(ring) = &sampler.ring {
            ring.fill(row);
        }
        let schema = sampler.schema.get_or_insert_with(|| {
            let mut schema = sampler.ring.as_ref().map(Ring::schema).unwrap_or_default();
            schema.problems.extend(sampler.problem.clone());
            Arc::new(schema)
        });
        Ok(Some(Arc::clone(schema)))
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
        let reading = Reading::evaluate(&Arc::new(ring.schema()), &mut row);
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
