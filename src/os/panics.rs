//! Turns a panic into a problem, so that a bug costs one reader or one call and not the daemon.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::model::{Problem, Reason};

static CAUGHT: AtomicU64 = AtomicU64::new(0);

/// Runs `work`. After an error, the caller must discard whatever `work` was changing.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Problem> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|_| {
        CAUGHT.fetch_add(1, Relaxed);
        Problem::new(
            Reason::InternalError,
            "the exporter failed on a bug of its own",
            "report it, with the error in the exporter's log",
        )
    })
}

pub fn caught() -> u64 {
    CAUGHT.load(Relaxed)
}

/// Logs where each panic happens. Its message is left out, since that can quote a target's memory.
pub fn log_locations() {
    panic::set_hook(Box::new(|info| {
        let location = info.location().map(ToString::to_string);
        tracing::error!(location, "the exporter failed on a bug of its own");
    }));
}
