//! Tests single cases: how a push is cut, which sums it has, and what is remembered after it.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use super::harness::{Answer, Daemon, Received, pool};
use crate::model::{Buckets, Distribution, Family, State, TargetInfo, TargetSnapshot, Value};

static JOBS: LazyLock<Arc<Family>> = LazyLock::new(|| Arc::new(Family::counter("jobs", "Jobs.")));
static WAIT: LazyLock<Arc<Family>> =
    LazyLock::new(|| Arc::new(Family::histogram("wait", "Waits.")));

/// Reads a target whose counters all have the same total.
fn counters(daemon: &mut Daemon, info: &TargetInfo, series: usize, total: i64) -> TargetSnapshot {
    daemon.read(
        info,
        (0..series).map(|it| (&*JOBS, it.to_string(), total.into())),
    )
}

fn push_counters(daemon: &mut Daemon, info: &TargetInfo, series: usize, total: i64) -> u64 {
    let target = counters(daemon, info, series, total);
    daemon.push(vec![target]).iter().map(|it| it.value).sum()
}

/// Pushes each value in turn, as one series of a target that started at the time 1001.
fn push_histograms(temporality: &str, values: impl IntoIterator<Item = Value>) -> Vec<Received> {
    let mut daemon = Daemon::new(temporality);
    let push = |value| {
        let target = daemon.read(&pool("shop", 1001), [(&*WAIT, "a".into(), value)]);
        daemon.push(vec![target])
    };
    values.into_iter().flat_map(push).collect()
}

fn histogram(bounds: &[f64], counts: &[u64], sum: f64) -> Value {
    Distribution::counted(
        Buckets::published(bounds.into()).unwrap(),
        counts.into(),
        sum,
    )
    .into()
}

#[test]
fn one_metric_is_cut_into_full_requests_of_at_most_a_mebibyte() {
    const SERIES: usize = 100_000;
    let mut daemon = Daemon::new("cumulative");
    let target = counters(&mut daemon, &pool("shop", 1001), SERIES, 1);
    let points = daemon.push(vec![target]);
    assert!(points.iter().all(|it| it.name == "jobs_total"));
    let distinct = BTreeSet::from_iter(points.iter().map(|it| &it.series));
    assert_eq!([points.len(), distinct.len()], [SERIES; 2]);
    let (last, others) = daemon.receiver.requests.split_last().unwrap();
    assert!(others.len() >= 4 && last.0 + 5 <= 1 << 20);
    assert!(
        others
            .iter()
            .all(|it| (1023 << 10..=1 << 20).contains(&(it.0 + 5)))
    );
}

#[test]
fn a_point_that_fits_in_no_request_goes_alone() {
    let mut daemon = Daemon::new("cumulative");
    let labels = ["a".into(), "b".repeat(2 << 20), "c".into(), "d".into()];
    let target = daemon.read(&pool("shop", 1001), labels.map(|it| (&*JOBS, it, 1.into())));
    daemon.push(vec![target]);
    assert!(daemon.receiver.requests.iter().map(|it| it.1).eq([1, 1, 2]));
}

#[test]
fn each_delta_follows_the_answer_to_its_own_request() {
    use Answer::*;
    const SERIES: usize = 300;
    for answers in [
        &[Refuse][..],
        &[Accept, Refuse],
        &[Accept, Hang],
        &[Accept, Retry, Retry, Retry],
    ] {
        let (mut daemon, shop) = (Daemon::new("delta"), pool("shop", 1001));
        daemon.max_request = 5000;
        daemon.receiver.answers.extend(answers);
        let mut sums = [0; SERIES];
        for is_whole in [false, true] {
            let target = counters(&mut daemon, &shop, SERIES, 5);
            let points = daemon.push(vec![target]);
            assert!(!points.is_empty() && (points.len() == SERIES) == is_whole);
            for point in points {
                sums[point.series.parse::<usize>().unwrap()] += point.value;
            }
        }
        assert_eq!(sums, [5; SERIES], "{answers:?}");
    }
}

