//! One reader, shared by the sampler and by scrapes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::series_state::{Reading, SeriesConfig, SeriesState};
use crate::memory::ChangeDetector;
use crate::model::{Activity, Problem, Reason, Row};
use crate::os::clock::thread_cpu_time;
use crate::source::Reader;

/// After a read, a feed rests for this many times its cost. So a region whose layout keeps
/// changing takes 2 % of the sampler's time, and not all of it.
const REST_FACTOR: u32 = 50;
const REST_AFTER_FAILURE: Duration = Duration::from_millis(250);
/// A read is repeated if a watched cell moved during it, but a busy writer never stands still.
const ATTEMPTS: usize = 3;

pub struct ReaderState {
    /// `None` if every poll must be a read.
    change_detector: Option<ChangeDetector>,
    wants_a_read: bool,
    is_worth_polling: bool,
    /// Whether the sampler has been told of the present schema.
    is_announced: bool,
    rests_until: Option<Instant>,
    reader: Box<dyn Reader>,
    series_state: SeriesState,
    /// For the tick ring, as of the last read.
    activity: Option<(Activity, bool)>,
    has_ring: bool,
}

impl ReaderState {
    pub fn new(reader: Box<dyn Reader>, setup: SeriesConfig) -> Self {
        Self {
            change_detector: None,
            wants_a_read: true,
            is_worth_polling: !reader.may_block(),
            is_announced: false,
            rests_until: None,
            reader,
            series_state: SeriesState::new(setup),
            activity: None,
            has_ring: false,
        }
    }

    /// The series keep their state.
    pub fn replace_reader(&mut self, reader: Box<dyn Reader>) {
        (self.reader, self.change_detector) = (reader, None);
    }

    pub fn set_up(&mut self, setup: &SeriesConfig) {
        self.series_state.set_up(setup);
        self.wants_a_read = true;
    }

    /// For a scrape.
    pub fn read(&mut self, row: &mut Row) -> Result<Reading, Problem> {
        self.load(row)?;
        let reading = self.series_state.evaluate(row);
        self.wants_a_read = self.series_state.wants_a_read();
        Ok(reading)
    }

    pub fn may_block(&self) -> bool {
        self.reader.may_block()
    }

    /// Whether the region has a tick ring of its own, which replaces ours.
    pub fn has_ring(&self) -> bool {
        self.has_ring
    }

    pub fn is_worth_polling(&self) -> bool {
        self.is_worth_polling
    }

    /// True once for each schema that has something to watch.
    pub fn has_news(&mut self) -> bool {
        self.is_worth_polling && !std::mem::replace(&mut self.is_announced, true)
    }

    /// Until it trips, a poll would find nothing.
    pub fn change_detector(&self) -> Option<&ChangeDetector> {
        self.change_detector.as_ref().filter(|_| !self.wants_a_read)
    }

    /// For the sampler. It reads only if something has moved.
    pub fn poll(&mut self, row: &mut Row, now: Instant) {
        let is_quiet = self.change_detector().is_some_and(|it| !it.has_changed());
        if is_quiet || self.rests_until.is_some_and(|end| now < end) || self.reader.may_block() {
            return;
        }
        let started = thread_cpu_time();
        let least_rest = match self.load(row) {
            Ok(()) => {
                self.wants_a_read = self.series_state.follow(row);
                Duration::ZERO
            }
            Err(_) => REST_AFTER_FAILURE,
        };
        let cost = thread_cpu_time().saturating_sub(started);
        self.rests_until = Some(now + least_rest.max(cost * REST_FACTOR));
    }

    /// With whether the runtime is paused.
    pub fn activity(&self) -> Option<&(Activity, bool)> {
        self.activity.as_ref().filter(|_| !self.reader.may_block())
    }

    fn load(&mut self, row: &mut Row) -> Result<(), Problem> {
        for _ in 0..ATTEMPTS {
            // Set first, so that whatever the read misses trips it.
            if let Some(change_detector) = &mut self.change_detector {
                change_detector.set();
            }
            self.load_once(row)
                .inspect_err(|_| (self.change_detector, self.activity) = (None, None))?;
            if self
                .change_detector
                .as_ref()
                .is_none_or(|it| !it.has_changed())
            {
                break;
            }
        }
        if let Some((activity, is_paused)) = &mut self.activity {
            *is_paused = (activity.is_paused)(row);
        }
        Ok(())
    }

    fn load_once(&mut self, row: &mut Row) -> Result<(), Problem> {
        let schema =
            catch_unwind(AssertUnwindSafe(|| self.reader.read(row))).unwrap_or_else(|_| {
                let remedy = "report it, with a copy of the region";
                Err(Problem::new(
                    Reason::ReadFailed,
                    "the reader failed on a bug",
                    remedy,
                ))
            })?;
        if self.series_state.adopt(&schema) {
            let activity = schema
                .activity
                .as_ref()
                .filter(|_| self.series_state.settings().tick_ring);
            let mut watched: Vec<_> = self.series_state.watched().collect();
            self.is_worth_polling = !watched.is_empty() && !self.reader.may_block();
            watched.extend(activity.iter().flat_map(|activity| &activity.watched));
            self.change_detector = self.reader.change_detector(&watched);
            (self.is_announced, self.has_ring) = (false, self.series_state.has_ring());
            self.activity = activity.map(|activity| (activity.clone(), false));
        }
        Ok(())
    }
}
