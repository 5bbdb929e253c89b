//! Runs calls that may never return, such as a read from a dead NFS server, on other threads.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

/// A blocked thread cannot be stopped, so their number is bounded.
const MAX_WORKERS: usize = 32;

/// Gets a callback that puts its worker back among the idle ones.
type Job = Box<dyn FnOnce(&dyn Fn()) + Send>;

static IDLE_WORKERS: Mutex<Vec<Sender<Job>>> = Mutex::new(Vec::new());
static WORKERS: AtomicUsize = AtomicUsize::new(0);

/// Stands for one thing that may hang. While a call on it is stuck, further ones fail at once.
#[derive(Debug, Default)]
pub struct BlockingCall {
    under_way: Arc<AtomicBool>,
}

impl BlockingCall {
    /// Fails with `TimedOut` if `call` has not returned within `timeout`.
    pub fn run<T: Send + 'static>(
        &self,
        timeout: Duration,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        if self.under_way.load(SeqCst) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let idle = IDLE_WORKERS.lock().pop();
        let worker = idle.map_or_else(spawn_worker, Ok)?;
        let (reply, outcome) = mpsc::sync_channel(1);
        let under_way = Arc::clone(&self.under_way);
        under_way.store(true, SeqCst);
        let job: Job = Box::new(move |rejoin| {
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(call));
            // Before the reply, so that the caller's next errand finds this worker.
            under_way.store(false, SeqCst);
            rejoin();
            if let Ok(result) = result {
                // The caller may have given up.
                let _ = reply.send(result);
            }
        });
        let failed = || io::Error::other("internal error in a worker thread");
        worker.send(job).map_err(|_| failed())?;
        outcome.recv_timeout(timeout).map_err(|error| match error {
            RecvTimeoutError::Timeout => io::ErrorKind::TimedOut.into(),
            RecvTimeoutError::Disconnected => failed(),
        })
    }
}

fn spawn_worker() -> io::Result<Sender<Job>> {
    let next = |count| (count < MAX_WORKERS).then_some(count + 1);
    WORKERS
        .fetch_update(SeqCst, SeqCst, next)
        .map_err(|_| io::ErrorKind::TimedOut)?;
    let (sender, jobs) = mpsc::channel::<Job>();
    let own_sender = sender.clone();
    let work = move || {
        for job in jobs {
            job(&|| IDLE_WORKERS.lock().push(own_sender.clone()));
        }
    };
    if let Err(error) = thread::Builder::new().name("errand".into()).spawn(work) {
        WORKERS.fetch_sub(1, SeqCst);
        return Err(error);
    }
    Ok(sender)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stuck_call_blocks_only_its_own_errand() {
        let long = Duration::from_secs(60);
        let (_release, blocker) = mpsc::channel::<()>();
        let stuck = BlockingCall::default();
        let first = stuck.run(Duration::from_millis(10), move || blocker.recv());
        assert_eq!(first.unwrap_err().kind(), io::ErrorKind::TimedOut);
        let second = stuck.run(long, || 1);
        assert_eq!(second.unwrap_err().kind(), io::ErrorKind::TimedOut);
        assert_eq!(BlockingCall::default().run(long, || 2).unwrap(), 2);
    }
}
