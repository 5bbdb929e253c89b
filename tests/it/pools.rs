//! Multiprocess directories, against the libraries' own collectors.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;
use std::process::Command;

use crate::support::*;

const CURRENT: &str = "0.27.0";

/// `release` is one of `prometheus_client`, or "ruby".
fn client(release: &str, directory: &Path, arguments: &str) -> Command {
    let (mut command, script) = match release {
        "ruby" => (Command::new("ruby"), "tests/programs/pool.rb"),
        _ => (tool("python3"), "tests/programs/pool.py"),
    };
    let older = project(&format!("target/tools/prometheus-client-{release}"));
    assert!(
        older.exists() || [CURRENT, "ruby"].contains(&release),
        "scripts/install-test-tools installs it"
    );
    command
        .arg(project(script))
        .args(arguments.split(' '))
        .env("PYTHONPATH", older);
    command.envs(
        ["PROMETHEUS_MULTIPROC_DIR", "prometheus_multiproc_dir"].map(|name| (name, directory)),
    );
    command
}

fn write(release: &str, directory: &Path, seed: u32, id: u32) {
    Run::of(
        &mut client(release, directory, &format!("write {seed} {id}")),
        "",
    )
    .ok();
}

fn worker(directory: &Path, id: &str) -> Program {
    let mut worker = Program::spawn(client(CURRENT, directory, &format!("serve {id}")));
    worker.read_line();
    worker
}

type Table = BTreeMap<String, f64>;

/// Each sample by its name and labels, as the library would spell them.
fn table(scrape: &Scrape) -> Table {
    // A summary is served as a histogram with one bucket, which repeats its count.
    let samples = scrape
        .0
        .iter()
        .filter(|it| !it.name.starts_with("shm_") && it.name != "size_bytes_bucket");
    let entries = samples.map(|sample| {
        let labels = sample
            .labels
            .iter()
            .filter(|(name, _)| *name != "process_name");
        let labels = labels.map(|(name, value)| match name.as_str() {
            "le" => ("le", value.parse::<f64>().unwrap().to_string()),
            name => (name.trim_start_matches("exported_"), value.clone()),
        });
        (
            format!("{}{:?}", sample.name, BTreeMap::from_iter(labels)),
            sample.value,
        )
    });
    entries.collect()
}

fn merged_by(release: &str, directory: &Path) -> Table {
    table(&Scrape::parse(
        "text",
        &Run::of(&mut client(release, directory, "merge"), "").ok(),
    ))
}

/// Sums differ in their last digits with the order of the files.
#[track_caller]
fn assert_same(ours: &Table, theirs: &Table) {
    assert!(theirs.len() > 100);
    let differs = |name: &&String| {
        !ours
            .get(*name)
            .zip(theirs.get(*name))
            .is_some_and(|(a, b)| (a - b).abs() <= 1e-9 * b.abs().max(1.0))
    };
    let differences = ours.keys().chain(theirs.keys()).filter(differs).take(5);
    assert_eq!(
        Vec::from_iter(differences.map(|it| (it, ours.get(it), theirs.get(it)))),
        []
    );
}

#[test]
#[ignore = "slow"]
fn each_release_is_merged_as_its_own_collector_does() {
    for release in [CURRENT, "0.16.0", "0.14.1", "ruby"] {
        for seed in [100, 200, 300] {
            let directory = scratch();
            // One id comes back, and goes on from its stored values.
            (0..5).for_each(|turn| write(release, directory.path(), seed + turn, 10 + turn % 4));
            assert_same(
                &table(&dump(directory.path())),
                &merged_by(release, directory.path()),
            );
        }
    }
}

