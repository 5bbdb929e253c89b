//! A server's CPU time and memory, as the kernel counts them.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

pub struct Server {
    child: Child,
    url: String,
    client: ureq::Agent,
    config: Option<NamedTempFile>,
}

impl Server {
    /// Returns once it has settled: at first it looks at every process in every pass.
    pub fn daemon(config: &str) -> Self {
        let daemon = Self::new_daemon(config);
        std::thread::sleep(Duration::from_secs(crate::full_or_quick(11, 1)));
        daemon
    }

    pub fn new_daemon(config: &str) -> Self {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, config).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_shm_exporter"));
        command
            .args([
                "--web.listen-address",
                "127.0.0.1:0",
                "--log.format",
                "json",
                "--config",
            ])
            .arg(file.path());
        let mut daemon = Self::start(command);
        daemon.config = Some(file);
        daemon
    }

    pub fn reload(&self, config: &str) {
        fs::write(self.config.as_ref().unwrap(), config).unwrap();
        self.signal(Signal::HUP);
    }

    pub fn targets(&self) -> usize {
        self.scrape_text().matches("\nshm_target_up").count()
    }

    pub fn assert_targets(&self, count: usize) {
        assert_eq!(
            self.targets(),
            count,
            "other programs would be measured too; scripts/bench hides them"
        );
    }

    /// The first line on its standard error must be JSON with its `address`.
    pub fn start(mut command: Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
        let first: serde_json::Value = serde_json::from_str(&log.next().unwrap().unwrap()).unwrap();
        std::thread::spawn(move || log.count());
        Self {
            child,
            config: None,
            url: format!("http://{}/metrics", first["address"].as_str().unwrap()),
            client: ureq::Agent::config_builder()
                .proxy(None)
                .build()
                .new_agent(),
        }
    }

    /// OpenMetrics over a kept connection, as Prometheus asks for it.
    fn scrape(&self, gzip: bool) -> Vec<u8> {
        let request = (self.client.get(&self.url))
            .header("accept", "application/openmetrics-text;version=1.0.0")
            .header("accept-encoding", if gzip { "gzip" } else { "identity" });
        let mut body = request.call().unwrap().into_body();
        body.with_config().limit(1 << 30).read_to_vec().unwrap()
    }

    pub fn get(&self, path: &str) -> Vec<u8> {
        let request = self.client.get(self.url.replace("/metrics", path));
        let mut body = request.call().unwrap().into_body();
        body.with_config().limit(1 << 30).read_to_vec().unwrap()
    }

    pub fn scrape_text(&self) -> String {
        String::from_utf8(self.scrape(false)).unwrap()
    }

    /// Of the threads whose names start with `thread`, while `work` runs.
    pub fn share_of_a_core(&self, thread: &str, work: impl FnOnce()) -> f64 {
        let (before, started) = (self.cpu_time(thread), Instant::now());
        work();
        (self.cpu_time(thread) - before).div_duration_f64(started.elapsed())
    }

    /// `field` is one of `/proc/<pid>/status`.
    pub fn mebibytes(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        first_number(status.split_once(field).unwrap().1) as f64 / 1024.0
    }

    pub fn cpu_time(&self, thread: &str) -> Duration {
        cpu_time(self.child.id(), thread)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

/// User and system time to the nanosecond, of the threads whose names start with `thread`.
pub fn cpu_time(pid: u32, thread: &str) -> Duration {
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let nanoseconds = tasks.flatten().filter_map(|task| {
        let read = |name| fs::read_to_string(task.path().join(name)).ok();
        read("comm").filter(|name| name.starts_with(thread))?;
        Some(first_number(&read("schedstat")?))
    });
    Duration::from_nanos(nanoseconds.sum())
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

/// For each case the median of several rounds, in which the cases take turns.
pub fn medians<const N: usize>(round: impl FnMut() -> [f64; N]) -> [f64; N] {
    medians_of(7, round)
}

fn medians_of<const N: usize>(rounds: usize, mut round: impl FnMut() -> [f64; N]) -> [f64; N] {
    let rounds = Vec::from_iter((0..crate::full_or_quick(rounds, 1)).map(|_| round()));
    std::array::from_fn(|case| {
        let mut figures = Vec::from_iter(rounds.iter().map(|round| round[case]));
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    })
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

/// In milliseconds. Each case is a server, and whether it compresses.
pub fn cpu_per_scrape<const N: usize>(cases: [(&Server, bool); N], scrapes: usize) -> [f64; N] {
    // On a shared host the speed of memory drifts within seconds, so the rounds must span several.
    medians_of(41, || {
        cases.map(|(server, gzip)| {
            let before = server.cpu_time("");
            (0..scrapes).for_each(|_| drop(server.scrape(gzip)));
            millis(server.cpu_time("") - before) / scrapes as f64
        })
    })
}

fn first_number(text: &str) -> u64 {
    text.split_whitespace().next().unwrap().parse().unwrap()
}
