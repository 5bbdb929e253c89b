//! The sampler's one thread.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::ThreadStateSampler;
use super::timer::Timer;
use crate::memory::ChangeDetector;
use crate::model::Row;
use crate::series::{ReaderState, SamplerSettings};

/// A tripwire keeps a region mapped, so those of dead targets are dropped at least this often.
const LONGEST_NAP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Sampler {
    shared_state: Mutex<Shared>,
    wake_up: Condvar,
}

/// What other threads and the sampler's leave for each other.
#[derive(Default)]
struct Shared {
    new_readers: Vec<Weak<Mutex<ReaderState>>>,
    new_tick_rings: Vec<Weak<Mutex<ThreadStateSampler>>>,
    settings: Arc<SamplerSettings>,
    tick_counts: [TickCounts; 2],
}

/// Of one of the two clocks.
#[derive(Clone, Copy, Default)]
pub struct TickCounts {
    pub ticks: u64,
    pub missed: u64,
}

/// Things that are visited together.
struct PollSet<T> {
    members: Vec<Member<T>>,
    /// `None` while there is nothing to visit, which misses no tick.
    timer: Option<Timer>,
    counts: TickCounts,
}

struct Member<T> {
    shared: Weak<Mutex<T>>,
    /// A copy, so that a quiet member takes no lock. Locks would make the cache misses of a
    /// thousand regions wait for each other.
    change_detector: Option<ChangeDetector>,
}

impl Sampler {
    pub fn configure(&self, settings: Arc<SamplerSettings>) {
        self.shared_state.lock().settings = settings;
        self.wake_up.notify_one();
    }

    /// Polls `reader_state` for as long as it lives and has something to watch.
    pub fn register(&self, reader_state: &Arc<Mutex<ReaderState>>) {
        if reader_state.lock().has_news() {
            self.shared_state
                .lock()
                .new_readers
                .push(Arc::downgrade(reader_state));
            self.wake_up.notify_one();
        }
    }

    pub fn add_ticker(&self, ticker: &Arc<Mutex<ThreadStateSampler>>) {
        self.shared_state
            .lock()
            .new_tick_rings
            .push(Arc::downgrade(ticker));
        self.wake_up.notify_one();
    }

    /// For the watches, and for the tick ring.
    pub fn tick_counts(&self) -> [TickCounts; 2] {
        self.shared_state.lock().tick_counts
    }

    pub fn run(&self) -> ! {
        let (mut reader_states, mut tickers) = (PollSet::new(), PollSet::new());
        let mut row = Row::default();
        loop {
            let mut shared_state = self.shared_state.lock();
            shared_state.tick_counts = [reader_states.counts, tickers.counts];
            reader_states.admit(&mut shared_state.new_readers);
            tickers.admit(&mut shared_state.new_tick_rings);
            let SamplerSettings {
                interval,
                tick_interval,
                ..
            } = *shared_state.settings;
            let deadlines = [
                reader_states.deadline(interval.0),
                tickers.deadline(tick_interval.0),
            ];
            match deadlines.into_iter().flatten().min() {
                Some(deadline) => drop(self.wake_up.wait_until(
                    &mut shared_state,
                    deadline.min(Instant::now() + LONGEST_NAP),
                )),
                None => self.wake_up.wait(&mut shared_state),
            }
            drop(shared_state);

            tickers.visit_if_due(|ticker, _, now| {
                ticker.tick(&mut row, now);
                true
            });
            reader_states.visit_if_due(|reader_state, change_detector, now| {
                reader_state.poll(&mut row, now);
                *change_detector = reader_state.change_detector().cloned();
                reader_state.is_worth_polling()
            });
        }
    }
}

impl<T> PollSet<T> {
    fn new() -> Self {
        Self {
            members: Vec::new(),
            timer: None,
            counts: TickCounts::default(),
        }
    }

    /// One that is a member already loses its tripwire.
    fn admit(&mut self, new: &mut Vec<Weak<Mutex<T>>>) {
        if !new.is_empty() {
            self.members.extend(new.drain(..).map(|shared| Member {
                shared,
                change_detector: None,
            }));
            self.members
                .sort_by_key(|it| (it.shared.as_ptr(), it.change_detector.is_some()));
            self.members.dedup_by_key(|it| it.shared.as_ptr());
        }
    }

    fn deadline(&mut self, period: Duration) -> Option<Instant> {
        self.timer
            .take_if(|it| it.period != period || self.members.is_empty());
        let start = || Timer::new(period, Instant::now());
        (!self.members.is_empty()).then(|| self.timer.get_or_insert_with(start).next)
    }

    /// `visit` returns whether the member stays.
    fn visit_if_due(
        &mut self,
        mut visit: impl FnMut(&mut T, &mut Option<ChangeDetector>, Instant) -> bool,
    ) {
        let now = Instant::now();
        let tick = self.timer.as_mut().and_then(|it| it.tick(now));
        if tick.is_some()
            || self
                .timer
                .as_ref()
                .is_some_and(|it| it.period > LONGEST_NAP)
        {
            self.members
                .retain(|member| member.shared.strong_count() > 0);
        }
        let Some(missed) = tick else { return };
        self.counts.ticks += 1;
        self.counts.missed += missed;
        self.members.retain_mut(
            |Member {
                 shared,
                 change_detector,
             }| {
                if change_detector.as_ref().is_some_and(|it| !it.has_changed()) {
                    return true;
                }
                let Some(shared) = shared.upgrade() else {
                    return false;
                };
                // One that is locked is being read by a scrape, which serves as this poll.
                shared
                    .try_lock()
                    .is_none_or(|mut locked| visit(&mut locked, change_detector, now))
            },
        );
    }
}