#[test]
fn a_sum_that_falls_or_is_not_finite_is_left_out_and_is_no_reset() {
    let totals = [
        (10, 10.0),
        (11, 8.0),
        (12, 9.0),
        (13, 12.0),
        (14, f64::NAN),
        (15, f64::NAN),
    ];
    let summaries = totals.map(|(count, sum)| Value::Observations { sum, count });
    let histograms = totals.map(|(count, sum)| histogram(&[5.0], &[count as u64, 0], sum));
    for values in [summaries, histograms] {
        let points = push_histograms("cumulative", values.clone());
        assert!(
            points
                .iter()
                .map(|it| (it.start, it.value))
                .eq((10..=15).map(|it| (1001, it)))
        );
        let sums = Vec::from_iter(points.iter().map(|it| it.sum));
        assert_eq!(sums, [Some(10.0), None, None, Some(12.0), None, None]);

        let points = push_histograms("delta", values);
        assert!(points.iter().map(|it| it.value).eq([10, 1, 1, 1, 1, 1]));
        let sums = Vec::from_iter(points.iter().map(|it| it.sum));
        assert_eq!(sums, [Some(10.0), None, Some(1.0), Some(3.0), None, None]);
    }
}

#[test]
fn a_histogram_with_a_negative_bound_has_no_sum() {
    for temporality in ["cumulative", "delta"] {
        let points = push_histograms(temporality, [histogram(&[-1.0, 1.0], &[0, 3, 0], 2.0)]);
        assert_eq!((points[0].value, points[0].sum), (3, None));
    }
}

#[test]
fn a_new_bound_is_no_reset_and_a_bucket_that_falls_is() {
    let values = [
        histogram(&[2.0], &[10, 20], 90.0),
        histogram(&[1.0, 2.0], &[3, 10, 21], 95.0),
        histogram(&[1.0, 2.0], &[0, 50, 0], 100.0),
    ];
    let buckets = Vec::from_iter(
        push_histograms("delta", values)
            .into_iter()
            .map(|it| it.buckets),
    );
    assert_eq!(buckets, [&[10, 20][..], &[3, 0, 1], &[0, 50, 0]]);
}

#[test]
fn a_pool_that_is_back_goes_on_from_its_totals_or_else_from_a_baseline() {
    const SERIES: usize = 100;
    // The totals take about 6 KB, and those that have gone may take a 64th of the limit.
    for (seconds_away, memory_limit, first_delta) in
        [(3500, 1 << 20, 7), (3700, 1 << 20, 0), (0, 1 << 18, 0)]
    {
        let (mut daemon, shop) = (Daemon::new("delta"), pool("shop", 1001));
        daemon.memory_limit = memory_limit;
        assert_eq!(
            push_counters(&mut daemon, &shop, SERIES, 100),
            100 * SERIES as u64
        );
        daemon.now += seconds_away;
        daemon.push(Vec::new());
        let deltas = [107, 108].map(|total| push_counters(&mut daemon, &shop, SERIES, total));
        assert_eq!(deltas, [first_delta, 1].map(|it| it * SERIES as u64));
    }
}

#[test]
fn an_old_total_is_a_baseline_even_if_its_target_was_down_at_the_first_push() {
    let (mut daemon, shop) = (Daemon::new("delta"), pool("shop", 500));
    let mut down = counters(&mut daemon, &shop, 0, 0);
    down.state = State::Down;
    daemon.push(vec![down]);
    assert_eq!(
        [100, 103].map(|total| push_counters(&mut daemon, &shop, 1, total)),
        [0, 3]
    );
}

#[test]
fn a_target_that_ends_just_after_the_snapshot_is_counted_once() {
    let (mut daemon, shop) = (Daemon::new("delta"), pool("shop", 1001));
    let [live, last] = [100, 110].map(|total| counters(&mut daemon, &shop, 1, total));
    daemon.ended.push(last);
    assert!(daemon.push(vec![live]).iter().map(|it| it.value).eq([110]));
}
