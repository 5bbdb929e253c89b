//! What is remembered of one service, and its series.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use super::exit_reason::ExitReason;
use crate::model::{
    Family, Identity, LabelText, Section, SeriesTable, Value, Values, render_label,
};
use crate::os::clock;

crate::model::families! {
    FAMILIES:
    RUNNING = gauge("shm_target_running", "The service's processes. It is 0 after the last has ended."),
    EXPECTED = gauge("shm_target_expected", "How many processes should run, as `expect` says."),
    STARTS = counter("shm_target_starts", "The service's processes that have started since the exporter did."),
    EXITS = counter("shm_target_exits", "The service's processes that have ended, by reason: ok, error, signal, oom or unknown."),
    LAST_RUN = gauge("shm_target_last_run_seconds", "How long the process that ended last had run, with the reason of its exit."),
}

static SHARED: LazyLock<[Arc<Family>; 5]> = LazyLock::new(|| {
    [&RUNNING, &EXPECTED, &STARTS, &EXITS, &LAST_RUN].map(|it| Arc::new(it.clone()))
});

pub struct Service {
    pub identity: Arc<Identity>,
    pub counts: Counts,
    /// When its counts were zero, in Unix time.
    pub created: f64,
    /// When it last had a process.
    pub last_active: Instant,
    pub failures: Option<FailureRun>,
    /// How many of its processes have ended and were not replaced yet, and how many were.
    pub unreplaced: u32,
    pub restarts: u32,
}

/// Exits in a row, none of them known to be clean. After the first, only those of processes that started since count.
#[derive(Clone, Copy)]
pub struct FailureRun {
    pub count: u32,
    pub first: Instant,
    pub last: Instant,
}

impl FailureRun {
    /// A run ends after this long without an exit.
    pub const GAP: Duration = Duration::from_secs(600);
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub running: u32,
    pub expected: Option<u32>,
    pub starts: u32,
    /// In the order of `ExitReason::ALL`.
    pub exits: [u32; ExitReason::ALL.len()],
    pub last_run: Option<(ExitReason, Duration)>,
}

impl Service {
    pub fn new(identity: &Identity) -> Self {
        Self {
            identity: Arc::new(identity.clone()),
            counts: Counts::default(),
            created: clock::unix_seconds(),
            last_active: clock::now(),
            failures: None,
            unreplaced: 0,
            restarts: 0,
        }
    }

    pub fn count_start(&mut self) {
        self.counts.starts += 1;
        if self.unreplaced > 0 {
            self.unreplaced -= 1;
            self.restarts += 1;
        }
    }

    pub fn count_exit(&mut self, reason: ExitReason, run_time: Duration) {
        self.counts.exits[reason as usize] += 1;
        self.counts.last_run = Some((reason, run_time));
        self.last_active = clock::now();
        let run = self
            .failures
            .filter(|it| clock::since(it.last) < FailureRun::GAP);
        // Processes that are killed together were never restarted. An exit is noticed a little late, hence the second.
        let is_successor =
            |run: FailureRun| run_time <= clock::since(run.first) + Duration::from_secs(1);
        self.failures = (reason != ExitReason::Ok).then(|| FailureRun {
            count: run.map_or(1, |it| it.count.saturating_add(is_successor(it).into())),
            first: run.map_or(clock::now(), |it| it.first),
            last: clock::now(),
        });
    }

    /// Whether nothing keeps it from being forgotten.
    pub fn has_ended(&self) -> bool {
        self.counts.running == 0 && self.counts.expected.is_none()
    }

    pub fn is_missing(&self) -> bool {
        self.counts.running == 0 && self.counts.expected > Some(0)
    }
}

/// The series of all services. They carry their labels themselves, since they belong to no target.
pub fn section_of<'a>(services: impl Iterator<Item = &'a Service> + Clone) -> Section {
    type Series = fn(&Counts) -> Vec<(Option<ExitReason>, Value)>;
    fn int(count: u32) -> Value {
        i64::from(count).into()
    }
    let series: [Series; 5] = [
        |it| vec![(None, int(it.running))],
        |it| Vec::from_iter(it.expected.map(|count| (None, int(count)))),
        |it| vec![(None, int(it.starts))],
        // Every reason has its series from the start, so that a query sees the first exit as an increase.
        |it| {
            Vec::from(ExitReason::ALL.map(|reason| (Some(reason), int(it.exits[reason as usize]))))
        },
        |it| {
            Vec::from_iter(
                it.last_run.map(|(reason, time)| {
                    (Some(reason), (time.as_millis() as f64 / 1000.0).into())
                }),
            )
        },
    ];
    let (mut table, mut values, mut starts) = (SeriesTable::default(), Vec::new(), Vec::new());
    for (family, series) in SHARED.iter().zip(series) {
        for service in services.clone() {
            for (reason, value) in series(&service.counts) {
                let mut labels = service.identity.rendered_labels.clone();
                if let Some(reason) = reason {
                    render_label(&mut labels, "reason", reason.as_str());
                }
                table.push(family, LabelText(&labels), values.len(), false);
                values.push(Some(value));
                starts.push(service.created);
            }
        }
    }
    let mut values = Values::from_iter(values);
    (0..)
        .zip(starts)
        .for_each(|(index, it)| values.set_start(index, Some(it)));
    Section::new(table.intern(), Arc::new(values))
}
