//! A real Mono process against its own `PerformanceCounter` API.

use std::time::Instant;

use crate::support::*;

fn life_cycle(launch: Launch, name: &str) {
    let daemon = Daemon::start();
    let mut mono = launch.start();
    let pid = mono.pid;
    assert_eq!(daemon.await_process(pid).info("process_name"), Some(name));

    mono.ask("create|Till|Open|NumberOfItems32|Sales/sec|RateOfCountsPerSecond64|Wait|AverageTimer32|Waits|AverageBase|Up|ElapsedTime");
    assert!(!daemon.process(pid).unwrap().has_prefix("mono_till"));
    let started = Instant::now();
    for command in [
        "start|Till|Up|100",
        "set|Till|Open|3",
        "add|Till|Sales/sec|40",
        "add|Till|Wait|25000000",
        "add|Till|Waits|5",
        "gc",
        "throw",
    ] {
        mono.ask(command);
    }
    let thrown = mono.ask("get|.NET CLR Exceptions|# of Exceps Thrown");
    let major = mono.ask("get|.NET CLR Memory|# Gen 1 Collections");

    mono.freeze();
    let frozen = daemon.process(pid).unwrap();
    for (series, expected) in [
        ("mono_till_open", 3.0),
        ("mono_till_sales_total", 40.0),
        ("mono_till_wait_seconds_sum", 2.5),
        ("mono_till_wait_seconds_count", 5.0),
        ("mono_exceptions_thrown_total", thrown.parse().unwrap()),
        ("mono_gc_collections_total{major}", major.parse().unwrap()),
    ] {
        assert_eq!(frozen.value(series), expected, "{series}");
    }
    let elapsed = frozen.value("mono_till_up_seconds") - 100.0;
    assert!(
        (0.0..started.elapsed().as_secs_f64()).contains(&elapsed),
        "{elapsed}"
    );

    mono.kill();
    assert!(daemon.process(pid).is_none());
    daemon.await_pass();
    assert!(daemon.scrape().target("process_name", name).is_none());
}

// Each of these two runs alone. Until it has opened its base, the other's `Wait` is a counter, and takes the name.
#[test]
fn on_the_host_from_start_to_kill() {
    alone(|| life_cycle(Launch::mono("OnHost"), "OnHost"));
}

#[test]
fn in_a_container_with_its_own_clock_from_start_to_kill() {
    alone(|| {
        let launch = Launch::mono("Contained").contained("");
        life_cycle(
            launch.through(&["unshare", "--time", "--monotonic", "86400"]),
            "Contained",
        );
    });
}

#[test]
fn reused_space_resets_and_negative_totals_give_no_wrong_number() {
    let daemon = Daemon::start();
    let mut mono = Launch::mono("Reuser").start();
    let pid = mono.pid;
    mono.ask("create|Old|hits|CounterDelta64");
    daemon.await_process(pid);
    for command in [
        "delete|Old",
        "create|New|hits|CounterDelta64",
        "set|New|hits|100",
    ] {
        mono.ask(command);
    }
    let hits = || daemon.process(pid).unwrap().get("mono_new_hits_total");
    assert_eq!(hits(), Some(100.0));

    mono.ask("set|New|hits|0");
    assert!(matches!(hits(), None | Some(0.0)));
    assert_eq!(hits(), Some(0.0));

    mono.ask("set|New|hits|-5");
    assert_eq!(hits(), None);
    assert_eq!(daemon.process(pid).unwrap().reasons(), ["invalid_value"]);
}

#[test]
fn two_programs_may_give_one_name_two_types() {
    let daemon = Daemon::start();
    let programs =
        [("Gauge", "NumberOfItems64"), ("Counter", "CounterDelta64")].map(|(name, kind)| {
            let mut mono = Launch::mono(name).start();
            mono.ask(&format!("create|Disputed|name|{kind}"));
            mono.ask("set|Disputed|name|7");
            mono
        });
    for (mono, kind) in programs.iter().zip(["gauge", "counter"]) {
        let scrape = daemon.await_process(mono.pid);
        let sample = scrape
            .0
            .iter()
            .find(|it| it.name.starts_with("mono_disputed_name"))
            .unwrap();
        assert_eq!((sample.kind.as_str(), sample.value), (kind, 7.0));
    }
}
