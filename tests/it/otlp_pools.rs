//! Tests pushes of Python pools that restart, or have a very large metric.

use std::fs;
use std::path::Path;

use crate::support::*;

/// A master with one worker, which answers each line after running it as Python.
const SERVER: &str = "
import os, sys, prometheus_client as client
jobs = client.Counter('jobs', 'Jobs.')
if os.fork():
    os.wait()
else:
    for line in sys.stdin:
        exec(line)
        print('done', flush=True)
";

/// A daemon that pushes only when it is asked to.
struct Setup {
    daemon: Daemon,
    receiver: Receiver,
    config: String,
    directory: tempfile::TempDir,
    pushes: usize,
}

impl Setup {
    fn new(temporality: &str) -> Self {
        Self::with_directory(temporality, scratch(), "")
    }

    fn with_directory(temporality: &str, directory: tempfile::TempDir, discovery: &str) -> Self {
        let mut receiver = Receiver::start(&[]);
        let config = format!(
            "discovery.interval = '100ms'\n{discovery}\n\
             [otlp]\nendpoint = 'http://{}'\nprotocol = 'grpc'\ninterval = '1h'\ntemporality = '{temporality}'",
            receiver.address("grpc")
        );
        let daemon = Daemon::with_config(&config);
        receiver.await_requests(1);
        Self {
            daemon,
            receiver,
            config,
            directory,
            pushes: 1,
        }
    }

    fn path(&self) -> &Path {
        self.directory.path()
    }

    fn is_served(&self) -> bool {
        self.daemon
            .scrape()
            .target("path", self.path().display())
            .is_some()
    }

    fn start_pool(&self, code: &str) -> Program {
        let mut python = tool("python3");
        python
            .args(["-c", SERVER])
            .env("PROMETHEUS_MULTIPROC_DIR", self.path());
        let mut pool = Program::spawn(python);
        pool.ask(code);
        eventually("the pool is found", || self.is_served().then_some(()));
        pool
    }

    fn empty_directory(&self) {
        for entry in fs::read_dir(self.path()).unwrap() {
            fs::remove_file(entry.unwrap().path()).unwrap();
        }
    }

    /// A change of the options starts a push at once.
    fn push(&mut self) {
        self.pushes += 1;
        self.daemon.reload(&format!(
            "{}\ntimeout = '{}s'",
            self.config,
            60 + self.pushes
        ));
        eventually("the push has ended", || {
            let pushes = self
                .daemon
                .scrape()
                .value("shm_exporter_otlp_pushes_total{success}");
            (pushes == self.pushes as f64).then_some(())
        });
    }

    fn points(&mut self, name: &str) -> Vec<Point> {
        let path = self.path().display().to_string();
        let requests = self.receiver.requests();
        let resources = requests.iter().flat_map(Request::resources);
        let of_pool = resources.filter(|it| it.attributes.get("file.path") == Some(&path));
        of_pool
            .flat_map(|it| it.points)
            .filter(|it| it.name == name)
            .collect()
    }
}

/// One run counts 100, is pushed, counts 10 and ends. The next run counts `more`.
fn restart(temporality: &str, is_emptied: bool, spans_a_push: bool, more: u32) -> Vec<Point> {
    let mut setup = Setup::new(temporality);
    let mut first = setup.start_pool("jobs.inc(100)");
    setup.push();
    first.ask("jobs.inc(10)");
    first.finish();
    eventually("the pool has gone", || (!setup.is_served()).then_some(()));
    if spans_a_push {
        setup.push();
        setup.push();
    }
    if is_emptied {
        setup.empty_directory();
    }
    let _second = setup.start_pool(&format!("jobs.inc({more})"));
    setup.push();
    setup.points("jobs_total")
}

#[test]
#[ignore = "slow"]
fn the_deltas_of_a_pool_that_restarts_count_each_increment_once() {
    for (is_emptied, more) in [(false, 7), (true, 500)] {
        for spans_a_push in [false, true] {
            let points = restart("delta", is_emptied, spans_a_push, more);
            let deltas = Vec::from_iter(points.iter().map(|it| it.value));
            assert_eq!(
                deltas,
                [100.0, 10.0, more.into()],
                "{is_emptied} {spans_a_push}"
            );
            assert!(points.windows(2).all(|it| it[0].time <= it[1].start));
        }
    }
}

#[test]
#[ignore = "slow"]
fn a_pool_that_restarts_gets_a_new_start_only_if_it_is_emptied() {
    for (is_emptied, more, total) in [(false, 7, 117.0), (true, 7, 7.0), (true, 500, 500.0)] {
        let points = restart("cumulative", is_emptied, true, more);
        let [first, ended, second] = <[_; 3]>::try_from(points).unwrap();
        assert_eq!(
            [first.value, ended.value, second.value],
            [100.0, 110.0, total]
        );
        assert_eq!(first.start, ended.start);
        match is_emptied {
            true => assert!(second.start > ended.time),
            false => assert_eq!(second.start, first.start),
        }
    }
}

/// A listed directory stays one target, as does a pool that restarts between two passes of discovery.
#[test]
fn a_pool_that_is_emptied_while_it_is_read_counts_anew() {
    let directory = scratch();
    let listed = format!("discovery.directories = [{:?}]", directory.path());
    let mut setup = Setup::with_directory("delta", directory, &listed);
    let mut first = setup.start_pool("jobs.inc(100)");
    setup.push();
    first.finish();
    setup.empty_directory();
    let _second = setup.start_pool("jobs.inc(500)");
    setup.push();
    let deltas = setup.points("jobs_total").into_iter().map(|it| it.value);
    assert_eq!(
        Vec::from_iter(deltas.filter(|&it| it > 0.0)),
        [100.0, 500.0]
    );
}

/// The receiver is a gRPC server with the default limit of 4 MiB.
#[test]
fn a_metric_of_over_four_mebibytes_arrives_whole() {
    const SERIES: usize = 3000;
    let mut setup = Setup::new("cumulative");
    let _pool = setup.start_pool(&format!(
        "big = client.Counter('big', 'Big.', ['key']); [big.labels(str(it).zfill(1500)).inc() for it in range({SERIES})]"
    ));
    setup.push();
    assert_eq!(setup.points("big_total").len(), SERIES);
    let sizes = Vec::from_iter(setup.receiver.requests().iter().map(|it| it.size));
    assert!(sizes.iter().sum::<usize>() > 4 << 20 && sizes.iter().all(|&it| it <= 1 << 20));
}
