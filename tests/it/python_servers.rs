//! Python's servers as operators run them: their names, their labels, their masters, and cleaners of their files.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::support::*;

const APPLICATION: &str = "from prometheus_client import Counter
HITS = Counter('hits', 'Hits.', ['pod', 'user'])
HITS.labels('p', 'u').inc()
def app(*_): pass
def __getattr__(name):
    if name != 'celery': raise AttributeError(name)
    return __import__('celery').Celery()";

/// It ends its workers too.
struct Server(Option<Background>, TempDir);

impl Server {
    /// Runs a script or a module, with `shop.py` and `spawner.py` in its working directory.
    fn start(arguments: &str, variables: &[(&str, &str)]) -> Self {
        let directory = scratch();
        fs::create_dir(directory.path().join("pool")).unwrap();
        fs::write(directory.path().join("shop.py"), APPLICATION).unwrap();
        fs::copy(
            project("tests/programs/spawner.py"),
            directory.path().join("spawner.py"),
        )
        .unwrap();
        let mut command = tool("python3");
        command
            .args(arguments.split(' '))
            .current_dir(&directory)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command
            .env("PROMETHEUS_MULTIPROC_DIR", directory.path().join("pool"))
            .envs(variables.iter().copied());
        Self(Some(Background::start(command.process_group(0))), directory)
    }

    fn gunicorn(variables: &[(&str, &str)]) -> Self {
        Self::start(
            "-m gunicorn -w 2 --no-control-socket -b 127.0.0.1:0 shop:app",
            variables,
        )
    }

    fn scrape(&self, daemon: &Daemon) -> Option<Scrape> {
        daemon
            .scrape()
            .target("path", self.1.path().join("pool").display())
    }

    fn await_workers(&self, daemon: &Daemon) -> Scrape {
        eventually("both workers count", || {
            self.scrape(daemon)
                .filter(|it| it.get("hits_total") == Some(2.0))
        })
    }

    /// Its entry in `list --json`, which knows nothing of the past.
    fn listed(&self, config: &str) -> serde_json::Value {
        let mut command = Command::new(binary());
        let output = Run::of(
            command.args(["list", "--json", "--config", "/dev/stdin"]),
            config,
        )
        .ok();
        let entries: Vec<serde_json::Value> = serde_json::from_str(&output).unwrap();
        let path = self.1.path().join("pool");
        entries
            .into_iter()
            .find(|it| it["path"].as_str() == path.to_str())
            .expect(&output)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let master = self.0.take().unwrap();
        let _ = kill_process_group(Pid::from_raw(master.pid() as i32).unwrap(), Signal::TERM);
        master.terminate();
    }
}

#[test]
#[ignore = "slow"]
fn a_pool_is_named_after_its_server_or_application_however_its_workers_are_started() {
    let daemon = Daemon::start();
    let celery = "-m celery -b memory:// -A shop:celery worker -c 2";
    for (arguments, program, service) in [
        (
            "-m gunicorn -w 2 --no-control-socket -b 127.0.0.1:0 shop:app",
            "gunicorn",
            "shop",
        ),
        (
            "-m uvicorn --workers 2 --port 0 --lifespan off shop:app",
            "uvicorn",
            "shop",
        ),
        (celery, "celery", "shop"),
        ("spawner.py fork", "spawner", "spawner"),
        ("spawner.py spawn", "spawner", "spawner"),
        ("spawner.py forkserver", "spawner", "spawner"),
    ] {
        let server = Server::start(arguments, &[]);
        eventually("it counts", || server.scrape(&daemon)?.get("hits_total"));
        let names = ["", "labels.naming = 'service'"].map(|it| server.listed(it)["name"].take());
        assert_eq!(names, [program, service], "{arguments}");
    }
}

#[test]
fn a_title_that_wipes_the_environment_is_reported_with_its_remedy() {
    let by_variable = "target = [{ name = { env = 'OTEL_SERVICE_NAME' } }]";
    let daemon = Daemon::with_config(&format!("discovery.interval = '100ms'\n{by_variable}"));
    let name = ("OTEL_SERVICE_NAME", "checkout");
    let (wiped, kept) = (
        Server::gunicorn(&[name]),
        Server::gunicorn(&[name, ("SPT_NOENV", "1")]),
    );
    assert_eq!(
        kept.await_workers(&daemon).info("process_name"),
        Some("checkout")
    );
    assert_eq!(kept.listed("labels.naming = 'service'")["name"], "checkout");
    wiped.await_workers(&daemon);
    assert!(
        wiped.listed(by_variable)["notes"]
            .to_string()
            .contains("SPT_NOENV=1")
    );
    assert!(daemon.log().contains("SPT_NOENV=1"));
}

