//! The threads that run calls which may never return, such as a read from a dead NFS server.
//!
//! A blocked thread cannot be stopped. So each job names the [`Queue`] of what it may hang on, and
//! each queue may hold only a few threads. A file system that hangs then leaves the other threads
//! to everyone else. The pool's lock is never held while a job runs.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

const MAX_THREADS: usize = 64;

static POOL: Mutex<Pool> = Mutex::new(Pool {
    queues: BTreeMap::new(),
    threads: 0,
    idle_threads: 0,
});
thread_local!(static IS_POOL_THREAD: Cell<bool> = const { Cell::new(false) });
static JOB_ADDED: Condvar = Condvar::new();
static JOB_FINISHED: Condvar = Condvar::new();

/// What a job may hang on. Users have separate queues, so that none can hold up another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    FileSystem {
        device: u64,
        uid: u32,
    },
    /// The memory and the mappings of one user's processes.
    Processes {
        uid: u32,
    },
    /// Directories from the configuration whose file system is not known yet.
    NewDirectories,
}

impl Queue {
    fn max_running(self) -> usize {
        match self {
            Self::FileSystem { .. } => 4,
            Self::Processes { .. } | Self::NewDirectories => 16,
        }
    }
}

struct Pool {
    /// Holds only the queues that have a job.
    queues: BTreeMap<Queue, QueueState>,
    threads: usize,
    idle_threads: usize,
}

struct QueueState {
    waiting: VecDeque<Arc<Job>>,
    running: usize,
    /// When a job last started, or was added while there was room for it.
    last_progress: Instant,
}

pub struct Job {
    queue: Queue,
    /// `None` once the job has started or was cancelled.
    work: Mutex<Option<Box<dyn FnOnce() + Send>>>,
    started: OnceLock<Instant>,
    /// It is set under the pool's lock, so that no waiting thread misses it.
    is_finished: AtomicBool,
}

/// Runs `work`, which must not panic, as soon as its queue has room.
pub fn submit(queue: Queue, work: impl FnOnce() + Send + 'static) -> Arc<Job> {
    let job = Arc::new(Job {
        queue,
        work: Mutex::new(Some(Box::new(work))),
        started: OnceLock::new(),
        is_finished: AtomicBool::new(false),
    });
    let mut pool = POOL.lock();
    let state = pool.state_of(queue);
    // Cancelled jobs must not pile up in a queue that is stuck.
    if state.waiting.len() == state.waiting.capacity() {
        state.waiting.retain(|job| job.work.lock().is_some());
    }
    state.waiting.push_back(Arc::clone(&job));
    if state.running + state.waiting.len() <= queue.max_running() {
        // An old job that is stuck must not make this one look overdue before it has started.
        state.last_progress = Instant::now();
        wake_a_thread(pool);
    }
    job
}

/// Whether the calling thread is running a job, and so may block.
pub fn is_in_job() -> bool {
    IS_POOL_THREAD.get()
}

impl Job {
    /// Keeps the job from starting. One that has started runs on.
    pub fn cancel(&self) {
        let work = self.work.lock().take();
        drop(work);
    }

    /// Returns false if the job has run for `timeout`, if the jobs ahead of it have, or at
    /// `deadline`. So many jobs on one file system that hangs cost one timeout between them.
    pub fn wait(&self, timeout: Duration, deadline: Option<Instant>) -> bool {
        let mut pool = POOL.lock();
        while !self.is_finished.load(Relaxed) {
            let last_progress = pool.queues.get(&self.queue).map(|it| &it.last_progress);
            let Some(&since) = self.started.get().or(last_progress) else {
                return false;
            };
            let end = deadline.map_or(since + timeout, |it| it.min(since + timeout));
            if Instant::now() >= end {
                return false;
            }
            JOB_FINISHED.wait_until(&mut pool, end);
        }
        true
    }
}

/// Counts the calling thread as a job of a queue until it is dropped.
pub struct Permit(Queue);

/// For a job that finds out only as it runs what else it may hang on. Returns `None` if that
/// queue is full, and has made no progress for `timeout`.
pub fn enter(queue: Queue, timeout: Duration) -> Option<Permit> {
    let mut pool = POOL.lock();
    let state = pool.state_of(queue);
    if state.running < queue.max_running() {
        state.last_progress = Instant::now();
    } else if state.last_progress.elapsed() >= timeout {
        return None;
    }
    state.running += 1;
    Some(Permit(queue))
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut pool = POOL.lock();
        pool.leave(self.0);
        let state = pool.queues.get(&self.0);
        if state.is_some_and(|it| !it.waiting.is_empty()) {
            wake_a_thread(pool);
        }
    }
}

