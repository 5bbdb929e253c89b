//! The clocks. Code that schedules or ages something asks here, so that a test can move time.
//!
//! A deadline that a thread really waits for uses `Instant::now` instead.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

pub fn now() -> Instant {
    #[cfg(test)]
    if let Some(time) = fake::time() {
        return time.now;
    }
    Instant::now()
}

/// The time since `earlier`, which came from [`now`].
pub fn since(earlier: Instant) -> Duration {
    now().saturating_duration_since(earlier)
}

/// The clock that the start times of processes are on.
pub fn since_boot() -> Duration {
    #[cfg(test)]
    if let Some(time) = fake::time() {
        return time.since_boot;
    }
    read(ClockId::Boottime)
}

pub fn monotonic_seconds() -> f64 {
    read(ClockId::Monotonic).as_secs_f64()
}

pub fn unix_seconds() -> f64 {
    read(ClockId::Realtime).as_secs_f64()
}

/// When the host booted, in whole seconds of Unix time. Each run of the daemon finds the same.
pub fn boot_time() -> Option<f64> {
    static BOOT_TIME: LazyLock<Option<f64>> = LazyLock::new(|| {
        let stat = std::fs::read_to_string("/proc/stat").ok()?;
        stat.lines()
            .find_map(|line| line.strip_prefix("btime ")?.parse().ok())
    });
    *BOOT_TIME
}

/// The CPU time that the calling thread has used.
pub fn thread_cpu_time() -> Duration {
    read(ClockId::ThreadCPUTime)
}

/// The CPU time of all the daemon's threads.
pub fn process_cpu_time() -> Duration {
    read(ClockId::ProcessCPUTime)
}

fn read(clock: ClockId) -> Duration {
    Duration::try_from(clock_gettime(clock)).unwrap_or_default()
}

/// Stops [`now`] and [`since_boot`] for the calling thread. Each test has a thread of its own.
#[cfg(test)]
pub mod fake {
    use std::cell::Cell;
    use std::time::{Duration, Instant};

    #[derive(Clone, Copy)]
    pub(super) struct Time {
        pub now: Instant,
        pub since_boot: Duration,
    }

    thread_local!(static TIME: Cell<Option<Time>> = const { Cell::new(None) });

    pub(super) fn time() -> Option<Time> {
        TIME.get()
    }

    /// The first call stops the clock, so `advance(0.0)` does only that.
    pub fn advance(seconds: f64) {
        let step = Duration::from_secs_f64(seconds);
        let time = TIME.get().unwrap_or(Time {
            now: Instant::now(),
            since_boot: Duration::from_secs(1000),
        });
        TIME.set(Some(Time {
            now: time.now + step,
            since_boot: time.since_boot + step,
        }));
    }
}
