//! One reader together with the state of its series.
//!
//! Scrapes and the sampler share it behind a lock of its own, so both advance the same state. A
//! panic in the reader, a formula or a rule is caught here, and costs only this reader.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::background_reader::{BackgroundReader, News, PendingRead};
use super::compiled_schema::{CompiledSchema, SeriesConfig};
use super::series_state::{Reading, SeriesState};
use crate::memory::{ChangeDetector, WorkingSet};
use crate::model::{Activity, Problem, Row, Schema};
use crate::os::clock::thread_cpu_time;
use crate::os::panics;
use crate::source::{ParsePermit, Reader, ReaderOptions};

/// After a poll that read, the sampler skips the reader for at least this many times the read's cost.
/// So one busy region takes at most 2 % of a core.
const MIN_REST_FACTOR: usize = 50;
/// When many rest, each rests longer, so that together they take at most 5 %.
const REST_FACTOR_PER_READER: usize = 20;
const REST_AFTER_FAILURE: Duration = Duration::from_millis(250);
/// A read is repeated if a watched cell moved during it, but a busy writer never stands still.
const ATTEMPTS: usize = 3;
/// About what it costs to hand a poll to another thread, which no clock of ours shows.
const HANDOVER_COST: Duration = Duration::from_micros(20);

pub struct ReaderState {
    loader: Loader,
    series: SeriesState,
    /// Without one, every poll must be a read.
    change_detector: Option<ChangeDetector>,
    /// Whether the next poll must read even if nothing has changed.
    wants_a_read: bool,
    /// Whether the next poll must come, to take the answer of one that runs on the thread pool.
    awaits_answer: bool,
    /// How many polls on the thread pool have found a change.
    changes: Arc<AtomicU64>,
    /// The `changes` of the reader that this one is polled after, and their number at its last poll.
    followed_changes: Option<(Arc<AtomicU64>, u64)>,
    is_worth_polling: bool,
    /// Whether the sampler has been told of the current schema.
    is_registered: bool,
    rests_until: Option<Instant>,
    /// What the tick ring needs, and whether the runtime was paused at the last read.
    activity: Option<(Activity, bool)>,
    /// After a panic the state cannot be trusted. Every read fails with this until it is replaced.
    panic: Option<Problem>,
}

enum Loader {
    Direct(Box<dyn Reader>),
    Background(Box<BackgroundReader>),
}

impl Loader {
    fn new(mut reader: Box<dyn Reader>, config: &SeriesConfig) -> Self {
        reader.set_fields(&config.fields);
        match reader.blocking() {
            Some(blocking) => Self::Background(Box::new(BackgroundReader::new(reader, blocking))),
            None => Self::Direct(reader),
        }
    }
}

impl ReaderState {
    pub fn new(reader: Box<dyn Reader>, config: SeriesConfig) -> Self {
        Self {
            is_worth_polling: reader.blocking().is_none(),
            loader: Loader::new(reader, &config),
            series: SeriesState::new(config),
            change_detector: None,
            wants_a_read: true,
            awaits_answer: false,
            changes: Arc::default(),
            followed_changes: None,
            is_registered: false,
            rests_until: None,
            activity: None,
            panic: None,
        }
    }

    /// The series keep their state.
    pub fn replace_reader(&mut self, reader: Box<dyn Reader>) {
        (self.loader, self.change_detector) = (Loader::new(reader, self.series.config()), None);
    }