#[test]
fn own_labels_are_renamed_only_on_a_collision_if_the_operator_asks() {
    let (daemon, server) = (Daemon::start(), Server::gunicorn(&[]));
    let names = || {
        let scrape = server.await_workers(&daemon);
        let labels = scrape.named("hits_total").next().unwrap().labels.clone();
        Vec::from_iter(
            labels
                .into_iter()
                .filter(|it| it.1 == "p" || it.1 == "u")
                .map(|it| it.0),
        )
    };
    assert_eq!(names(), ["exported_pod", "exported_user"]);
    assert!(
        server.listed("")["notes"]
            .to_string()
            .contains("on_collision")
    );
    daemon.reload("labels.exported = 'on_collision'");
    assert_eq!(names(), ["pod", "user"]);
    daemon.reload("labels.exported = 'on_collision'\ntarget = [{ labels.pod = 'web-0' }]");
    assert_eq!(names(), ["exported_pod", "user"]);
}

#[test]
fn a_pool_stops_and_ends_with_its_master_and_not_with_a_worker() {
    let name = "mastered";
    let daemon = Daemon::with_config("discovery.interval = '100ms'\nlabels.naming = 'service'");
    let server = Server::gunicorn(&[("OTEL_SERVICE_NAME", name), ("SPT_NOENV", "1")]);
    server.await_workers(&daemon);
    let master = server.0.as_ref().unwrap();
    master.signal(Signal::HUP);
    daemon.await_value(name, "hits_total", 4.0);
    master.signal(Signal::STOP);
    let stopped = daemon.await_value(name, "shm_target_stopped", 1.0);
    master.signal(Signal::CONT);
    stopped.assert_values(&[
        ("shm_target_running", 1.0),
        ("shm_target_starts_total", 1.0),
    ]);
    assert!(!stopped.has_prefix("process_"));
    master.signal(Signal::TERM);
    let ended = daemon.await_value(name, "shm_target_exits_total{ok}", 1.0);
    ended.assert_values(&[
        ("shm_target_running", 0.0),
        ("shm_target_starts_total", 1.0),
    ]);
}

#[test]
fn files_that_are_deleted_under_living_workers_are_a_problem_for_any_daemon() {
    let daemon = Daemon::start();
    for (command, state) in [
        ("rm $(ls pool/*.db | head -1)", "up"),
        ("rm pool/*.db", "down"),
        ("rm -r pool", "down"),
    ] {
        let server = Server::gunicorn(&[]);
        server.await_workers(&daemon);
        Run::of(
            Command::new("sh")
                .args(["-ec", command])
                .current_dir(&server.1),
            "",
        )
        .ok();
        let scrape = eventually("it has the problem", || {
            server
                .scrape(&daemon)
                .filter(|it| it.reasons().contains(&"deleted"))
        });
        assert_eq!(scrape.info("process_name"), Some("gunicorn"));
        let listed = server.listed("");
        assert_eq!(
            [&listed["state"], &listed["problems"][0]["reason"]],
            [state, "deleted"],
            "{command}"
        );
    }
}

#[test]
fn a_master_that_empties_the_directory_after_loading_the_application_is_no_problem() {
    let (daemon, settings) = (Daemon::start(), scratch());
    let hooks = "import glob, os
def on_starting(_): [os.remove(it) for it in glob.glob('pool/*')]
def post_worker_init(_): __import__('shop').HITS.labels('p', 'u').inc()";
    let path = settings.path().join("hooks.py");
    fs::write(&path, hooks).unwrap();
    let arguments = format!(
        "-m gunicorn -w 2 --preload --no-control-socket -b 127.0.0.1:0 -c {} shop:app",
        path.display()
    );
    let server = Server::start(&arguments, &[]);
    server.await_workers(&daemon);
    daemon.await_pass();
    assert_eq!(server.scrape(&daemon).unwrap().reasons(), [""; 0]);
    assert_eq!(server.listed("")["problems"], serde_json::json!([]));
}

#[test]
fn a_master_runs_on_through_an_exec_and_its_orphans_do_not_hide_its_death() {
    let (name, config) = (
        "orphaning",
        "discovery.interval = '100ms'\nlabels.naming = 'service'",
    );
    let daemon = Daemon::with_config(config);
    let server = Server::start("spawner.py fork", &[("OTEL_SERVICE_NAME", name)]);
    server.await_workers(&daemon);
    let master = server.0.as_ref().unwrap();
    master.signal(Signal::HUP);
    daemon.await_value(name, "hits_total", 4.0);
    daemon.await_pass();
    daemon.await_value(name, "shm_target_running", 1.0);

    master.signal(Signal::KILL);
    daemon.await_value(name, "shm_target_exits_total{signal}", 1.0);
    daemon.reload(config);
    daemon.await_pass();
    let orphaned = daemon.scrape().service(name);
    orphaned.assert_values(&[
        ("shm_target_running", 0.0),
        ("shm_target_starts_total", 1.0),
        ("hits_total", 4.0),
    ]);
}
