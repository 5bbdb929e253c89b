use std::fs::{self, File};
use std::process::{Child, Command};

use parking_lot::RwLockReadGuard;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::isolation::HOST;
use super::{Scrape, binary, eventually, scratch};

pub const OPENMETRICS: &str = "application/openmetrics-text;version=1.0.0";

pub struct Daemon {
    child: Child,
    directory: TempDir,
    pub address: String,
    _host: RwLockReadGuard<'static, ()>,
}

pub struct Reply {
    pub status: u16,
    headers: ureq::http::HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().unwrap())
    }

    pub fn text(self) -> String {
        String::from_utf8(self.body).unwrap()
    }
}

/// `None` if nothing listens there.
pub fn get(url: &str, headers: &[(&str, &str)]) -> Option<Reply> {
    let config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None);
    let mut request = config.build().new_agent().get(url);
    for &(name, value) in headers {
        request = request.header(name, value);
    }
    let (head, mut body) = request.call().ok()?.into_parts();
    Some(Reply {
        status: head.status.as_u16(),
        headers: head.headers,
        body: body.with_config().limit(1 << 30).read_to_vec().unwrap(),
    })
}

impl Daemon {
    /// With the defaults, but for more frequent passes.
    pub fn start() -> Self {
        Self::with_config("discovery.interval = \"100ms\"")
    }

    pub fn with_config(config: &str) -> Self {
        Self::with_command(Command::new(binary()), config)
    }

    /// It logs at the debug level, unless `command` chooses another.
    pub fn with_command(mut command: Command, config: &str) -> Self {
        let directory = scratch();
        fs::write(directory.path().join("config.toml"), config).unwrap();
        if command.get_args().all(|it| it != "--log.level") {
            command.args(["--log.level", "debug"]);
        }
        command
            .args([
                "--web.listen-address",
                "127.0.0.1:0",
                "--log.format",
                "json",
                "--config",
            ])
            .arg(directory.path().join("config.toml"))
            .stderr(File::create(directory.path().join("log")).unwrap());
        let mut daemon = Self {
            _host: HOST.read_recursive(),
            child: command.spawn().unwrap(),
            directory,
            address: String::new(),
        };
        let first = eventually("the daemon logs", || {
            Some(daemon.log().split_once('\n')?.0.to_owned())
        });
        let first: serde_json::Value = serde_json::from_str(&first).expect(&first);
        daemon.address = first["address"].as_str().unwrap().into();
        daemon
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// A number from the daemon's `status` or `io` file in `/proc`. Memory is in KiB there.
    pub fn kernel_count(&self, file: &str, field: &str) -> usize {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.pid())).unwrap();
        let (_, rest) = text.split_once(&format!("{field}:")).unwrap();
        rest.split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.directory.path().join("log")).unwrap()
    }

    pub fn get(&self, path: &str, headers: &[(&str, &str)]) -> Reply {
        get(&format!("http://{}{path}", self.address), headers).expect("the daemon has died")
    }

    /// Every scrape of every test goes through the strict OpenMetrics parser.
    #[track_caller]
    pub fn scrape(&self) -> Scrape {
        let reply = self.get("/metrics", &[("accept", OPENMETRICS)]);
        assert_eq!(reply.status, 200);
        let body = reply.text();
        assert!(
            !body.contains("EXAMPLE") && !self.log().contains("EXAMPLE"),
            "a secret got out"
        );
        Scrape::parse("openmetrics", &body)
    }

    /// Every target in `/api/targets`, whether it is served or not.
    #[track_caller]
    pub fn targets(&self) -> Vec<serde_json::Value> {
        let reply = self.get("/api/targets", &[]);
        assert_eq!(reply.status, 200);
        let report: serde_json::Value = serde_json::from_slice(&reply.body).unwrap();
        report["targets"].as_array().unwrap().clone()
    }

    /// Waits until the process has a finding of this kind, and returns its text.
    #[track_caller]
    pub fn await_finding(&self, pid: u32, kind: &str) -> String {
        eventually(&format!("it is found to be {kind}"), || {
            let target = self.targets().into_iter().find(|it| it["pid"] == pid)?;
            let finding = target["findings"]
                .as_array()?
                .iter()
                .find(|it| it["kind"] == kind)?;
            finding["text"].as_str().map(Into::into)
        })
    }

    /// The process's series in one scrape.
    pub fn process(&self, pid: u32) -> Option<Scrape> {
        self.scrape().target("pid", pid)
    }

    /// The first scrape that has the process, whatever it says.
    #[track_caller]
    pub fn first_scrape_of(&self, pid: u32) -> Scrape {
        eventually("the process is served", || self.process(pid))
    }

    /// On a busy machine the first read of a process's memory can outlast a scrape, which then says `timeout`.
    #[track_caller]
    pub fn await_process(&self, pid: u32) -> Scrape {
        eventually("the process is served", || {
            self.process(pid)
                .filter(|it| !it.reasons().contains(&"timeout"))
        })
    }

    /// Waits until the process has these values, and returns all of its series then.
    #[track_caller]
    pub fn await_values(&self, pid: u32, expected: &[(&str, f64)]) -> Scrape {
        let has_all = |scrape: &Scrape| {
            expected
                .iter()
                .all(|&(series, value)| scrape.get(series) == Some(value))
        };
        eventually(&format!("it has {expected:?}"), || {
            self.process(pid).filter(has_all)
        })
    }

    /// Waits until a series of the service of this name has this value, and returns all of its series then.
    #[track_caller]
    pub fn await_value(&self, service: &str, series: &str, value: f64) -> Scrape {
        eventually(&format!("{series} of {service} is {value}"), || {
            Some(self.scrape().service(service)).filter(|it| it.get(series) == Some(value))
        })
    }

    /// Returns once a whole pass of discovery has run since the call.
    #[track_caller]
    pub fn await_pass(&self) {
        self.await_next("finished a discovery pass", |_| true);
    }

    /// Returns once the sampler has read all that changed before the call. The daemon must log at
    /// the trace level, and see no other test's regions, which may never stand still.
    #[track_caller]
    pub fn await_sampler(&self) {
        self.await_next("finished a sampler tick", |tick| tick["unread"] == 0);
    }

    /// Watches the log, since a scrape would read the targets and so change the state under test.
    #[track_caller]
    fn await_next(&self, message: &str, is_wanted: impl Fn(&serde_json::Value) -> bool) {
        // The first line to come may be about work that began before the call.
        let earlier = self.log().matches(message).count() + 1;
        eventually(&format!("it has {message}"), || {
            let log = self.log();
            let lines = log.lines().filter(|it| it.contains(message)).skip(earlier);
            // The last line may be half written.
            lines
                .filter_map(|line| serde_json::from_str(line).ok())
                .find(&is_wanted)
        });
    }

    pub fn write_config(&self, config: &str) {
        fs::write(self.directory.path().join("config.toml"), config).unwrap();
    }

    /// Returns once the daemon has taken or refused `config`.
    pub fn reload(&self, config: &str) {
        let reloads = || {
            self.scrape()
                .named("shm_exporter_config_reloads_total")
                .map(|it| it.value)
                .sum::<f64>()
        };
        let before = reloads();
        self.write_config(config);
        self.signal(Signal::HUP);
        eventually("it has reloaded", || (reloads() > before).then_some(()));
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn await_exit(&mut self) -> Option<i32> {
        eventually("the daemon exits", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
