//! Reads those of Micrometer's series about the process and the host that no other reader has.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::families::*;
use crate::model::{CounterId, Family, Number, Problem, Row, Schema};
use crate::os::clock;
use crate::procfs::{HostLoad, Program};
use crate::source::{ParsePermit, Reader};

/// In the order in which `read` fills a row.
static FAMILIES: [&Family; 6] = [
    &SWAPPED,
    &PROCESS_THREADS,
    &PROCESSORS,
    &PROCESS_CPU,
    &HOST_CPU,
    &LOAD,
];

pub struct SystemReader {
    program: Arc<Program>,
    started: Instant,
    process_cpu: RecentRatio,
    host_cpu: RecentRatio,
    is_described: bool,
}

impl SystemReader {
    pub fn new(program: Arc<Program>) -> Self {
        Self {
            program,
            started: clock::now(),
            process_cpu: RecentRatio::default(),
            host_cpu: RecentRatio::default(),
            is_described: false,
        }
    }

    fn processors(&self) -> Option<u32> {
        let allowed = self.program.process.allowed_processors()?;
        let cgroup = self.program.cgroup.lock();
        let quota = cgroup
            .directories
            .iter()
            .find_map(|it| it.cpu_quota_cores());
        Some(quota.map_or(allowed, |cores| allowed.min(cores.ceil() as u32)))
    }
}

impl Reader for SystemReader {
    fn read(&mut self, row: &mut Row, _: &mut ParsePermit) -> Result<Option<Arc<Schema>>, Problem> {
        let (process, host) = (&self.program.process, HostLoad::recent());
        let (stat, processors) = (process.stat().ok(), self.processors());
        let elapsed = clock::since(self.started).as_secs_f64();
        let cpu_seconds = stat.as_ref().map(|it| it.cpu_millis() as f64 / 1000.0);
        let cores = cpu_seconds.and_then(|it| self.process_cpu.update(it, elapsed));
        let of_host = host.and_then(|it| {
            self.host_cpu
                .update(it.busy_ticks as f64, it.all_ticks as f64)
        });
        let int = |value: Option<u64>| value?.try_into().ok().map(Number::Int);
        let share = |value: Option<f64>| value.map(|it| Number::Float(it.clamp(0.0, 1.0)));
        row.clear();
        row.numbers.extend([
            int(process.swapped_bytes()),
            int(stat.map(|it| it.threads)),
            int(processors.map(Into::into)),
            share(
                cores
                    .zip(processors)
                    .map(|(cores, count)| cores / f64::from(count)),
            ),
            share(of_host),
            host.map(|it| Number::Float(it.average)),
        ]);
        let is_new = !std::mem::replace(&mut self.is_described, true);
        Ok(is_new.then(|| {
            let mut schema = Schema::default();
            for (index, family) in FAMILIES.into_iter().enumerate() {
                schema.define(family, [], move |row| row.number(CounterId(index)));
            }
            schema.series_mut().closure_hash = Some(0);
            Arc::new(schema)
        }))
    }

    fn forget_layout(&mut self) {
        self.is_described = false;
    }
}

/// How fast one total grows against another. Micrometer measures since the last scrape, which is noise when
/// two scrapes come close together. So this goes back at least five seconds, once it can.
#[derive(Default)]
struct RecentRatio(Option<[(Instant, f64, f64); 2]>);

impl RecentRatio {
    const WINDOW: Duration = Duration::from_secs(5);
    const LEAST_WINDOW: Duration = Duration::from_secs(1);

    fn update(&mut self, part: f64, whole: f64) -> Option<f64> {
        let now = (clock::now(), part, whole);
        let [older, newer] = self.0.get_or_insert([now; 2]);
        if clock::since(newer.0) >= Self::WINDOW {
            (*older, *newer) = (*newer, now);
        }
        let is_measurable = clock::since(older.0) >= Self::LEAST_WINDOW && whole > older.2;
        is_measurable.then(|| (part - older.1) / (whole - older.2))
    }
}

#[test]
fn a_scrape_just_after_another_still_looks_back_five_seconds() {
    let mut ratio = RecentRatio::default();
    let mut after = |seconds, part, whole| {
        clock::fake::advance(seconds);
        ratio.update(part, whole)
    };
    assert_eq!(after(0.0, 7.0, 0.0), None);
    assert_eq!(after(15.0, 22.0, 15.0), Some(1.0));
    assert_eq!(after(15.0, 22.0, 30.0), Some(0.0));
    assert_eq!(after(1.0, 23.0, 31.0), Some(1.0 / 16.0));
}
