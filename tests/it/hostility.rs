//! Programs and files that mean harm. `SECURITY.md` says what each test shows.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::support::*;

/// Checks a scrape with the strict parser, which takes long, and so only the families that are new.
#[derive(Default)]
struct Validator(HashSet<String>);

impl Validator {
    fn check(&mut self, body: &str) {
        let families = body.strip_suffix("# EOF\n").unwrap().split("\n# HELP ");
        let families: Vec<_> = families
            .map(|it| {
                format!(
                    "# HELP {}\n",
                    it.trim_start_matches("# HELP ").trim_end_matches('\n')
                )
            })
            .collect();
        let names: HashSet<_> = families.iter().map(|it| it.split(' ').nth(2)).collect();
        assert_eq!(names.len(), families.len(), "{body}");
        let new: String = families
            .into_iter()
            .filter(|it| self.0.insert(it.clone()))
            .collect();
        Scrape::parse("openmetrics", &format!("{new}# EOF\n"));
    }
}

fn scrape_beside_hostile_writers(scrapes: usize) {
    let healthy = Herd::new().start(1, 0).remove(0);
    let daemon = Daemon::with_config("discovery.interval = '100ms'\nsampler.interval = '5ms'");
    daemon
        .first_scrape_of(healthy.pid)
        .assert_values(&[("shop_requests_total", 993.0)]);
    let scrape = || daemon.get("/metrics", &[("accept", OPENMETRICS)]).text();
    let healthy_lines = |body: &str| {
        let is_its = |line: &&str| {
            // These move by themselves, or count the hostile writer of the same name too.
            let may_change = ["memory", "thread_cpu", "running", "starts"]
                .iter()
                .any(|it| line.starts_with(&format!("shm_target_{it}")));
            ["shop_", "web_", "shm_target_"]
                .iter()
                .any(|it| line.starts_with(it))
                && !may_change
        };
        let lines = body
            .lines()
            .filter(is_its)
            .filter(|it| it.contains("process_name=\"shop\"") && !it.contains("slot="));
        Vec::from_iter(lines.map(String::from))
    };
    let expected = healthy_lines(&scrape());

    let pool = scratch();
    plant_pool(pool.path());
    let formats = [
        (fixture("hotspot/jdk17-g1.bin"), "hsperfdata_a/{}"),
        (fixture("mono/all-types-6.8.bin"), "mono.{}"),
        (fixture("native/v1-c.bin"), "shm_counters.{}"),
        (pool.path().join("counter_1.db"), "counter_{}.db"),
    ];
    let _writers = formats.map(|(capture, name)| {
        let launch = Launch::new(&format!(
            "nice /usr/bin/python3 hostile.py {} {name}",
            capture.display()
        ));
        launch
            .with_file("hostile.py", include_bytes!("../programs/hostile.py"))
            .start()
    });
    let servers = crate::web_servers::start_all();
    eventually("all are found", || {
        (scrape().matches("\nshm_target_up").count() == 9).then_some(())
    });
    let (mut scribblers, mut random) = (
        servers.each_ref().map(crate::web_servers::scribbler),
        fastrand::Rng::with_seed(1),
    );

    let (mut validator, mut states) = (Validator::default(), HashSet::new());
    for turn in 0..scrapes {
        scribblers.iter_mut().for_each(|it| it(&mut random));
        let body = scrape();
        validator.check(&body);
        if turn % 100 == 0 {
            Scrape::parse("openmetrics", &body);
        }
        assert_eq!(healthy_lines(&body), expected);
        states.extend(
            body.lines()
                .filter(|it| it.starts_with("shm_target_problem"))
                .map(String::from),
        );
    }
    assert!(
        states.len() >= 4 && !daemon.log().contains("bug"),
        "{states:?}"
    );
}

#[test]
fn hostile_writers_spoil_no_scrape() {
    alone(|| scrape_beside_hostile_writers(200));
}

#[test]
#[ignore = "slow"]
fn hostile_writers_spoil_none_of_ten_thousand_scrapes() {
    alone(|| scrape_beside_hostile_writers(10_000));
}

