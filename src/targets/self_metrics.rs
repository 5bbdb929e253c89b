//! `shm_exporter_*`: the daemon's report on itself.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;

use crate::discovery::ScanStats;
use crate::memory;
use crate::model::{
    Family, Labels, Problem, Section, SeriesTable, Snapshot, State, Value, Values, label,
};
use crate::os::panics;
use crate::procfs::{Program, UsageMeter};
use crate::sampler::Sampler;

crate::model::families! {
    FAMILIES:
    BUILD = info("shm_exporter_build", "The exporter's version."),
    TARGETS = gauge("shm_exporter_targets", "Targets, by state: up, down, starting, stale, excluded, or refused by limits.targets. The last four have no series."),
    PROBLEM = gauge("shm_exporter_problem", "1 while there is no target at all, with the likeliest reason."),
    SERIES = gauge("shm_exporter_series", "Series of all targets in this scrape. A histogram counts as one."),
    SCRAPES = counter("shm_exporter_scrapes", "Requests for /metrics."),
    SCRAPE_FAILURES = counter("shm_exporter_scrape_failures", "Requests for /metrics that got an error, as after a timeout."),
    SCRAPE_DURATION = gauge("shm_exporter_scrape_duration_seconds", "Time that this scrape spent reading its targets."),
    READ_FAILURES = counter("shm_exporter_read_failures", "Reads of a region that yielded nothing."),
    FAULTS = counter("shm_exporter_region_faults", "Bus errors survived because a mapped region was truncated."),
    PANICS = counter("shm_exporter_panics", "Bugs of the exporter that it has survived. Each cost one read, and is in its log."),
    PASSES = counter("shm_exporter_discovery_passes", "Completed passes of discovery."),
    PASS_DURATION = gauge("shm_exporter_discovery_duration_seconds", "Time that the last pass of discovery took."),
    PROCESSES = gauge("shm_exporter_discovery_processes", "Processes that the exporter sees."),
    DENIED = gauge("shm_exporter_discovery_denied_processes", "Processes whose mappings the exporter may not read."),
    SAMPLER_TICKS = counter("shm_exporter_sampler_ticks", "Ticks of the sampler, by clock: watch or ring. It sleeps while it has nothing to watch."),
    SAMPLER_MISSED = counter("shm_exporter_sampler_missed_ticks", "Ticks that the sampler was too late for. They are not made up."),
    MATCHES = gauge("shm_exporter_rule_matches", "What each table of the configuration matches, by its number: targets for a [[target]] or a [[field]], series for a [[rule]]."),
    RELOADS = counter("shm_exporter_config_reloads", "Reloads of the configuration, by outcome: success or failure."),
    RELOAD_SUCCESSFUL = gauge("shm_exporter_config_last_reload_successful", "0 if the last reload failed, so that an older configuration is running."),
    PUSHES = counter("shm_exporter_otlp_pushes", "Pushes by OTLP, by outcome: success, or failure if any part was not delivered."),
    PUSH_RETRIES = counter("shm_exporter_otlp_retries", "Requests that were sent again."),
    POINTS_REJECTED = counter("shm_exporter_otlp_rejected_points", "Points that the receiver rejected in a partial success."),
    LAST_PUSH = gauge("shm_exporter_otlp_last_success_timestamp_seconds", "When a push last succeeded, in Unix time."),
    ENDED_TARGETS_LOST = counter("shm_exporter_otlp_lost_targets", "Ended targets whose last values were dropped, since too many or too large ones were waiting for a push."),
    CPU = counter("shm_exporter_cpu_seconds", "The exporter's user and system CPU time."),
    RESIDENT = gauge("shm_exporter_resident_memory_bytes", "The exporter's resident memory."),
    MEMORY_LIMIT = gauge("shm_exporter_memory_limit_bytes", "The value of limits.memory."),
    TARGET_MEMORY = gauge("shm_exporter_target_memory_bytes", "The memory that the targets which are served are estimated to need."),
    TARGET_MEMORY_LIMIT = gauge("shm_exporter_target_memory_limit_bytes", "The part of limits.memory that the targets may need. Past it, the greediest gives way."),
    LIMITED = gauge("shm_exporter_limited_targets", "Targets that are down because they gave way to a limit: series or memory."),
    OPEN_FDS = gauge("shm_exporter_open_fds", "The exporter's open file descriptors."),
    START_TIME = gauge("shm_exporter_start_time_seconds", "When the exporter started, in Unix time."),
}

