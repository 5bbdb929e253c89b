//! Reads a process's cgroup for one target, if no other target in that cgroup does.

use std::time::{Duration, Instant};

use crate::os::clock;
use crate::procfs::{CgroupReporter, CgroupUsage, Program};

/// How often to look whether the process has been moved to another cgroup.
const LOCATE_PERIOD: Duration = Duration::from_secs(10);
const MAX_AGE: Duration = Duration::from_secs(1);

pub struct CgroupMeter {
    located: Instant,
    reporters: Vec<CgroupReporter>,
    last: Option<Box<(Instant, CgroupUsage)>>,
}

impl CgroupMeter {
    pub fn new() -> Self {
        Self {
            located: clock::now(),
            reporters: Vec::new(),
            last: None,
        }
    }

    /// Returns whether the cgroup is frozen, and its usage. That is `None` if the process has no cgroup,
    /// and empty if another target serves it.
    pub fn measure(&mut self, program: &Program) -> (bool, Option<CgroupUsage>) {
        let now = clock::now();
        if now >= self.located + LOCATE_PERIOD {
            self.located = now;
            program.locate_cgroup(None);
        }
        let cgroup = program.cgroup.lock();
        let directories = &cgroup.directories;
        if !self
            .reporters
            .iter()
            .all(|it| directories.iter().any(|directory| it.is_for(directory)))
        {
            (self.reporters, self.last) = (Vec::new(), None);
        }
        for reporter in directories.iter().filter_map(|it| it.become_reporter()) {
            self.reporters.push(reporter);
            self.last = None;
        }
        self.last.take_if(|it| now >= it.0 + MAX_AGE);
        if self.last.is_none() && !self.reporters.is_empty() {
            let mut usage = CgroupUsage::default();
            self.reporters.iter().for_each(|it| it.read(&mut usage));
            self.last = Some(Box::new((now, usage)));
        }
        let usage = self.last.as_ref().map(|it| it.1).unwrap_or_default();
        (
            cgroup.is_frozen(),
            (!directories.is_empty()).then_some(usage),
        )
    }
}