#[test]
fn a_target_cannot_forge_anothers_series_or_the_exporters() {
    alone(|| {
        let mut programs = Herd::new().start(2, 0);
        programs[1].ask("forge");
        let daemon = Daemon::start();
        let [victim, forger] = [0, 1].map(|it| daemon.await_process(programs[it].pid));
        assert_eq!(victim.named("shop_requests_total").count(), 1);
        let forged = forger
            .named("shop_requests_total")
            .find(|it| it.value == 666.0)
            .unwrap();
        assert_eq!(
            Vec::from_iter(forged.labels.keys()),
            [
                "exported_process_name",
                "exported_slot",
                "process_name",
                "route",
                "slot"
            ]
        );
        forger.assert_values(&[
            ("exported_shm_exporter_scrapes_total", 666.0),
            ("shm_target_up", 1.0),
        ]);
        assert!(daemon.scrape().value("shm_exporter_scrapes_total") < 666.0);
    });
}

fn listing(directories: &[&Path]) -> Daemon {
    Daemon::with_config(&format!(
        "discovery = {{ processes = false, interval = '100ms', directories = {directories:?} }}"
    ))
}

fn plant_capture(directory: &Path) {
    fs::copy(fixture("native/v1-c.bin"), directory.join("shm_counters.1")).unwrap();
}

#[test]
fn planted_files_block_nothing_and_give_nothing_away() {
    let [planted, crowded, healthy, private] =
        [(); 4].map(|()| tempfile::tempdir_in("/dev/shm").unwrap());
    let (secret, at) = (private.path().join("secret"), |name| {
        planted.path().join(name)
    });
    fs::copy(fixture("hotspot/jdk17-g1.bin"), &secret).unwrap();
    symlink(&secret, at("mono.1")).unwrap();
    symlink(private.path(), at("hsperfdata_root")).unwrap();
    fs::hard_link(&secret, at("mono.2")).unwrap();
    Run::of(Command::new("mkfifo").arg(at("mono.3")), "").ok();
    Run::of(
        Command::new("mknod")
            .arg(at("mono.4"))
            .args(["c", "1", "5"]),
        "",
    )
    .ok();
    let mut header = fs::read(fixture("native/v1-c.bin")).unwrap();
    [16, 32]
        .iter()
        .for_each(|&at| header[at..at + 4].copy_from_slice(&0xffff_fff8_u32.to_le_bytes()));
    fs::write(at("shm_counters.5"), header).unwrap();
    File::options()
        .write(true)
        .open(at("shm_counters.5"))
        .unwrap()
        .set_len(1 << 40)
        .unwrap();
    (0..100_001).for_each(|number| {
        drop(File::create(crowded.path().join(format!("junk{number}"))).unwrap())
    });
    plant_capture(healthy.path());

    let daemon = listing(&[planted.path(), crowded.path(), healthy.path()]);
    let is_listed = |it: &Scrape| !it.reasons().contains(&"timeout");
    let scrape = eventually("all is listed", || Some(daemon.scrape()).filter(is_listed));
    let reasons = |path: &Path| {
        scrape
            .target("path", path.display())
            .unwrap()
            .reasons()
            .join(" ")
    };
    let refused =
        ["mono.1", "mono.2", "mono.3", "mono.4", "hsperfdata_root"].map(|it| reasons(&at(it)));
    assert_eq!(refused, ["not_regular_file"; 5]);
    assert_eq!(
        [&*at("shm_counters.5"), crowded.path()].map(reasons),
        ["too_large liveness_unknown", "too_large"]
    );
    assert!(!scrape.has_prefix("jvm_"));
    scrape.assert_values(&[("shop_requests_total", 993.0)]);
}

/// Leaves the file of a worker that has counted one job.
fn plant_pool(directory: &Path) {
    let mut python = tool("python3");
    python
        .arg(project("tests/programs/pool.py"))
        .args(["serve", "1"])
        .env("PROMETHEUS_MULTIPROC_DIR", directory);
    Run::of(&mut python, "job\n").ok();
}

