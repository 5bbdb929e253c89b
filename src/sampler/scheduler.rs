//! The sampler's one thread, which polls readers and advances tick rings on two timers.
//!
//! It holds them only weakly, and skips one that is locked, so it never delays a scrape for long.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::ThreadStateSampler;
use super::timer::Timer;
use crate::memory::ChangeDetector;
use crate::model::Row;
use crate::series::{ReaderState, SamplerSettings};

/// A change detector keeps a region mapped, so the thread wakes at least this often to drop those of dead targets.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// Looking for dead members costs a cache miss for each, as much as the rest of a tick. So among many it is done
/// less often than at every tick, but still twice a second.
const SWEEP_PERIOD_PER_MEMBER: Duration = Duration::from_micros(500);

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

/// The counts of one of the two timers.
#[derive(Clone, Copy, Default)]
pub struct TickCounts {
    pub ticks: u64,
    pub missed: u64,
}

/// The members that one timer visits.
struct PollSet<T> {
    members: Vec<Member<T>>,
    /// The timer stops while there is nothing to visit, so that no tick counts as missed.
    timer: Option<Timer>,
    counts: TickCounts,
    /// When to drop the members that have died.
    next_sweep: Instant,
}

struct Member<T> {
    shared: Weak<Mutex<T>>,
    /// A copy is kept here so that an unchanged member takes no lock. Locks would make the cache misses of a
    /// thousand regions wait for each other.
    change_detector: Option<ChangeDetector>,
}

impl Sampler {
    pub fn configure(&self, settings: Arc<SamplerSettings>) {
        self.shared_state.lock().settings = settings;
        self.wake_up.notify_one();
    }

    /// Polls `reader` for as long as it lives and has something to watch.
    pub fn add_reader(&self, reader: &Arc<Mutex<ReaderState>>) {
        let reader = Arc::downgrade(reader);
        self.shared_state.lock().new_readers.push(reader);
        self.wake_up.notify_one();
    }

    pub fn add_tick_ring(&self, tick_ring: &Arc<Mutex<ThreadStateSampler>>) {
        self.shared_state
            .lock()
            .new_tick_rings
            .push(Arc::downgrade(tick_ring));
        self.wake_up.notify_one();
    }

    /// The counts of the timer for readers, and of the one for tick rings.
    pub fn tick_counts(&self) -> [TickCounts; 2] {
        self.shared_state.lock().tick_counts
    }

    pub fn run(&self) -> ! {
        let (mut reader_states, mut tick_rings) = (PollSet::new(), PollSet::new());
        let (mut row, mut resting) = (Row::default(), 0);
        loop {
            let mut shared_state = self.shared_state.lock();
            shared_state.tick_counts = [reader_states.counts, tick_rings.counts];
            reader_states.admit(&mut shared_state.new_readers);
            tick_rings.admit(&mut shared_state.new_tick_rings);
            let SamplerSettings {
                interval,
                tick_interval,
                ..
            } = *shared_state.settings;
            let deadlines = [
                reader_states.deadline(interval.0),
                tick_rings.deadline(tick_interval.0),
            ];
            match deadlines.into_iter().flatten().min() {
                Some(deadline) => drop(self.wake_up.wait_until(
                    &mut shared_state,
                    deadline.min(Instant::now() + LONGEST_SLEEP),
                )),
                None => self.wake_up.wait(&mut shared_state),
            }
            drop(shared_state);

            tick_rings.visit_if_due(|tick_ring, _, now| {
                tick_ring.tick(&mut row, now);
                true
            });
            let mut now_resting = 0;
            let has_ticked = reader_states.visit_if_due(|reader_state, change_detector, now| {
                reader_state.poll(&mut row, now, resting.max(now_resting));
                now_resting += usize::from(reader_state.is_resting(now));
                *change_detector = reader_state.change_detector().cloned();
                reader_state.is_worth_polling()
            });
            if has_ticked {
                resting = now_resting;
            }
        }
    }
}

impl<T> PollSet<T> {
    fn new() -> Self {
        Self {
            members: Vec::new(),
            timer: None,
            counts: TickCounts::default(),
            next_sweep: Instant::now(),
        }
    }

    /// One that is a member already loses its change detector, which may be for an old schema.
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
        if self.members.is_empty() {
            self.timer = None;
        } else if self.timer.as_ref().is_none_or(|it| it.period != period) {
            self.timer = Some(Timer::new(period, Instant::now()));
        }
        Some(self.timer.as_ref()?.next)
    }

    /// Returns whether a tick was due. `visit` returns whether the member stays.
    fn visit_if_due(
        &mut self,
        mut visit: impl FnMut(&mut T, &mut Option<ChangeDetector>, Instant) -> bool,
    ) -> bool {
        let now = Instant::now();
        let tick = self.timer.as_mut().and_then(|it| it.tick(now));
        if now >= self.next_sweep {
            let period = SWEEP_PERIOD_PER_MEMBER * self.members.len() as u32;
            self.next_sweep = now + period.min(LONGEST_SLEEP / 2);
            self.members
                .retain(|member| member.shared.strong_count() > 0);
        }
        let Some(missed) = tick else { return false };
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
        let may_have_changed = |member: &&Member<T>| {
            (member.change_detector.as_ref()).is_none_or(ChangeDetector::has_changed)
        };
        tracing::trace!(
            unread = self.members.iter().filter(may_have_changed).count(),
            "finished a sampler tick"
        );
        true
    }
}
