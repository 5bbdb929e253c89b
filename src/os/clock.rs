use std::sync::LazyLock;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

pub fn monotonic_seconds() -> f64 {
    read(ClockId::Monotonic).as_secs_f64()
}

pub fn unix_seconds() -> f64 {
    read(ClockId::Realtime).as_secs_f64()
}

/// The clock that the start times of processes are on.
pub fn since_boot() -> Duration {
    read(ClockId::Boottime)
}

/// In whole seconds of Unix time, so that each run of the daemon finds the same.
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

fn read(clock: ClockId) -> Duration {
    Duration::try_from(clock_gettime(clock)).unwrap_or_default()
}