/// No collector reads such a directory, so it is the sum of what each reads of its own part.
#[test]
fn layouts_can_be_mixed_and_are_served_in_every_format() {
    let (mixed, mut expected) = (scratch(), Table::new());
    let is_additive = |name: &String| {
        !name.starts_with("gauge") && !name.contains("_bucket") || name.contains("\"inf\"")
    };
    for (id, release) in (1..).zip([CURRENT, "0.16.0", "0.14.1", "0.3.1", "ruby"]) {
        let own = scratch();
        write(release, own.path(), id, id);
        write(release, mixed.path(), id, id);
        merged_by(release, own.path())
            .into_iter()
            .for_each(|(name, value)| *expected.entry(name).or_default() += value);
    }
    let daemon = Daemon::with_config(&format!(
        "discovery = {{ processes = false, directories = [{:?}] }}",
        mixed.path()
    ));
    let scrape = Scrape::parse("text", &daemon.get("/metrics", &[]).text());
    let mut ours = table(&scrape);
    ours.retain(|name, _| is_additive(name));
    expected.retain(|name, _| is_additive(name));
    assert_same(&ours, &expected);
    assert_eq!(
        (scrape.reasons(), scrape.info("source")),
        (vec!["liveness_unknown"], Some("python"))
    );
    // OpenMetrics allows no sum beside a negative bound.
    let strict = daemon.scrape();
    assert!(strict.has_prefix("temperature_bucket") && !strict.has_prefix("temperature_sum"));
}

fn pool(daemon: &Daemon, directory: &Path) -> Option<Scrape> {
    daemon.scrape().target("path", directory.display())
}

#[test]
fn gunicorn_never_shows_a_fall_while_its_workers_are_replaced() {
    const REQUESTS: usize = 1500;
    let (directory, address, daemon) = (scratch(), free_address(), Daemon::start());
    let mut command = tool("gunicorn");
    command.args([
        "--max-requests=40",
        "--workers=2",
        "--log-level=error",
        "--no-control-socket",
        "--bind",
        &address,
        "web:app",
    ]);
    command
        .current_dir(project("tests/programs"))
        .env("PYTHONDONTWRITEBYTECODE", "1");
    let gunicorn = Background::start(command.env("PROMETHEUS_MULTIPROC_DIR", directory.path()));
    let first = eventually("it is found", || pool(&daemon, directory.path()));
    assert_eq!(
        [first.info("process_name"), first.info("pid")],
        [Some("gunicorn"), None]
    );
    std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            (0..REQUESTS).for_each(|_| {
                assert_eq!(get(&format!("http://{address}/"), &[]).unwrap().status, 200)
            })
        });
        let mut before = [0.0; 3];
        while !load.is_finished() {
            let scrape = pool(&daemon, directory.path()).expect("it outlives its workers");
            let now = [
                "web_requests_total",
                "web_wait_seconds_count",
                "web_wait_seconds_sum",
            ]
            .map(|it| scrape.value(it));
            assert!(
                now.iter().zip(before).all(|(now, before)| *now >= before),
                "{before:?} {now:?}"
            );
            before = now;
        }
    });
    let last = pool(&daemon, directory.path()).unwrap();
    last.assert_values(&[
        ("web_requests_total", REQUESTS as f64),
        ("web_wait_seconds_count", REQUESTS as f64),
        ("shm_target_up", 1.0),
    ]);
    assert!(directory.path().read_dir().unwrap().count() > 60);
    gunicorn.terminate();
    eventually("it ends with its master", || {
        pool(&daemon, directory.path()).is_none().then_some(())
    });
}

fn is_held_open(daemon: &Daemon, file: &Path) -> bool {
    let mut descriptors = fs::read_dir(format!("/proc/{}/fd", daemon.pid()))
        .unwrap()
        .flatten();
    descriptors.any(|it| it.path().read_link().is_ok_and(|it| it == file))
}

#[test]
fn dead_workers_are_folded_until_their_id_is_back_or_a_hidden_writer_shows() {
    let directory = scratch();
    let path = directory.path();
    for id in ["a1", "b2"] {
        worker(path, id).ask("job");
    }
    let mut living = worker(path, "c3");
    let daemon = Daemon::start();
    let jobs = || Some(pool(&daemon, path)?.value("jobs_total"));
    living.ask("job");
    assert_eq!(eventually("it is found", jobs), 3.0);
    daemon.await_pass();
    let are_open = || {
        ["a1", "b2", "c3"].map(|id| is_held_open(&daemon, &path.join(format!("counter_{id}.db"))))
    };
    assert_eq!(are_open(), [false, false, true]);

    let mut returned = worker(path, "a1");
    daemon.await_pass();
    returned.ask("job");
    assert_eq!((jobs(), are_open()), (Some(4.0), [true, false, true]));

    fs::write(
        path.join("counter_b2.db"),
        fs::read(path.join("counter_a1.db")).unwrap(),
    )
    .unwrap();
    eventually("the folded file is read again", || {
        (jobs()? == 5.0).then_some(())
    });
    let listed = exporter(&format!("list --pid {}", living.pid), &[]).ok();
    assert!(listed.contains("it is a worker"), "{listed}");
}

