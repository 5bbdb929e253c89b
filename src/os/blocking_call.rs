//! One call at a time on the thread pool, whose answer is kept until it is asked for.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::panics;
use super::thread_pool::{self, Job, Queue};
use crate::model::Problem;

/// A call that outlasts its timeout is not repeated. It runs on, and its late answer goes to the
/// next caller, so work that is always slow still gets done.
pub struct BlockingCall<T> {
    job: Option<Arc<Job>>,
    answer: Arc<Mutex<Option<Result<T, Problem>>>>,
}

impl<T: Send + 'static> BlockingCall<T> {
    /// Starts `work`, unless the answer of an earlier call is still to be taken.
    pub fn start(&mut self, queue: Queue, work: impl FnOnce() -> T + Send + 'static) -> &Arc<Job> {
        self.job.get_or_insert_with(|| {
            let answer = Arc::clone(&self.answer);
            thread_pool::submit(queue, move || {
                let outcome = panics::catch(work);
                *answer.lock() = Some(outcome);
            })
        })
    }

    /// Returns the answer if it has come. It is an error if the call panicked.
    pub fn take(&mut self) -> Option<Result<T, Problem>> {
        let answer = self.answer.lock().take()?;
        self.job = None;
        Some(answer)
    }

    /// As `take`, but waits until the call has had `timeout`.
    pub fn wait(&mut self, timeout: Duration) -> Option<Result<T, Problem>> {
        self.job.as_ref()?.wait(timeout, None);
        self.take()
    }

    /// Whether a call has been started whose answer has not been taken.
    pub fn is_pending(&self) -> bool {
        self.job.is_some()
    }
}

impl<T> Default for BlockingCall<T> {
    fn default() -> Self {
        Self {
            job: None,
            answer: Arc::default(),
        }
    }
}

impl<T> Drop for BlockingCall<T> {
    fn drop(&mut self) {
        if let Some(job) = &self.job {
            job.cancel();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Reason;

    const QUEUE: Queue = Queue::Processes { uid: u32::MAX };
    const LONG: Duration = Duration::from_secs(60);

    #[test]
    fn a_late_answer_goes_to_the_next_caller_and_a_panic_becomes_a_problem() {
        let (release, blocker) = std::sync::mpsc::channel();
        let mut call = BlockingCall::default();
        call.start(QUEUE, move || blocker.recv().unwrap());
        assert_eq!(call.wait(Duration::from_millis(10)), None);
        call.start(QUEUE, || "second");
        release.send("first").unwrap();
        assert_eq!(call.wait(LONG), Some(Ok("first")));
        call.start(QUEUE, || panic!());
        let problem = call.wait(LONG).unwrap().unwrap_err();
        assert_eq!(problem.reason, Reason::InternalError);
    }
}
