//! Runs a reader that can hang on the thread pool. No method here waits for it.
//!
//! A scrape calls [`BackgroundReader::request`], waits for the [`PendingRead`] without holding any
//! lock, and then takes the answer. The sampler starts a poll at one tick, and takes its answer at the next.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::memory::request_trim;
use crate::model::{Field, Problem, Reason, Row, Schema};
use crate::os::thread_pool::{Job, Queue};
use crate::os::{BlockingCall, clock};
use crate::source::{BetweenScrapes, Blocking, ParsePermit, Reader, ReaderOptions};

/// A read that finished too late for its scrape may serve the next one for this long. Otherwise a
/// reader that is always slow would never be served. It allows scrapes two minutes apart.
const MAX_AGE: Duration = Duration::from_secs(150);

pub struct BackgroundReader {
    /// Only the one call that is under way takes this lock.
    reader: Arc<Mutex<OpenReader>>,
    blocking: Blocking,
    /// It answers `None` for maintenance, and for a poll that found no change.
    call: BlockingCall<Option<Answer>>,
    answer: Option<Answer>,
    /// The answer of a poll. It is always older than `answer`.
    polled: Option<Answer>,
    /// When the latest request was made.
    requested: Instant,
    /// What the next call must tell the reader first.
    news: Vec<News>,
    /// The reader's memory at the end of its last read.
    pub heap_bytes: usize,
}

struct OpenReader {
    reader: Box<dyn Reader>,
    /// Its latest schema, which every answer repeats, since an answer may never be taken.
    schema: Arc<Schema>,
}

pub enum News {
    ForgetLayout,
    Fields(Arc<[Field]>),
    /// The arguments of `Reader::keep_counters`, for this schema.
    KeepCounters(Weak<Schema>, Vec<bool>, Vec<Problem>),
}

struct Answer {
    /// When the read was ordered. Its values are at least this new.
    ordered: Instant,
    outcome: Result<(Arc<Schema>, Row), Problem>,
    permit: ParsePermit,
    heap_bytes: usize,
}

impl OpenReader {
    fn tell(&mut self, news: Vec<News>) {
        for it in news {
            match it {
                News::ForgetLayout => self.reader.forget_layout(),
                News::Fields(fields) => self.reader.set_fields(&fields),
                News::KeepCounters(schema, is_kept, why) => {
                    if schema.as_ptr() == Arc::as_ptr(&self.schema) {
                        self.reader.keep_counters(&is_kept, &why);
                    }
                }
            }
        }
    }

    fn read(&mut self, ordered: Instant, mut permit: ParsePermit) -> Answer {
        let (mut row, started) = (Row::default(), clock::thread_cpu_time());
        let outcome = self.reader.read(&mut row, &mut permit).map(|schema| {
            if let Some(schema) = schema {
                if self.schema.series.len() > 2 * schema.series.len() + 1000 {
                    request_trim();
                }
                self.schema = schema;
            }
            (Arc::clone(&self.schema), row)
        });
        permit.background_time = clock::thread_cpu_time().saturating_sub(started);
        let heap_bytes = self.reader.heap_bytes() + self.schema.series.heap_bytes();
        Answer {
            ordered,
            outcome,
            permit,
            heap_bytes,
        }
    }
}

pub struct PendingRead {
    job: Arc<Job>,
    timeout: Duration,
}

impl PendingRead {
    /// Returns false if the read is taking too long.
    pub fn wait(&self, deadline: Option<Instant>) -> bool {
        self.job.wait(self.timeout, deadline)
    }
}

impl BackgroundReader {
    pub fn new(reader: Box<dyn Reader>, blocking: Blocking) -> Self {
        Self {
            reader: Arc::new(Mutex::new(OpenReader {
                reader,
                schema: Arc::default(),
            })),
            blocking,
            call: BlockingCall::default(),
            answer: None,
            polled: None,
            requested: clock::now(),
            news: Vec::new(),
            heap_bytes: 0,
        }
    }

    /// The reader is told at once if it is idle, since the news may let it free memory.
    pub fn tell(&mut self, news: News) {
        self.news.push(news);
        self.start(|_| None);
    }