#[test]
fn a_directory_that_is_made_anew_takes_the_old_ones_place() {
    let (parent, daemon) = (scratch(), Daemon::start());
    let path = parent.path().join("metrics");
    let mut workers = Vec::new();
    for id in ["1", "2"] {
        fs::create_dir(&path).unwrap();
        let mut worker = worker(&path, id);
        worker.ask("job");
        workers.push(worker);
        let scrape = eventually("it is found", || {
            pool(&daemon, &path).filter(|it| it.has_prefix("jobs"))
        });
        assert_eq!(scrape.value("jobs_total"), 1.0);
        fs::remove_dir_all(&path).unwrap();
        let deleted = eventually("it is down", || {
            pool(&daemon, &path).filter(|it| it.get("shm_target_up") == Some(0.0))
        });
        assert!(deleted.reasons() == ["deleted"] && !deleted.has_prefix("jobs"));
    }
    drop(workers);
    eventually("it has gone", || {
        pool(&daemon, &path).is_none().then_some(())
    });
}

#[test]
fn one_users_directories_cannot_take_all_descriptors() {
    alone(|| {
        let directories = [(); 9].map(|()| scratch());
        let _workers = directories.each_ref().map(|it| worker(it.path(), "1"));
        let mut command = Command::new("prlimit");
        command.args(["--nofile=128:128", binary()]);
        let scrape = Daemon::with_command(command, "").scrape();
        assert_eq!(
            (scrape.named("jobs_total").count(), scrape.reasons()),
            (8, vec!["too_large"])
        );
    });
}

#[test]
fn a_worker_cannot_have_a_file_read_that_is_closed_to_it() {
    let (directory, elsewhere) = (scratch(), scratch());
    let path = directory.path();
    worker(elsewhere.path(), "1").ask("job");
    let secret = elsewhere.path().join("counter_1.db");
    fs::set_permissions(&secret, fs::Permissions::from_mode(0o600)).unwrap();
    fs::copy(&secret, path.join("counter_private.db")).unwrap();
    fs::hard_link(&secret, path.join("counter_hard.db")).unwrap();
    std::os::unix::fs::symlink(&secret, path.join("counter_soft.db")).unwrap();
    Run::of(Command::new("mkfifo").arg(path.join("counter_fifo.db")), "").ok();
    fs::write(path.join("counter_empty.db"), "").unwrap();
    fs::write(path.join("counter_own.db"), fs::read(&secret).unwrap()).unwrap();
    chown(path.join("counter_own.db"), Some(4242), None).unwrap();
    let mut program = Launch::writer().with_user(4242).start();
    program.ask(&format!("open {}/counter_own.db", path.display()));
    let daemon = Daemon::start();
    let scrape = eventually("it is found", || pool(&daemon, path));
    scrape.assert_values(&[("jobs_total", 1.0), ("shm_target_up", 1.0)]);
    assert_eq!(scrape.reasons(), ["unreadable_file"]);
    let run = exporter("dump", &[&path]);
    assert!(
        run.status == 1
            && run
                .stderr
                .contains("counter_empty.db: offset 0 (0x0): the file is empty"),
        "{run:?}"
    );
}

#[test]
fn a_worker_is_named_by_its_script_and_never_by_an_argument() {
    let daemon = Daemon::start();
    for (mut command, script, arguments) in [
        (Command::new("ruby"), "-W pool.rb", "serve 1 7 EXAMPLE"),
        (
            tool("python3"),
            "-W ignore:EXAMPLE pool.py",
            "serve EXAMPLE",
        ),
    ] {
        let directory = scratch();
        command
            .args(script.split(' ').chain(arguments.split(' ')))
            .current_dir(project("tests/programs"))
            .env("PROMETHEUS_MULTIPROC_DIR", directory.path())
            .stderr(std::process::Stdio::null());
        let mut worker = Program::spawn(command);
        worker.read_line();
        let scrape = eventually("it is found", || pool(&daemon, directory.path()));
        assert_eq!(scrape.info("process_name"), Some("pool"));
    }
}