impl Pool {
    fn state_of(&mut self, queue: Queue) -> &mut QueueState {
        self.queues.entry(queue).or_insert_with(|| QueueState {
            waiting: VecDeque::new(),
            running: 0,
            last_progress: Instant::now(),
        })
    }

    /// Takes a job from the queue that has waited longest among those with room.
    fn start_next(&mut self) -> Option<Arc<Job>> {
        let queues = self.queues.iter_mut();
        let (_, state) = queues
            .filter(|(queue, it)| !it.waiting.is_empty() && it.running < queue.max_running())
            .min_by_key(|(_, it)| it.last_progress)?;
        let job = state.waiting.pop_front()?;
        state.running += 1;
        state.last_progress = *job.started.get_or_init(Instant::now);
        Some(job)
    }

    fn leave(&mut self, queue: Queue) {
        let state = self.state_of(queue);
        state.running -= 1;
        if state.running == 0 && state.waiting.is_empty() {
            self.queues.remove(&queue);
        }
    }
}

fn wake_a_thread(mut pool: MutexGuard<'_, Pool>) {
    if pool.idle_threads > 0 {
        pool.idle_threads -= 1;
        drop(pool);
        JOB_ADDED.notify_one();
    } else if pool.threads < MAX_THREADS {
        pool.threads += 1;
        drop(pool);
        if let Err(error) = thread::Builder::new()
            .name("blocking-call".into())
            .spawn(work)
        {
            tracing::warn!(%error, "cannot start a thread; raise the exporter's limit on tasks");
            POOL.lock().threads -= 1;
        }
    }
}

fn work() {
    IS_POOL_THREAD.set(true);
    let mut pool = POOL.lock();
    loop {
        let Some(job) = pool.start_next() else {
            pool.idle_threads += 1;
            JOB_ADDED.wait(&mut pool);
            continue;
        };
        let work = job.work.lock().take();
        if let Some(work) = work {
            MutexGuard::unlocked(&mut pool, work);
        }
        pool.leave(job.queue);
        job.is_finished.store(true, Relaxed);
        JOB_FINISHED.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHORT: Duration = Duration::from_millis(20);
    const LONG: Duration = Duration::from_secs(60);

    /// No real file system has this owner, so no other test shares the queue.
    fn queue(device: u64) -> Queue {
        let uid = u32::MAX;
        Queue::FileSystem { device, uid }
    }

    #[test]
    fn a_queue_that_hangs_holds_up_no_other_and_finishes_its_jobs_when_it_recovers() {
        let server = Arc::new(Mutex::new(()));
        let outage = server.lock();
        let stuck = [(); 2 * MAX_THREADS].map(|()| {
            let server = Arc::clone(&server);
            submit(queue(1), move || drop(server.lock()))
        });
        assert!(submit(queue(2), || ()).wait(LONG, None));
        assert!(stuck.iter().all(|job| !job.wait(SHORT, None)));
        assert!(stuck[4..].iter().all(|job| job.started.get().is_none()));
        drop(outage);
        assert!(stuck.iter().all(|job| job.wait(LONG, None)));
    }

    #[test]
    fn a_job_beside_a_stuck_one_gets_its_whole_timeout() {
        let _stuck = enter(queue(4), LONG);
        POOL.lock().state_of(queue(4)).last_progress -= LONG;
        assert!(submit(queue(4), || ()).wait(LONG, None));
    }

    #[test]
    fn a_full_queue_admits_nobody_once_it_is_stuck_and_skips_cancelled_jobs() {
        let permits = [(); 4].map(|()| enter(queue(3), Duration::ZERO).unwrap());
        assert!(enter(queue(3), LONG).is_some());
        assert!(enter(queue(3), Duration::ZERO).is_none());
        let runs = Arc::new(Mutex::new(Vec::new()));
        let jobs = ["cancelled", "kept"].map(|name| {
            let runs = Arc::clone(&runs);
            submit(queue(3), move || runs.lock().push(name))
        });
        jobs[0].cancel();
        drop(permits);
        assert!(jobs.iter().all(|job| job.wait(LONG, None)));
        assert_eq!(*runs.lock(), ["kept"]);
    }
}