pub struct SelfMetrics {
    started: f64,
    meter: Option<Mutex<UsageMeter>>,
    sampler: Arc<Sampler>,
    counts: Mutex<Counts>,
    /// This is `None` if nothing is pushed.
    pushes: Mutex<Option<Pushes>>,
    /// The series of the last scrape, and their table. Making that costs a tenth of a small scrape.
    last_table: Mutex<(Vec<Series>, Arc<SeriesTable>)>,
}

#[derive(Clone, Default)]
struct Counts {
    scrapes: u64,
    scrape_failures: u64,
    passes: u64,
    scan_stats: Option<ScanStats>,
    reloads: u64,
    reload_failures: u64,
    last_reload_failed: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct PushRecord {
    /// The receiver's address, without anything that may be secret.
    pub endpoint: String,
    /// When it ended, in Unix time.
    pub time_seconds: f64,
    pub duration_seconds: f64,
    /// The points that were delivered, of which some may have been rejected.
    pub points: u64,
    pub rejected_points: u64,
    pub retries: u64,
    pub has_failed: bool,
    /// Why it failed, or what the receiver warned of.
    pub error: Option<String>,
}

#[derive(Clone, Default)]
struct Pushes {
    successes: u64,
    failures: u64,
    retries: u64,
    rejected_points: u64,
    last_success: Option<f64>,
    last: Option<PushRecord>,
}

type Series = (&'static Family, Labels);
type Sample = (&'static Family, Labels, Option<Value>);

impl SelfMetrics {
    pub fn new(sampler: Arc<Sampler>) -> Self {
        let meter = Program::myself().map(|myself| UsageMeter::new(Arc::new(myself)));
        Self {
            started: crate::os::clock::unix_seconds(),
            meter: meter.ok().map(Mutex::new),
            sampler,
            counts: Mutex::default(),
            pushes: Mutex::default(),
            last_table: Mutex::default(),
        }
    }

    /// When the daemon started, in Unix time.
    pub fn started(&self) -> f64 {
        self.started
    }

    pub fn count_scrape(&self) {
        self.counts.lock().scrapes += 1;
    }

    pub fn count_scrape_failure(&self) {
        self.counts.lock().scrape_failures += 1;
    }

    pub fn count_pass(&self, scan_stats: ScanStats) {
        let mut counts = self.counts.lock();
        counts.passes += 1;
        counts.scan_stats = Some(scan_stats);
    }

    pub fn count_reload(&self, has_succeeded: bool) {
        let mut counts = self.counts.lock();
        counts.reloads += u64::from(has_succeeded);
        counts.reload_failures += u64::from(!has_succeeded);
        counts.last_reload_failed = !has_succeeded;
    }

    pub fn expect_pushes(&self, are_expected: bool) {
        let mut pushes = self.pushes.lock();
        *pushes = are_expected.then(|| pushes.take().unwrap_or_default());
    }

    pub fn count_push(&self, record: PushRecord) {
        let mut pushes = self.pushes.lock();
        let pushes = pushes.get_or_insert_default();
        if record.has_failed {
            pushes.failures += 1;
        } else {
            pushes.successes += 1;
            pushes.last_success = Some(record.time_seconds);
        }
        pushes.retries += record.retries;
        pushes.rejected_points = pushes
            .rejected_points
            .saturating_add(record.rejected_points);
        pushes.last = Some(record);
    }

    pub fn no_targets_reason(&self) -> Option<Problem> {
        self.counts
            .lock()
            .scan_stats
            .as_ref()?
            .no_targets_reason
            .clone()
    }

    pub fn last_push(&self) -> Option<PushRecord> {
        self.pushes.lock().as_ref()?.last.clone()
    }

    /// Adds the daemon's own series to a snapshot that took `duration` to make.
    pub fn add_to(&self, snapshot: &mut Snapshot, duration: Duration) {
        static SHARED: LazyLock<HashMap<&str, Arc<Family>>> = LazyLock::new(|| {
            FAMILIES
                .iter()
                .map(|&it| (it.name(), Arc::new(it.clone())))
                .collect()
        });
        let samples = self.samples(snapshot, duration);
        let (series, table) = &mut *self.last_table.lock();
        let is_same = |(new, old): (&Sample, &Series)| std::ptr::eq(new.0, old.0) && new.1 == old.1;
        if samples.len() != series.len() || !samples.iter().zip(&*series).all(is_same) {
            *series = samples.iter().map(|it| (it.0, it.1.clone())).collect();
            *table = SeriesTable::of_series(series.iter().map(|it| (&SHARED[it.0.name()], &it.1)));
        }
        let values = Values::from_iter(samples.into_iter().map(|it| it.2));
        snapshot
            .own
            .push(Section::new(Arc::clone(table), Arc::new(values)));
    }

    fn samples(&self, snapshot: &Snapshot, duration: Duration) -> Vec<Sample> {
        let counts = self.counts.lock().clone();
        let scan_stats = counts.scan_stats.as_ref();
        let usage = self
            .meter
            .as_ref()
            .and_then(|meter| meter.lock().measure().ok()?);
        let usage = usage.as_ref();
        let targets = || snapshot.targets.iter();
        let series: usize = targets().map(|target| target.series_count()).sum();
        let plain = [
            (&SERIES, int(series)),
            (&SCRAPES, int(counts.scrapes)),
            (&SCRAPE_FAILURES, int(counts.scrape_failures)),
            (&SCRAPE_DURATION, Some(duration.as_secs_f64().into())),
            (&READ_FAILURES, int(snapshot.read_failures)),
            (&FAULTS, int(memory::faults_survived())),
            (&PANICS, int(panics::caught())),
            (&PASSES, int(counts.passes)),
            (
                &PASS_DURATION,
                scan_stats.map(|it| it.duration.as_secs_f64().into()),
            ),
            (&PROCESSES, scan_stats.and_then(|it| int(it.processes))),
            (&DENIED, scan_stats.and_then(|it| int(it.denied))),
            (&RELOAD_SUCCESSFUL, int(!counts.last_reload_failed)),
            (&CPU, usage.map(|it| it.cpu_seconds.into())),
            (&RESIDENT, usage.and_then(|it| int(it.resident_bytes))),
            (&MEMORY_LIMIT, int(snapshot.memory.limit)),
            (&TARGET_MEMORY, int(snapshot.memory.of_targets)),
            (&TARGET_MEMORY_LIMIT, int(snapshot.memory.limit_of_targets)),
            (&OPEN_FDS, usage.and_then(|it| int(it.open_descriptors?))),
            (
                &START_TIME,
                usage.and_then(|it| Some(it.start_seconds?.into())),
            ),
        ];
        let mut samples = Vec::from(plain.map(|(family, value)| (family, Labels::new(), value)));
        let mut add = |family, name, text: &'static str, value| {
            samples.push((family, vec![label(name, text)], value))
        };
        if let Some(problem) = scan_stats.and_then(|it| it.no_targets_reason.as_ref()) {
            add(&PROBLEM, "reason", problem.reason.as_str(), int(1));
        }
        add(&BUILD, "version", env!("CARGO_PKG_VERSION"), int(1));
        add(&RELOADS, "outcome", "success", int(counts.reloads));
        add(&RELOADS, "outcome", "failure", int(counts.reload_failures));
        for (limit, count) in ["series", "memory"]
            .into_iter()
            .zip(snapshot.memory.limited_targets)
        {
            add(&LIMITED, "limit", limit, int(count));
        }
        for state in State::ALL {
            let count = targets().filter(|target| target.state == state).count();
            add(&TARGETS, "state", state.as_str(), int(count));
        }
        for (clock, tally) in ["watch", "ring"]
            .into_iter()
            .zip(self.sampler.tick_counts())
        {
            add(&SAMPLER_TICKS, "clock", clock, int(tally.ticks));
            add(&SAMPLER_MISSED, "clock", clock, int(tally.missed));
        }
        for (table, number, matches) in snapshot.matches.iter() {
            let labels = vec![label("table", table), label("number", number.to_string())];
            samples.push((&MATCHES, labels, int(matches)));
        }
        if let Some(pushes) = &*self.pushes.lock() {
            let outcome = |text| vec![label("outcome", text)];
            samples.extend([
                (&PUSHES, outcome("success"), int(pushes.successes)),
                (&PUSHES, outcome("failure"), int(pushes.failures)),
                (&PUSH_RETRIES, vec![], int(pushes.retries)),
                (&POINTS_REJECTED, vec![], int(pushes.rejected_points)),
                (&LAST_PUSH, vec![], pushes.last_success.map(Value::from)),
                (
                    &ENDED_TARGETS_LOST,
                    vec![],
                    int(snapshot.ended_targets_lost),
                ),
            ]);
        }
        samples
    }
}

fn int(value: impl TryInto<i64>) -> Option<Value> {
    value.try_into().ok().map(Value::from)
}
