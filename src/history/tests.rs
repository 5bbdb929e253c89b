//! Feeds the history with made-up reads of a process, whose times stand in for the clock.

use std::sync::Arc;
use std::time::Duration;

use super::History;
use crate::model::{Family, Identity, Section, State, TargetInfo, TargetSnapshot, label};
use crate::source::Sources;

struct Fixture {
    history: History,
    sources: Sources,
}

/// Each series is a family's name, the value of its label `group` if it has one, and its value.
fn read(
    id: &str,
    process: u32,
    time: f64,
    series: &[(&'static str, &'static str, f64)],
) -> TargetSnapshot {
    let families = Vec::from_iter(series.iter().map(|it| Arc::new(Family::gauge(it.0, ""))));
    let samples = families
        .iter()
        .zip(series)
        .map(|(family, &(_, group, value))| {
            let labels = Vec::from_iter((!group.is_empty()).then(|| label("group", group)));
            (family, labels, Some(value.into()))
        });
    let info = TargetInfo {
        fingerprint: process.to_string(),
        ..TargetInfo::default()
    };
    TargetSnapshot {
        identity: Arc::new(Identity::new(
            id.into(),
            vec![label("id", id.to_owned())],
            info,
        )),
        state: State::Up,
        problems: Arc::default(),
        sections: smallvec::smallvec![Section::of_samples(samples)],
        time,
        read_time: Duration::ZERO,
        memory_bytes: 0,
        has_needless_renames: false,
    }
}

fn cpu(id: &str, process: u32, time: f64, seconds: f64) -> TargetSnapshot {
    read(id, process, time, &[("process_cpu_seconds", "", seconds)])
}

impl Fixture {
    fn new(max_bytes: usize) -> Self {
        let mut history = History::default();
        history.set_limit(max_bytes);
        Self {
            history,
            sources: Sources::new(Default::default(), Default::default()),
        }
    }

    fn record(&mut self, target: &TargetSnapshot) {
        let service = || Some(Arc::clone(&target.identity));
        self.history.record(target, &self.sources, false, service);
    }

    /// The lines of the first plot, as text in which NaN equals NaN.
    fn lines(&self, id: &str) -> String {
        format!("{:?}", self.history.plots(id, &self.sources)[0].lines)
    }

    /// The kind and the start of each finding, and whether it may be older.
    fn findings(&mut self, target: &TargetSnapshot) -> Vec<(String, f64, bool)> {
        self.record(target);
        let findings = self
            .history
            .condition(target, &self.sources)
            .unwrap()
            .findings;
        findings
            .into_iter()
            .map(|it| (it.kind.into(), it.since.unwrap(), it.may_be_older))
            .collect()
    }
}

#[test]
fn a_rate_skips_early_and_overtaken_reads_and_never_spans_two_processes() {
    let mut fixture = Fixture::new(1 << 20);
    for (process, time, seconds) in [
        (1, 0.0, 8.0),
        (1, 1.0, 9.0),
        (1, 5.0, 13.0),
        (1, 0.2, 8.2),
        (2, 10.0, 20.0),
        (2, 20.0, 25.0),
    ] {
        fixture.record(&cpu("a", process, time, seconds));
    }
    assert_eq!(
        fixture.lines("a"),
        r#"[("all threads", [NaN, 1.0, NaN, NaN, 0.5])]"#
    );
}

#[test]
fn thread_groups_share_the_cpu_of_every_point_since_they_were_last_refreshed() {
    let mut fixture = Fixture::new(1 << 20);
    for (time, all, busy, calm) in [
        (0.0, 0.0, 0.0, 0.0),
        (5.0, 10.0, 0.0, 0.0),
        (10.0, 20.0, 15.0, 5.0),
        (15.0, 25.0, 15.0, 5.0),
    ] {
        const GROUPS: &str = "shm_target_thread_cpu_seconds";
        let series = [
            ("process_cpu_seconds", "", all),
            (GROUPS, "calm", calm),
            (GROUPS, "busy", busy),
            (GROUPS, "idle", 0.0),
        ];
        fixture.record(&read("a", 1, time, &series));
    }
    assert_eq!(
        fixture.lines("a"),
        r#"[("all threads", [NaN, 2.0, 2.0, 1.0]), ("busy", [NaN, 1.5, 1.5, NaN]), ("calm", [NaN, 0.5, 0.5, NaN])]"#
    );
}

