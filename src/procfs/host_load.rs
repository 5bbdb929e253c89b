//! How busy the host's processors are.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::os::clock;

/// `/proc/stat` is long on a large host, so the targets of one scrape share a reading.
const MAX_AGE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HostLoad {
    /// The load average over one minute.
    pub average: f64,
    /// Summed over the processors.
    pub busy_ticks: u64,
    pub all_ticks: u64,
}

impl HostLoad {
    pub fn recent() -> Option<Self> {
        static LAST: Mutex<Option<(Instant, Option<HostLoad>)>> = Mutex::new(None);
        let text = |path| std::fs::read_to_string(path).ok();
        let read = || Self::parse(&text("/proc/loadavg")?, &text("/proc/stat")?);
        let mut last = LAST.lock();
        last.take_if(|it| clock::since(it.0) > MAX_AGE);
        last.get_or_insert_with(|| (clock::now(), read())).1
    }

    pub(super) fn parse(load_average: &str, stat: &str) -> Option<Self> {
        let times = stat
            .lines()
            .next()?
            .strip_prefix("cpu ")?
            .split_whitespace();
        // The times after the eighth are those of guests, which the first two include.
        let ticks: Vec<u64> = times
            .take(8)
            .map(|it| it.parse().ok())
            .collect::<Option<_>>()?;
        let all_ticks = ticks
            .iter()
            .try_fold(0_u64, |sum, &it| sum.checked_add(it))?;
        let (idle, waiting_for_disks) = (ticks.get(3)?, ticks.get(4)?);
        Some(Self {
            average: load_average.split(' ').next()?.parse().ok()?,
            busy_ticks: all_ticks - idle - waiting_for_disks,
            all_ticks,
        })
    }
}

#[test]
fn waiting_for_a_disk_is_idle_and_guests_count_once() {
    let load = HostLoad::parse(
        "0.42 0.3 0.2 1/90 77\n",
        "cpu  10 1 5 100 20 1 2 3 4 0\ncpu0 1",
    )
    .unwrap();
    assert_eq!(
        (load.average, load.busy_ticks, load.all_ticks),
        (0.42, 22, 142)
    );
}
