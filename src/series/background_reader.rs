//! Runs a reader that can hang on the thread pool. No method here waits for it.
//!
//! A scrape calls [`BackgroundReader::request`], waits for the [`PendingRead`] without holding any
//! lock, and then takes the answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::model::{Problem, Reason, Row, Schema};
use crate::os::thread_pool::Job;
use crate::os::{BlockingCall, clock};
use crate::source::{Blocking, Reader, ReaderOptions};

/// A read that finished too late for its scrape may serve the next one for this long. Otherwise a
/// reader that is always slow would never be served. It allows scrapes two minutes apart.
const MAX_AGE: Duration = Duration::from_secs(150);

pub struct BackgroundReader {
    /// Only the one call that is under way takes this lock.
    reader: Arc<Mutex<Box<dyn Reader>>>,
    blocking: Blocking,
    /// It answers `None` for maintenance.
    call: BlockingCall<Option<Answer>>,
    answer: Option<Answer>,
    /// When the latest request was made.
    requested: Instant,
}

struct Answer {
    /// When the read was ordered. Its values are at least this new.
    ordered: Instant,
    outcome: Result<(Arc<Schema>, Row), Problem>,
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
            reader: Arc::new(Mutex::new(reader)),
            blocking,
            call: BlockingCall::default(),
            answer: None,
            requested: clock::now(),
        }
    }

    /// Asks for values that are no older than `since`. Returns `None` if they are there, and
    /// otherwise what to wait for before asking again.
    pub fn request(&mut self, since: Instant) -> Option<PendingRead> {
        self.collect_answer();
        self.requested = since;
        let is_enough = |it: &Answer| it.ordered >= since || it.is_panic();
        if self.answer.as_ref().is_some_and(is_enough) {
            return None;
        }
        let (reader, ordered) = (Arc::clone(&self.reader), clock::now());
        let job = self.call.start(self.blocking.queue, move || {
            let mut row = Row::default();
            let outcome = reader.lock().read(&mut row).map(|schema| (schema, row));
            Some(Answer { ordered, outcome })
        });
        Some(PendingRead {
            job: Arc::clone(job),
            timeout: self.blocking.timeout,
        })
    }

    /// Moves the latest answer into `row`. If it is older than was requested, `doubt` says so.
    pub fn take(
        &mut self,
        row: &mut Row,
        doubt: &mut Option<Problem>,
    ) -> Result<Arc<Schema>, Problem> {
        let timeout = self.blocking.timeout;
        let too_slow = |consequence| {
            let cause = format!("reading it takes over {timeout:?}{consequence}");
            let remedy = "check the file system that it is on, and the load of the host";
            Problem::new(Reason::Timeout, cause, remedy)
        };
        let answer = self.answer.take();
        let answer = answer.filter(|it| clock::since(it.ordered) < MAX_AGE);
        let Answer { ordered, outcome } = answer.ok_or_else(|| too_slow(""))?;
        let schema;
        (schema, *row) = outcome?;
        if ordered < self.requested {
            *doubt = Some(too_slow(", so its values are those of the read before"));
        }
        Ok(schema)
    }

    pub fn maintain(&mut self, options: &ReaderOptions) {
        self.collect_answer();
        if self.blocking.needs_maintenance {
            let (reader, options) = (Arc::clone(&self.reader), options.clone());
            self.call.start(self.blocking.queue, move || {
                reader.lock().maintain(&options);
                None
            });
        }
    }

    fn collect_answer(&mut self) {
        match self.call.take() {
            Some(Ok(Some(answer))) => self.answer = Some(answer),
            Some(Err(panic)) => {
                let (ordered, outcome) = (clock::now(), Err(panic));
                self.answer = Some(Answer { ordered, outcome });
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