#[test]
fn a_finding_keeps_its_start_across_a_short_gap_only() {
    let mut fixture = Fixture::new(1 << 20);
    let mut at = |time, stopped| {
        fixture.findings(&read("a", 1, time, &[("shm_target_stopped", "", stopped)]))
    };
    assert_eq!(at(0.0, 1.0), [("frozen".into(), 0.0, true)]);
    assert_eq!(at(100.0, 0.0), []);
    assert_eq!(at(110.0, 1.0), [("frozen".into(), 0.0, true)]);
    assert_eq!(at(120.0, 0.0), []);
    assert_eq!(at(160.0, 1.0), [("frozen".into(), 160.0, false)]);
}

#[test]
fn a_finding_of_a_plot_needs_ten_seconds_and_ends_with_the_minutes_mean() {
    let mut fixture = Fixture::new(1 << 20);
    let mut found = Vec::new();
    for time in (0..100).step_by(5).map(f64::from) {
        let periods = [
            ("shm_target_cpu_throttled_periods", "", time.min(30.0)),
            ("shm_target_cpu_periods", "", time),
        ];
        found.extend(
            fixture
                .findings(&read("a", 1, time, &periods))
                .iter()
                .map(|_| time),
        );
    }
    assert_eq!((found[0], found[found.len() - 1]), (10.0, 55.0));
}

#[test]
fn it_holds_fifteen_minutes_within_its_memory_however_many_targets_there_are() {
    for (targets, max_bytes, points) in [
        (1, 1 << 20, 181..=181),
        (1, 1000, 25..=75),
        (1000, 1 << 20, 16..=17),
    ] {
        let mut fixture = Fixture::new(max_bytes);
        for time in (0..1500).step_by(5).map(f64::from) {
            for id in (0..targets).map(|it: u32| it.to_string()) {
                if fixture.history.is_due(&id, time) {
                    fixture.record(&cpu(&id, 1, time, time));
                }
            }
            assert!(fixture.history.heap_bytes() <= max_bytes);
        }
        let times = &fixture.history.plots("0", &fixture.sources)[0].times;
        assert!(points.contains(&times.len()), "{}", times.len());
    }
}

#[test]
fn an_ended_service_keeps_its_plots_through_a_flood_of_jobs_until_it_is_forgotten() {
    let mut fixture = Fixture::new(1 << 20);
    for time in [0.0, 5.0, 10.0] {
        fixture.record(&cpu("died", 1, time, time));
    }
    for job in 0..500 {
        fixture.record(&cpu(&job.to_string(), 1, 20.0, 0.0));
    }
    fixture.history.prune(1e6, |_| false, |_| Some(false));
    assert_eq!(
        fixture.lines("died"),
        r#"[("all threads", [NaN, 1.0, 1.0])]"#
    );
    assert_eq!(fixture.history.last_processes().len(), 64);
    fixture.history.prune(1e6, |_| false, |_| None);
    assert_eq!(fixture.history.heap_bytes(), 0);
}

#[test]
fn a_restart_still_breaks_the_lines_after_they_are_thinned_out() {
    let mut fixture = Fixture::new(600);
    for time in (0..500).step_by(5).map(f64::from) {
        let process = if time < 470.0 { 1 } else { 2 };
        fixture.record(&read(
            "a",
            process,
            time,
            &[("process_resident_memory_bytes", "", process.into())],
        ));
    }
    assert!(
        fixture.lines("a").contains("1.0, NaN, 2.0"),
        "{}",
        fixture.lines("a")
    );
}
