//! Services, which outlive their processes: starts, exits and `expect`, in scrapes, `/sd` and pushes.

use std::time::Duration;

use rustix::process::Signal;

use crate::support::*;

/// Before Linux 6.15 an exit's status shows only until the parent has waited, so that comes last.
fn await_exit(daemon: &Daemon, name: &str, program: &mut Program, reason: &str) -> Scrape {
    let scrape = daemon.await_value(name, &format!("shm_target_exits_total{{{reason}}}"), 1.0);
    program.wait();
    scrape
}

#[test]
fn each_way_to_end_has_its_reason() {
    let daemon = Daemon::start();
    let cgroup = Cgroup::with_memory_limit(128 << 20);
    type Ending = fn(&mut Program);
    let endings: [(&str, Ending, &str); 5] = [
        ("finished", |it| it.tell("exit 0"), "ok"),
        ("asked-to-stop", |it| it.signal(Signal::TERM), "ok"),
        ("failed", |it| it.tell("exit 3"), "error"),
        ("too-large", |it| it.tell("hog"), "oom"),
        // Its cgroup has a kill on record by now, which is not this one.
        ("killed", |it| it.signal(Signal::KILL), "signal"),
    ];
    for (name, end, reason) in endings {
        let mut jvm = Launch::incident(name, "-XX:MaxDirectMemorySize=1g")
            .in_cgroup(&cgroup)
            .start();
        daemon.await_value(name, "shm_target_running", 1.0);
        end(&mut jvm);
        let ended = await_exit(&daemon, name, &mut jvm, reason);
        ended.assert_values(&[
            ("shm_target_running", 0.0),
            ("shm_target_starts_total", 1.0),
        ]);
        assert_eq!(
            ended
                .named("shm_target_exits_total")
                .map(|it| it.value)
                .sum::<f64>(),
            1.0
        );
        assert!(ended.value(&format!("shm_target_last_run_seconds{{{reason}}}")) > 0.0);
        assert_eq!(ended.get("shm_target_up"), None);
    }
    assert!(daemon.log().contains(r#""reason":"error","code":3"#));
}

#[test]
#[ignore = "slow"]
fn nine_starts_in_ten_of_a_half_second_crash_loop_are_counted() {
    const LIVES: usize = 20;
    alone(|| {
        let daemon = Daemon::with_config("");
        for life in 0..=LIVES {
            let mut producer = Launch::writer().start();
            producer.map_capture("hotspot/jdk17-g1.bin");
            match life {
                0 => drop(daemon.await_process(producer.pid)),
                _ => std::thread::sleep(Duration::from_millis(450)),
            }
            producer.kill();
        }
        daemon.await_pass();
        let service = daemon.scrape().service("Probe");
        let starts = service.value("shm_target_starts_total");
        assert!(
            (0.9 * LIVES as f64 + 1.0..=LIVES as f64 + 1.0).contains(&starts),
            "{starts}"
        );
        assert_eq!(
            service
                .named("shm_target_exits_total")
                .map(|it| it.value)
                .sum::<f64>(),
            starts
        );
    });
}

#[test]
fn an_expected_service_is_in_sd_and_in_pushes_without_a_process_and_others_expire() {
    let mut receiver = Receiver::start(&[]);
    let daemon = Daemon::with_config(&format!(
        "discovery = {{ interval = '100ms', keep_ended = '1s' }}
        otlp = {{ endpoint = 'http://{}', interval = '1s' }}
        target = [
            {{ match.name = 'awaited', action = 'include', expect = 2 }},
            {{ match.name = 'passing', action = 'include' }},
        ]",
        receiver.address("http")
    ));
    let own = || Scrape::parse("text", &daemon.get("/metrics?target=~exporter", &[]).text());
    let listed = || {
        let groups: Vec<serde_json::Value> =
            serde_json::from_slice(&daemon.get("/sd", &[]).body).unwrap();
        Vec::from_iter(groups.iter().map(|it| {
            it["labels"]["__meta_shm_process_name"]
                .as_str()
                .unwrap()
                .to_owned()
        }))
    };
    own()
        .service("awaited")
        .assert_values(&[("shm_target_expected", 2.0), ("shm_target_running", 0.0)]);
    assert_eq!(listed(), ["awaited"]);
    assert_eq!(daemon.get("/metrics?target=awaited", &[]).status, 404);

    let [mut awaited, mut passing] =
        ["awaited", "passing"].map(|it| Launch::incident(it, "").start());
    for name in ["awaited", "passing"] {
        daemon.await_value(name, "shm_target_running", 1.0);
    }
    let id = daemon
        .targets()
        .into_iter()
        .find(|it| it["pid"] == awaited.pid)
        .unwrap()["id"]
        .clone();
    let alone = daemon
        .get(&format!("/metrics?target={}", id.as_str().unwrap()), &[])
        .text();
    assert!(alone.contains("shm_target_up{") && !alone.contains("shm_target_running"));
    passing.kill();
    awaited.tell("exit 1");
    await_exit(&daemon, "awaited", &mut awaited, "error");
    eventually("the other service is forgotten", || {
        own().service("passing").0.is_empty().then_some(())
    });
    assert_eq!(listed(), ["awaited"]);
    let pushed = eventually("the exit is pushed", || {
        let is_exit = |it: &Point| {
            it.name.starts_with("shm_target_exits")
                && it.attributes["process_name"] == "awaited"
                && it.value == 1.0
        };
        receiver
            .pushes_of("shm_exporter")
            .into_iter()
            .rfind(|it| it.points.iter().any(is_exit))
    });
    assert_eq!(pushed.point("shm_target_running{awaited}").value, 0.0);
    assert_eq!(pushed.point("shm_target_expected{awaited}").value, 2.0);
}