    /// Asks for values that are no older than `since`. Returns `None` if they are there, and
    /// otherwise what to wait for before asking again.
    pub fn request(&mut self, since: Instant, may_parse: bool) -> Option<PendingRead> {
        self.collect_answer();
        self.requested = since;
        let is_enough = |it: &Answer| it.ordered >= since || it.is_panic();
        if self.answer.as_ref().is_some_and(is_enough) {
            return None;
        }
        let ordered = clock::now();
        let job = self.start(move |reader| Some(reader.read(ordered, ParsePermit::new(may_parse))));
        Some(PendingRead {
            job,
            timeout: self.blocking.timeout,
        })
    }

    /// Moves the latest answer into `row`. If it is older than was requested, `doubt` says so.
    pub fn take(
        &mut self,
        row: &mut Row,
        permit: &mut ParsePermit,
        doubt: &mut Option<Problem>,
    ) -> Result<Arc<Schema>, Problem> {
        let timeout = self.blocking.timeout;
        let (what, remedy) = match self.blocking.queue {
            Queue::Processes { .. } => (
                "the process's memory",
                "check whether it is swapped out, and the load of the host",
            ),
            _ => (
                "it",
                "check the file system that it is on, and the load of the host",
            ),
        };
        let too_slow = |consequence| {
            let cause = format!("reading {what} takes over {timeout:?}{consequence}");
            Problem::new(Reason::Timeout, cause, remedy)
        };
        let answer = self.answer.take();
        let answer = answer.filter(|it| clock::since(it.ordered) < MAX_AGE);
        let answer = answer.ok_or_else(|| too_slow(""))?;
        let Answer {
            ordered, outcome, ..
        } = answer;
        permit.add(answer.permit);
        self.heap_bytes = answer.heap_bytes;
        let schema;
        (schema, *row) = outcome?;
        if ordered < self.requested {
            *doubt = Some(too_slow(", so its values are those of the read before"));
        }
        Ok(schema)
    }

    /// The least time between two polls, if it takes any.
    pub fn poll_interval(&self) -> Option<Duration> {
        match self.blocking.between_scrapes {
            BetweenScrapes::Polls(interval) => Some(interval),
            _ => None,
        }
    }

    /// Rows must be taken in the order in which they were read, so a poll waits for a scrape's answer to go.
    pub fn can_poll(&self) -> bool {
        !self.call.is_pending() && self.answer.is_none()
    }

    /// With `must_read`, the reader is not asked whether it has changed.
    pub fn start_poll(&mut self, must_read: bool) {
        let permit = ParsePermit {
            is_poll: true,
            ..ParsePermit::new(false)
        };
        self.start(move |it| {
            (must_read || it.reader.has_changed()).then(|| it.read(clock::now(), permit))
        });
    }

    pub fn is_busy(&self) -> bool {
        self.call.is_pending()
    }

    /// Moves the answer of the latest poll into `row`, if it has come. The time is what the poll cost.
    pub fn take_polled(&mut self, row: &mut Row) -> Option<(Arc<Schema>, Duration)> {
        self.collect_answer();
        let answer = self.polled.take()?;
        let (schema, polled) = answer.outcome.ok()?;
        *row = polled;
        Some((schema, answer.permit.background_time))
    }

    pub fn maintain(&mut self, options: &ReaderOptions) {
        self.collect_answer();
        if self.blocking.between_scrapes == BetweenScrapes::Maintenance {
            let options = options.clone();
            self.start(move |it| {
                it.reader.maintain(&options);
                None
            });
        }
    }

    fn start(
        &mut self,
        work: impl FnOnce(&mut OpenReader) -> Option<Answer> + Send + 'static,
    ) -> Arc<Job> {
        let reader = Arc::clone(&self.reader);
        let news = match self.call.is_pending() {
            true => Vec::new(),
            false => std::mem::take(&mut self.news),
        };
        Arc::clone(self.call.start(self.blocking.queue, move || {
            let mut reader = reader.lock();
            reader.tell(news);
            work(&mut reader)
        }))
    }

    fn collect_answer(&mut self) {
        match self.call.take() {
            Some(Ok(Some(answer))) if answer.permit.is_poll => self.polled = Some(answer),
            Some(Ok(Some(answer))) => self.answer = Some(answer),
            Some(Err(panic)) => {
                self.answer = Some(Answer {
                    ordered: clock::now(),
                    outcome: Err(panic),
                    permit: ParsePermit::default(),
                    heap_bytes: 0,
                });
            }
            Some(Ok(None)) | None => {}
        }
    }
}

impl Answer {
    fn is_panic(&self) -> bool {
        matches!(&self.outcome, Err(it) if it.reason == Reason::InternalError)
    }
}
