//! A Mono profiler module that publishes timings in shared memory. It is loaded with
//! `mono --profile=shm:include=Namespace.Type:Method`, and `docs/profiler.md` is its manual.
//!
//! A hook runs on the program's own threads, which Mono may stop for a collection inside any of
//! its functions. So no lock is held across a call into Mono, and the GC hook takes none.

mod calls;
mod context;
mod events;
mod heap;
#[allow(unsafe_code)]
mod hooks;
mod methods;
#[allow(unsafe_code)]
mod mono;
mod options;
#[allow(unsafe_code)]
mod samples;
mod threads;
mod ticks;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use shm_counters::write_line;

/// Writes a warning to standard error. Their number is limited, since a wide pattern can cause the
/// same warning for thousands of methods.
fn warn(message: impl std::fmt::Display) {
    const MAX_MESSAGES: usize = 20;
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    match COUNT.fetch_add(1, Relaxed) {
        ..MAX_MESSAGES => write_line(format_args!("mono-profiler-shm: {message}")),
        MAX_MESSAGES => write_line(format_args!(
            "mono-profiler-shm: further messages are left out"
        )),
        _ => {}
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    if let Err(error) = std::thread::Builder::new().name(name.into()).spawn(work) {
        warn(format_args!(
            "cannot start the thread {name}, so its series are missing: {error}"
        ));
    }
}

/// The calling thread's CPU time. It is safe to call in a signal handler.
fn thread_cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}