    pub fn configure(&mut self, config: &SeriesConfig) {
        self.series.configure(config);
        self.wants_a_read = true;
        // The reader's schema was not kept, and the new configuration may serve other parts of it.
        match &mut self.loader {
            Loader::Direct(reader) => {
                reader.forget_layout();
                reader.set_fields(&config.fields);
            }
            Loader::Background(reader) => {
                reader.tell(News::ForgetLayout);
                reader.tell(News::Fields(Arc::clone(&config.fields)));
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        let of_reader = match &self.loader {
            Loader::Direct(reader) => reader.heap_bytes(),
            Loader::Background(reader) => reader.heap_bytes,
        };
        // The sampler has a copy of the detector.
        let of_detector = self
            .change_detector
            .as_ref()
            .map_or(0, |it| 2 * it.heap_bytes());
        of_reader + of_detector + self.series.heap_bytes()
    }

    pub fn may_block(&self) -> bool {
        matches!(self.loader, Loader::Background(_))
    }

    pub fn add_to_working_set(&self, set: &mut WorkingSet) {
        if let Loader::Direct(reader) = &self.loader {
            set.add(&**reader);
            reader.add_to_working_set(set);
        }
        self.change_detector
            .iter()
            .for_each(|it| it.add_to_working_set(set));
        self.series.add_to_working_set(set);
    }

    /// For a reader that may block, starts a read unless one has been made since `since`.
    pub fn request(&mut self, since: Instant, may_parse: bool) -> Option<PendingRead> {
        match &mut self.loader {
            Loader::Background(reader) => reader.request(since, may_parse),
            Loader::Direct(_) => None,
        }
    }

    pub fn maintain(&mut self, options: &ReaderOptions) {
        if let Loader::Background(reader) = &mut self.loader {
            reader.maintain(options);
        }
    }

    /// Gives the value of every series. It never blocks: a reader that may block gives what it has got.
    pub fn read(&mut self, row: &mut Row, permit: &mut ParsePermit) -> Result<Reading, Problem> {
        self.catching_panics(|this| {
            this.take_polled(row)?;
            let doubt = this.load(row, permit)?;
            let mut reading = this.series.evaluate(row);
            reading.problems.extend(doubt);
            this.wants_a_read = reading.wants_a_read;
            Ok(reading)
        })
    }

    /// The series of the last read that succeeded under the current configuration.
    pub fn schema(&self) -> Option<&Arc<CompiledSchema>> {
        self.series.schema()
    }

    pub fn is_worth_polling(&self) -> bool {
        self.is_worth_polling
    }

    /// Returns true once for each schema that has something to watch.
    pub fn needs_registering(&mut self) -> bool {
        self.is_worth_polling && !std::mem::replace(&mut self.is_registered, true)
    }

    /// Until this detects a change, a poll would find nothing.
    pub fn change_detector(&self) -> Option<&ChangeDetector> {
        let is_settled = !self.wants_a_read && !self.awaits_answer;
        self.change_detector.as_ref().filter(|_| is_settled)
    }

    /// A poll on the thread pool costs far more than a look at a mapping. So a reader that may block is
    /// polled only when the region of the same runtime has changed, if there is one.
    pub fn poll_after_changes_of(&mut self, region: &Mutex<Self>) {
        if !self.may_block() || !self.is_worth_polling || self.change_detector.is_some() {
            return;
        }
        let region = region.lock();
        if region.change_detector.is_some() {
            // The sampler takes its copy of the detector when it is told of the reader again.
            (self.change_detector, self.is_registered) = (region.change_detector.clone(), false);
        }
        let is_polled = region.may_block() && region.is_worth_polling;
        let seen = self.followed_changes.take().map_or(0, |it| it.1);
        self.followed_changes = is_polled.then(|| (Arc::clone(&region.changes), seen));
    }

    /// Advances the watched series for the sampler. It reads only if something has changed, and never
    /// parses a large layout. `resting` is how many readers are resting after a poll.
    pub fn poll(&mut self, row: &mut Row, now: Instant, resting: usize) {
        let is_unchanged = self.change_detector().is_some_and(|it| !it.has_changed());
        if is_unchanged || self.is_resting(now) || (self.may_block() && !self.is_worth_polling) {
            return;
        }
        let started = thread_cpu_time();
        let outcome = self.catching_panics(|this| {
            if this.may_block() {
                return this.poll_in_background(row);
            }
            this.load(row, &mut ParsePermit::new(false))?;
            this.wants_a_read = this.series.advance_watched(row);
            Ok(Duration::ZERO)
        });
        let least_rest = match (&outcome, &self.loader) {
            (Err(_), _) => REST_AFTER_FAILURE,
            (Ok(_), Loader::Background(reader)) => reader.poll_interval().unwrap_or_default(),
            (Ok(_), Loader::Direct(_)) => Duration::ZERO,
        };
        let cost = thread_cpu_time().saturating_sub(started) + outcome.unwrap_or_default();
        let factor = MIN_REST_FACTOR.max(REST_FACTOR_PER_READER * resting) as f64;
        // The jitter keeps the busy readers from all being due at one tick.
        let rest = cost.mul_f64(factor * (0.75 + fastrand::f64() / 2.0));
        self.rests_until = Some(now + least_rest.max(rest));
    }

    /// Takes the answer of the last poll, and starts the next. Returns the cost on other threads.
    fn poll_in_background(&mut self, row: &mut Row) -> Result<Duration, Problem> {
        let mut cost = self.take_polled(row)?;
        if let Loader::Background(reader) = &mut self.loader {
            let detector = &mut self.change_detector;
            let followed = &mut self.followed_changes;
            let has_changed = detector.as_ref().is_none_or(ChangeDetector::has_changed)
                && followed
                    .as_ref()
                    .is_none_or(|(changes, seen)| changes.load(Relaxed) != *seen);
            let is_due = self.wants_a_read || has_changed;
            if is_due && reader.can_poll() {
                detector.iter_mut().for_each(ChangeDetector::set);
                if let Some((changes, seen)) = followed {
                    *seen = changes.load(Relaxed);
                }
                reader.start_poll(self.wants_a_read);
                cost += HANDOVER_COST;
            }
            self.awaits_answer = reader.is_busy();
        }
        Ok(cost)
    }

    /// Advances the watched series by the answer of a poll on the thread pool. Returns that poll's cost.
    fn take_polled(&mut self, row: &mut Row) -> Result<Duration, Problem> {
        let Loader::Background(reader) = &mut self.loader else {
            return Ok(Duration::ZERO);
        };
        let Some((schema, cost)) = reader.take_polled(row) else {
            return Ok(Duration::ZERO);
        };
        self.changes.fetch_add(1, Relaxed);
        self.adopt_from_background(schema, row)?;
        self.wants_a_read = self.series.advance_watched(row);
        Ok(cost)
    }

    fn adopt_from_background(&mut self, schema: Arc<Schema>, row: &Row) -> Result<(), Problem> {
        let Loader::Background(reader) = &mut self.loader else {
            return Ok(());
        };
        let source = Arc::downgrade(&schema);
        let is_new = self.series.adopt(schema, |is_kept, why| {
            reader.tell(News::KeepCounters(source, is_kept.into(), why.into()));
            false
        })?;
        if is_new && reader.poll_interval().is_some() {
            self.watch_new_schema();
        }
        self.note_pause(row);
        Ok(())
    }

    fn watch_new_schema(&mut self) {
        let has_tick_ring = self.series.config().settings.tick_ring;
        let activity = self.series.schema().and_then(|it| it.activity.as_ref());
        let activity = activity.filter(|_| has_tick_ring);
        let mut watched: Vec<_> = self.series.watched().collect();
        (self.is_worth_polling, self.is_registered) = (!watched.is_empty(), false);
        watched.extend(activity.iter().flat_map(|activity| &activity.watched));
        self.activity = activity.map(|activity| (activity.clone(), false));
        if let Loader::Direct(reader) = &self.loader {
            self.change_detector = reader.change_detector(&watched);
        }
    }

    fn note_pause(&mut self, row: &Row) {
        if let Some((activity, is_paused)) = &mut self.activity {
            *is_paused = (activity.is_paused)(row);
        }
    }

    pub fn is_resting(&self, now: Instant) -> bool {
        self.rests_until.is_some_and(|end| now < end)
    }

    /// How to tell the runtime's state, and whether it was paused at the last read.
    pub fn activity(&self) -> Option<&(Activity, bool)> {
        self.activity.as_ref()
    }

    fn catching_panics<T>(
        &mut self,
        step: impl FnOnce(&mut Self) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        if let Some(panic) = &self.panic {
            return Err(panic.clone());
        }
        let outcome = panics::catch(|| step(self)).unwrap_or_else(|panic| {
            self.panic = Some(panic.clone());
            Err(panic)
        });
        if outcome.is_err() {
            self.change_detector = None;
            // A reader on the thread pool may go on with the same schema, which would not set it again.
            self.activity = self.activity.take().filter(|_| self.may_block());
        }
        outcome
    }

    /// Fills `row`. Returns a problem if the values are in doubt.
    fn load(
        &mut self,
        row: &mut Row,
        permit: &mut ParsePermit,
    ) -> Result<Option<Problem>, Problem> {
        if let Loader::Background(reader) = &mut self.loader {
            let mut doubt = None;
            let schema = reader.take(row, permit, &mut doubt)?;
            self.adopt_from_background(schema, row)?;
            return Ok(doubt);
        }
        for _ in 0..ATTEMPTS {
            // The detector is set before the read, so that it detects whatever the read misses.
            if let Some(change_detector) = &mut self.change_detector {
                change_detector.set();
            }
            if let Loader::Direct(reader) = &mut self.loader
                && let Some(schema) = reader.read(row, permit)?
                && adopt(&mut self.series, schema, &mut **reader, row)?
            {
                self.watch_new_schema();
            }
            if !self.change_detector.iter().any(ChangeDetector::has_changed) {
                break;
            }
        }
        self.note_pause(row);
        Ok(None)
    }
}

/// Adopts a schema, and takes the counters that are not served out of the reader and out of `row`.
fn adopt(
    series: &mut SeriesState,
    schema: Arc<Schema>,
    reader: &mut dyn Reader,
    row: &mut Row,
) -> Result<bool, Problem> {
    let outcome = series.adopt(schema, |is_kept, why| {
        let has_shrunk = reader.keep_counters(is_kept, why);
        let mut is_kept = is_kept.iter();
        row.numbers
            .retain(|_| !has_shrunk || is_kept.next() != Some(&false));
        has_shrunk
    });
    outcome.inspect_err(|_| reader.forget_layout())
}