/// Counts the targets under `directory` that are up, and those that are down with `timeout`.
fn up_and_timed_out(scrape: &Scrape, directory: &Path) -> [usize; 2] {
    // A listed directory is a target itself only from the first listing that times out.
    let paths = scrape
        .named("shm_target_info")
        .filter(|it| it.labels["source"] != "directory")
        .filter_map(|it| it.labels.get("path"));
    let targets: Vec<_> = paths
        .filter(|path| Path::new(path).starts_with(directory))
        .map(|path| scrape.target("path", path).unwrap())
        .collect();
    let (up, down): (Vec<_>, Vec<_>) = targets
        .iter()
        .partition(|it| it.value("shm_target_up") == 1.0);
    let timed_out = down.iter().filter(|it| it.reasons().contains(&"timeout"));
    [up.len(), timed_out.count()]
}

#[test]
fn a_file_system_that_hangs_costs_only_its_own_targets() {
    // They are far more than the threads that one file system may hold. A pool lies beside them.
    const REGIONS: usize = 40;
    alone(|| {
        let (backing, herd) = (scratch(), Herd::new());
        for number in 1..=REGIONS {
            let path = backing.path().join(format!("mono.{}", 900_000 + number));
            fs::copy(fixture("mono/service-4.8.bin"), path).unwrap();
        }
        plant_pool(backing.path());
        let [region, pool] = [(); 2].map(|()| tempfile::tempdir_in("/dev/shm").unwrap());
        fs::copy(
            fixture("native/v1-c.bin"),
            region.path().join("shm_counters.900000"),
        )
        .unwrap();
        plant_pool(pool.path());

        let daemon = Daemon::start();
        let mount = Bindfs::mount(backing.path(), "direct_io");
        let directories = [mount.path(), region.path(), pool.path()];
        daemon.reload(&format!(
            "discovery = {{ interval = '100ms', directories = {directories:?} }}"
        ));
        let states = || {
            let scrape = daemon.scrape();
            directories.map(|it| up_and_timed_out(&scrape, it))
        };
        let all_up = [[REGIONS + 1, 0], [1, 0], [1, 0]];
        eventually("all are up", || (states() == all_up).then_some(()));
        let targets = daemon.targets();
        let healthy = [
            (
                region.path().join("shm_counters.900000"),
                "shop_requests_total",
                993.0,
            ),
            (pool.path().into(), "jobs_total", 1.0),
        ];
        let scrape_the_healthy_alone = || {
            for (path, series, value) in &healthy {
                let target = targets
                    .iter()
                    .find(|it| it["path"].as_str() == path.to_str())
                    .unwrap();
                let id = form_urlencoded::byte_serialize(target["id"].as_str().unwrap().as_bytes());
                let reply = daemon.get(
                    &format!("/metrics?target={}", String::from_iter(id)),
                    &[("x-prometheus-scrape-timeout-seconds", "3")],
                );
                assert!(reply.status == 200, "{}", reply.text());
                Scrape::parse("text", &reply.text())
                    .assert_values(&[("shm_target_up", 1.0), (series, *value)]);
            }
        };
        scrape_the_healthy_alone();

        mount.hang();
        let only_its_own_down = [[0, REGIONS + 1], [1, 0], [1, 0]];
        // The first scrape meets the calls that hang, and others must not queue behind it.
        std::thread::scope(|scope| {
            let first = scope.spawn(states);
            while !first.is_finished() {
                scrape_the_healthy_alone();
            }
            assert_eq!(first.join().unwrap(), only_its_own_down);
        });
        assert_eq!(states(), only_its_own_down);
        scrape_the_healthy_alone();
        let newcomer = herd.start(1, 0).remove(0);
        let requests = eventually("a new process is found", || {
            daemon.process(newcomer.pid)?.get("shop_requests_total")
        });
        assert_eq!(requests, 993.0);

        mount.resume();
        eventually("all have recovered", || (states() == all_up).then_some(()));

        // Closing a file there would hang too.
        mount.hang();
        daemon.reload(&format!("discovery.directories = {:?}", &directories[1..]));
        assert_eq!(states(), [[0, 0], [1, 0], [1, 0]]);
    });
}
