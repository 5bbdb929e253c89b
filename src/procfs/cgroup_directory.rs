//! Reads the limits, the usage and the state of one cgroup's directory, in version 1 or 2.
//!
//! All processes in the cgroup share one of these.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::os::{FdBudget, PinnedFd, clock};

/// The targets that one scrape reads in a row share one look at the freezer.
const FREEZER_MAX_AGE: Duration = Duration::from_millis(2);
/// A cgroup's series move to another target only after this long, so that no scrape has them twice.
const HANDOVER_DELAY: Duration = Duration::from_secs(1);
/// A process with much memory takes seconds to exit, and a scrape may see its kill counted meanwhile.
const KILL_MAX_AGE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Content {
    Freezer,
    MemoryLimit,
    MemoryUsage,
    MemoryDetails,
    MemoryEvents,
    CpuQuota,
    CpuPeriod,
    CpuDetails,
}

/// Each file's name in version 2, and in version 1.
const FILES: [(Content, &[&str]); 8] = [
    (Content::Freezer, &["cgroup.events", "freezer.state"]),
    (
        Content::MemoryLimit,
        &["memory.max", "memory.limit_in_bytes"],
    ),
    (
        Content::MemoryUsage,
        &["memory.current", "memory.usage_in_bytes"],
    ),
    (Content::MemoryDetails, &["memory.stat"]),
    (
        Content::MemoryEvents,
        &["memory.events", "memory.oom_control"],
    ),
    (Content::CpuQuota, &["cpu.max", "cpu.cfs_quota_us"]),
    (Content::CpuPeriod, &["cpu.cfs_period_us"]),
    (Content::CpuDetails, &["cpu.stat"]),
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CgroupUsage {
    pub memory_limit_bytes: Option<i64>,
    /// This leaves out the inactive file cache, which the kernel frees before it kills.
    pub memory_bytes: Option<i64>,
    pub oom_kills: Option<i64>,
    /// Without a quota, the three after it are `None` too.
    pub cpu_quota_cores: Option<f64>,
    pub periods: Option<i64>,
    pub throttled_periods: Option<i64>,
    pub throttled_seconds: Option<f64>,
}

#[derive(Debug)]
pub struct CgroupDirectory {
    files: Vec<(Content, PinnedFd)>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    frozen: Option<(Instant, bool)>,
    has_reporter: bool,
    last_reporter_left: Option<Instant>,
    oom_kills: Option<i64>,
    /// How many of the latest kills no exit has been put down to, and when the last of them was seen.
    unmatched_kills: Option<(i64, Instant)>,
}

impl CgroupDirectory {
    /// Returns `None` if descriptors are short. Half of the pinned ones are left for processes' memory.
    pub(super) fn open(open_file: impl Fn(&str) -> Option<File>) -> Option<Self> {
        if PinnedFd::room() < FdBudget::now().cached_files() / 2 + FILES.len() {
            return None;
        }
        let open = |&(content, names): &(_, &[&str])| {
            let file = names.iter().find_map(|name| open_file(name))?;
            Some((content, PinnedFd::new(file)))
        };
        let directory = Self {
            files: FILES.iter().filter_map(open).collect(),
            state: Mutex::default(),
        };
        directory.count_oom_kills();
        Some(directory)
    }

    /// It is `None` once the cgroup has been removed.
    fn read(&self, content: Content) -> Option<String> {
        let (_, file) = self.files.iter().find(|it| it.0 == content)?;
        let mut buffer = [0; 4096];
        let length = file.read_at(&mut buffer, 0).ok()?;
        Some(String::from_utf8_lossy(&buffer[..length]).into())
    }

    pub fn is_frozen(&self) -> bool {
        let frozen = &mut self.state.lock().frozen;
        frozen.take_if(|(time, _)| clock::since(*time) > FREEZER_MAX_AGE);
        let look = || {
            let text = self.read(Content::Freezer).unwrap_or_default();
            (
                clock::now(),
                text.starts_with("FROZEN") || value_of(&text, "frozen") == Some(1),
            )
        };
        frozen.get_or_insert_with(look).1
    }

    pub fn cpu_quota_cores(&self) -> Option<f64> {
        let quota = self.read(Content::CpuQuota)?;
        let microseconds = number(&quota, 0).filter(|&it| it > 0)?;
        let period = number(&quota, 1).or_else(|| number(&self.read(Content::CpuPeriod)?, 0));
        Some(microseconds as f64 / period.filter(|&it| it > 0)? as f64)
    }

    /// Reads how many of its processes were killed for lack of memory, and notes the new kills.
    pub fn count_oom_kills(&self) -> Option<i64> {
        let state = &mut *self.state.lock();
        let count = value_of(&self.read(Content::MemoryEvents)?, "oom_kill")?;
        let new = count - state.oom_kills.replace(count).unwrap_or(count);
        if new > 0 {
            let recent = state
                .unmatched_kills
                .filter(|it| clock::since(it.1) <= KILL_MAX_AGE);
            state.unmatched_kills = Some((recent.map_or(0, |it| it.0) + new, clock::now()));
        }
        Some(count)
    }

    /// Whether a kill for lack of memory can explain an exit that was noticed at that time. Each explains one.
    pub fn take_oom_kill(&self, noticed: Instant) -> bool {
        match &mut self.state.lock().unmatched_kills {
            Some((count @ 1.., seen)) if noticed <= *seen + KILL_MAX_AGE => {
                *count -= 1;
                true
            }
            _ => false,
        }
    }

    /// Only one target at a time serves the cgroup's series, so that a sum has them once.
    pub fn become_reporter(self: &Arc<Self>) -> Option<CgroupReporter> {
        let state = &mut *self.state.lock();
        if state.has_reporter
            || state
                .last_reporter_left
                .is_some_and(|it| clock::since(it) < HANDOVER_DELAY)
        {
            return None;
        }
        state.has_reporter = true;
        Some(CgroupReporter(Arc::clone(self)))
    }
}

/// The right to serve a cgroup's series. Dropping it passes that on.
pub struct CgroupReporter(Arc<CgroupDirectory>);

impl CgroupReporter {
    pub fn is_for(&self, directory: &Arc<CgroupDirectory>) -> bool {
        Arc::ptr_eq(&self.0, directory)
    }

    /// Fills in the values of the controllers that this directory has.
    pub fn read(&self, usage: &mut CgroupUsage) {
        // Version 1 writes "no limit" as a number near the largest, and version 2 as "max".
        const NO_LIMIT: i64 = 1 << 62;
        let text = |content| self.0.read(content).unwrap_or_default();
        if let Some(used) = number(&text(Content::MemoryUsage), 0) {
            let details = text(Content::MemoryDetails);
            let cache =
                value_of(&details, "total_inactive_file").or(value_of(&details, "inactive_file"));
            usage.memory_bytes = cache.map(|it| used.saturating_sub(it).max(0));
            usage.memory_limit_bytes =
                number(&text(Content::MemoryLimit), 0).filter(|&it| it < NO_LIMIT);
            usage.oom_kills = self.0.count_oom_kills();
        }
        if let Some(cores) = self.0.cpu_quota_cores() {
            let details = text(Content::CpuDetails);
            let seconds = |name, per_second| Some(value_of(&details, name)? as f64 / per_second);
            usage.cpu_quota_cores = Some(cores);
            usage.periods = value_of(&details, "nr_periods");
            usage.throttled_periods = value_of(&details, "nr_throttled");
            usage.throttled_seconds =
                seconds("throttled_usec", 1e6).or(seconds("throttled_time", 1e9));
        }
    }
}

impl Drop for CgroupReporter {
    fn drop(&mut self) {
        let state = &mut *self.0.state.lock();
        (state.has_reporter, state.last_reporter_left) = (false, Some(clock::now()));
    }
}

/// The word at `index` of a file's text.
fn number(text: &str, index: usize) -> Option<i64> {
    text.split_ascii_whitespace().nth(index)?.parse().ok()
}

/// Finds the line `name value`.
pub(super) fn value_of(text: &str, name: &str) -> Option<i64> {
    let mut values = text
        .lines()
        .filter_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    values.next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::procfs::testing::FakeCgroup;

    fn usage_of(cgroup: &FakeCgroup) -> CgroupUsage {
        let mut usage = CgroupUsage::default();
        cgroup.open().become_reporter().unwrap().read(&mut usage);
        usage
    }

    #[test]
    fn both_versions_give_the_same_values() {
        let first = FakeCgroup::new(&[
            ("memory.limit_in_bytes", "536870912\n"),
            ("memory.usage_in_bytes", "300000\n"),
            (
                "memory.stat",
                "cache 9\ninactive_file 7\ntotal_inactive_file 100000\n",
            ),
            (
                "memory.oom_control",
                "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n",
            ),
            ("cpu.cfs_quota_us", "50000\n"),
            ("cpu.cfs_period_us", "100000\n"),
            (
                "cpu.stat",
                "nr_periods 40\nnr_throttled 30\nthrottled_time 1500000000\n",
            ),
            ("freezer.state", "FROZEN\n"),
        ]);
        let second = FakeCgroup::new(&[
            ("memory.max", "536870912\n"),
            ("memory.current", "300000\n"),
            (
                "memory.stat",
                "anon 9\ninactive_anon 7\ninactive_file 100000\n",
            ),
            (
                "memory.events",
                "low 0\nhigh 0\nmax 88\noom 5\noom_kill 2\noom_group_kill 1\n",
            ),
            ("cpu.max", "50000 100000\n"),
            (
                "cpu.stat",
                "usage_usec 7\nnr_periods 40\nnr_throttled 30\nthrottled_usec 1500000\n",
            ),
            ("cgroup.events", "populated 1\nfrozen 1\n"),
        ]);
        for cgroup in [first, second] {
            let expected = CgroupUsage {
                memory_limit_bytes: Some(512 << 20),
                memory_bytes: Some(200_000),
                oom_kills: Some(2),
                cpu_quota_cores: Some(0.5),
                periods: Some(40),
                throttled_periods: Some(30),
                throttled_seconds: Some(1.5),
            };
            assert_eq!(usage_of(&cgroup), expected);
            assert!(cgroup.open().is_frozen());
        }
    }

    #[test]
    fn no_limit_is_no_number() {
        let first = FakeCgroup::new(&[
            ("memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory.usage_in_bytes", "1\n"),
            ("cpu.cfs_quota_us", "-1\n"),
            ("cpu.cfs_period_us", "100000\n"),
            ("freezer.state", "THAWED\n"),
        ]);
        let second = FakeCgroup::new(&[
            ("memory.max", "max\n"),
            ("memory.current", "1\n"),
            ("cpu.max", "max 100000\n"),
            ("cgroup.events", "populated 1\nfrozen 0\n"),
        ]);
        for cgroup in [first, second] {
            assert_eq!(usage_of(&cgroup), CgroupUsage::default());
            assert!(!cgroup.open().is_frozen());
        }
    }

    #[test]
    fn one_target_at_a_time_reports_and_the_next_waits_a_moment() {
        clock::fake::advance(0.0);
        let directory = FakeCgroup::new(&[]).open();
        let first = directory.become_reporter();
        assert!(first.is_some() && directory.become_reporter().is_none());
        drop(first);
        assert!(directory.become_reporter().is_none());
        clock::fake::advance(1.0);
        assert!(directory.become_reporter().is_some());
    }

    #[test]
    fn a_kill_explains_one_exit_and_only_a_prompt_one() {
        clock::fake::advance(0.0);
        let cgroup = FakeCgroup::new(&[("memory.events", "oom_kill 4\n")]);
        let directory = cgroup.open();
        let explains_exit = || {
            directory.count_oom_kills();
            directory.take_oom_kill(clock::now())
        };
        assert!(!explains_exit());
        cgroup.write("memory.events", "oom_kill 5\n");
        assert!(explains_exit() && !explains_exit());
        cgroup.write("memory.events", "oom_kill 6\n");
        directory.count_oom_kills();
        clock::fake::advance(11.0);
        assert!(!explains_exit());
    }
}
