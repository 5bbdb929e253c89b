//! The reader that each target with a process has. Its read also shows whether the process still runs.

use std::sync::Arc;

use super::cgroup_meter::CgroupMeter;
use super::families::*;
use super::thread_meter::ThreadMeter;
use crate::memory::WorkingSet;
use crate::model::{CounterId, Family, Number, Problem, Row, Schema, label};
use crate::os::OpenError;
use crate::procfs::{CgroupUsage, Program, Usage, UsageMeter};
use crate::source::{ParsePermit, Reader};

/// How much of a process is read.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Only whether it runs, for a target that is not served.
    Liveness,
    /// Also whether it is stopped, and its cgroup. This is for a pool's master, whose own usage would
    /// be mistaken for the pool's.
    Condition,
    Everything,
}

type Column<T> = (&'static Family, fn(&T) -> Option<Number>);

static USAGE: [Column<Usage>; 6] = [
    (&CPU, |it| Some(Number::Float(it.cpu_seconds))),
    (&RESIDENT, |it| int(it.resident_bytes)),
    (&VIRTUAL, |it| int(it.virtual_bytes)),
    (&OPEN_FDS, |it| int(it.open_descriptors?)),
    (&MAX_FDS, |it| int(it.max_descriptors?)),
    (&START_TIME, |it| it.start_seconds.map(Number::Float)),
];

static CGROUP: [Column<CgroupUsage>; 7] = [
    (&MEMORY_LIMIT, |it| it.memory_limit_bytes.map(Number::Int)),
    (&MEMORY_USAGE, |it| it.memory_bytes.map(Number::Int)),
    (&OOM_KILLS, |it| it.oom_kills.map(Number::Int)),
    (&CPU_QUOTA, |it| it.cpu_quota_cores.map(Number::Float)),
    (&PERIODS, |it| it.periods.map(Number::Int)),
    (&THROTTLED_PERIODS, |it| {
        it.throttled_periods.map(Number::Int)
    }),
    (&THROTTLED_TIME, |it| {
        it.throttled_seconds.map(Number::Float)
    }),
];

pub struct ProcessReader {
    detail: Detail,
    usage: UsageMeter,
    cgroup: CgroupMeter,
    threads: ThreadMeter,
    /// Whether the latest schema has the cgroup's series. It is `None` if a new schema is due.
    has_cgroup: Option<bool>,
}

impl ProcessReader {
    pub fn new(program: Arc<Program>, detail: Detail) -> Self {
        let mut usage = UsageMeter::new(program);
        usage.counts_descriptors = detail == Detail::Everything;
        Self {
            detail,
            usage,
            cgroup: CgroupMeter::new(),
            threads: ThreadMeter::default(),
            has_cgroup: None,
        }
    }

    /// The series are in the order in which `read` fills a row.
    fn schema(&self, has_cgroup: bool) -> Schema {
        let mut series = Vec::new();
        if self.detail == Detail::Everything {
            series.extend(USAGE.iter().map(|it| (it.0, None)));
        }
        if self.detail != Detail::Liveness {
            series.push((&STOPPED, None));
        }
        series.extend(CGROUP.iter().filter(|_| has_cgroup).map(|it| (it.0, None)));
        for group in self.threads.groups() {
            series.extend(
                [&THREADS, &THREAD_CPU]
                    .map(|it| (it, Some(label("group", group.name.to_string())))),
            );
        }
        let mut schema = Schema::default();
        for (index, (family, group)) in series.into_iter().enumerate() {
            schema.define(family, Vec::from_iter(group), move |row| {
                row.number(CounterId(index))
            });
        }
        schema.series_mut().closure_hash = Some(0);
        schema
    }
}

impl Reader for ProcessReader {
    fn read(&mut self, row: &mut Row, _: &mut ParsePermit) -> Result<Option<Arc<Schema>>, Problem> {
        let explain = |error| OpenError::Io(error).into_problem("the process's stat file");
        row.clear();
        let usage = self.usage.measure().map_err(explain)?;
        let (program, mut has_cgroup) = (&self.usage.program, self.has_cgroup == Some(true));
        if let Some(usage) = usage.filter(|_| self.detail != Detail::Liveness) {
            if self.detail == Detail::Everything {
                row.numbers
                    .extend(USAGE.iter().map(|(_, value)| value(&usage)));
                if self.threads.measure(program, &usage.stat) {
                    self.has_cgroup = None;
                }
            }
            let (is_frozen, cgroup) = self.cgroup.measure(program);
            row.numbers
                .push(int((is_frozen || usage.stat.is_stopped()).into()));
            has_cgroup = cgroup.is_some();
            if let Some(cgroup) = &cgroup {
                row.numbers
                    .extend(CGROUP.iter().map(|(_, value)| value(cgroup)));
            }
            for group in self.threads.groups() {
                let seconds = Number::Float(group.cpu_millis as f64 / 1000.0);
                row.numbers.extend([int(group.threads), Some(seconds)]);
            }
        }
        let is_new = self.has_cgroup.replace(has_cgroup) != Some(has_cgroup);
        Ok(is_new.then(|| Arc::new(self.schema(has_cgroup))))
    }

    fn forget_layout(&mut self) {
        self.has_cgroup = None;
    }

    fn add_to_working_set(&self, set: &mut WorkingSet) {
        let program = &*self.usage.program;
        set.add(program);
        set.add(&*program.cgroup.lock().directories);
        set.add(self.threads.groups());
    }

    fn heap_bytes(&self) -> usize {
        self.threads.heap_bytes()
    }
}

fn int(value: u64) -> Option<Number> {
    value.try_into().ok().map(Number::Int)
}
