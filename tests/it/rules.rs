//! Tests `[[target]]` and `[[rule]]`, through each example in `config/`, and reloads.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags};
use rustix::process::Signal;

use crate::support::*;

fn example(name: &str) -> String {
    let text = fs::read_to_string(project(&format!("config/{name}.toml"))).unwrap();
    format!("discovery.interval = \"100ms\"\n{text}")
}

fn preview(config: &str, capture: &Path) -> Run {
    let directory = scratch();
    let file = directory.path().join("rules.toml");
    fs::write(&file, config).unwrap();
    exporter("dump --config", &[&file, &capture])
}

#[test]
fn one_rule_exports_every_number_that_jstat_shows_and_no_string() {
    let rule = example("raw-hotspot");
    let (first_rule, _) = rule.split_once("# One family").unwrap();
    for capture in captures("hotspot")
        .iter()
        .filter(|it| !it.to_str().unwrap().contains("overflow"))
    {
        let body = preview(first_rule, capture).ok();
        assert!(!body.contains("EXAMPLE"));
        assert_eq!(Scrape::complaints(&body), [""; 0]);
        let scrape = Scrape::parse("text", &body);
        let by_origin: HashMap<_, _> = scrape
            .0
            .iter()
            .filter_map(|it| Some((it.help.strip_prefix("HotSpot's ")?, it)))
            .collect();

        let jstat = fs::read_to_string(capture.with_extension("jstat.txt")).unwrap();
        let numbers = jstat.lines().filter_map(|line| {
            let (name, value) = line.split_once('=')?;
            Some((name, value.parse::<f64>().ok()?)).filter(|_| !name.starts_with("sun.perfdata."))
        });
        let numbers: HashMap<_, _> = numbers.collect();
        assert_eq!(by_origin.len(), numbers.len());
        for (name, kind, ending, factor) in [
            ("java.threads.live", "gauge", "_live", 1.0),
            ("sun.rt.safepointTime", "counter", "_seconds_total", 1e-9),
            ("sun.rt.createVmBeginTime", "gauge", "_seconds", 1e-3),
            ("sun.cls.defineAppClasses", "counter", "_classes_total", 1.0),
            ("sun.cls.methodBytes", "counter", "_method_bytes_total", 1.0),
            (
                "sun.classloader.findClassTime",
                "counter",
                "_seconds_total",
                1e-9,
            ),
            ("sun.ci.threads", "gauge", "_threads", 1.0),
            ("sun.gc.tlab.alloc", "gauge", "_bytes", 8.0),
            ("sun.gc.policy.avgMinorPauseTime", "gauge", "_seconds", 1e-3),
            ("sun.gc.policy.mutatorCost", "gauge", "_ratio", 0.01),
        ] {
            let Some(raw) = numbers.get(name) else {
                continue;
            };
            let sample = by_origin[name];
            assert!(
                sample.kind == kind && sample.name.ends_with(ending),
                "{sample:?}"
            );
            assert!(
                (sample.value - raw * factor).abs() <= raw * factor * 1e-12,
                "{sample:?}"
            );
        }
    }
    let scrape = Scrape::parse(
        "text",
        &preview(&rule, &fixture("hotspot/jdk17-g1.bin")).ok(),
    );
    assert_eq!(scrape.named("hotspot_agetable_bytes").count(), 16);
}

#[test]
fn the_mono_example_retypes_scales_and_joins() {
    let daemon = Daemon::with_config(&example("mono-counters"));
    let mut mono = Launch::mono("Corrected").start();
    mono.ask("create|Shop|Orders|NumberOfItems32|Checkout|AverageTimer32|Checkouts|AverageBase|Query ms|NumberOfItems64|Query calls|NumberOfItems64");
    for (counter, amount) in [
        ("Orders", 7),
        ("Checkout", 250),
        ("Checkouts", 1),
        ("Query ms", 25),
        ("Query calls", 1),
    ] {
        mono.ask(&format!("add|Shop|{counter}|{amount}"));
    }
    let scrape = daemon.await_process(mono.pid);
    assert_eq!(scrape.value("mono_shop_orders_total"), 7.0);
    assert_eq!(scrape.value("mono_shop_checkout_seconds_sum"), 0.25);
    assert_eq!(
        scrape.buckets("mono_shop_checkout_seconds")[1..3],
        [(0.1, 0.0), (1.0, 1.0)]
    );
    assert_eq!(scrape.value("shop_step_duration_seconds_sum{Query}"), 0.025);
    assert!(
        scrape
            .buckets("shop_step_duration_seconds")
            .contains(&(0.025, 1.0))
    );
    assert!(scrape.get("mono_shop_orders").is_none() && !scrape.has_prefix("mono_shop_query"));
}

#[test]
fn the_example_of_fewer_series_keeps_what_it_says() {
    let body = preview(&example("fewer-series"), &fixture("hotspot/jdk17-g1.bin")).ok();
    let scrape = Scrape::parse("text", &body);
    let is_wanted = |name: &str| {
        [
            "jvm_memory_used",
            "jvm_memory_max",
            "jvm_gc_pause_duration",
            "shm_target",
        ]
        .iter()
        .any(|it| name.starts_with(it))
    };
    assert!(scrape.0.iter().all(|it| is_wanted(&it.name)), "{body}");
    assert_eq!(scrape.value("jvm_memory_max_bytes"), 134_217_728.0);
    let old = scrape
        .named("jvm_gc_pause_duration_seconds_bucket")
        .filter(|it| it.labels["gc"] == "G1 Old Generation");
    assert_eq!(old.count(), 4);
}

#[test]
fn the_targets_example_names_labels_and_excludes() {
    let daemon = Daemon::with_config(&example("targets"));
    let orders = Launch::jvm("server", "-Dservice=orders")
        .through(&["env", "APP_RELEASE=4 \"b\"\n"])
        .start();
    let billing = Launch::jvm("server", "")
        .through(&["env", "JAVA_TOOL_OPTIONS=-Dservice='bill ing'"])
        .start();
    let parent = Launch::jvm("parent", "")
        .through(&["env", "JAVA_TOOL_OPTIONS=-Dchild='-Da=b -Dservice=worker'"])
        .start();
    assert_eq!(
        daemon.await_process(parent.pid).info("process_name"),
        Some("parent")
    );
    let build = Launch::jvm("org.gradle.Daemon", "").start();
    let scrape = daemon.await_process(orders.pid);
    assert_eq!(scrape.info("process_name"), Some("orders"));
    assert!(
        scrape
            .0
            .iter()
            .all(|it| it.labels["site"] == "east" && it.labels["release"] == "4 \"b\"\n")
    );
    let scrape = daemon.await_process(billing.pid);
    assert_eq!(
        (scrape.info("process_name"), scrape.info("release")),
        (Some("bill ing"), None)
    );

    daemon.await_pass();
    assert!(daemon.process(build.pid).is_none());
    assert_eq!(daemon.scrape().value("shm_exporter_targets{excluded}"), 1.0);
    let listing = exporter(
        &format!("list --pid {} --config", build.pid),
        &[&project("config/targets.toml")],
    );
    assert!(listing.ok().contains("excluded"));
}

#[test]
fn a_saved_region_gives_a_named_property_and_no_other() {
    let config =
        "[[target]]\nname = { property = \"db\" }\nlabels.key = { property = \"db.password\" }";
    let scrape = Scrape::parse(
        "text",
        &preview(config, &fixture("hotspot/jdk17-g1.bin")).ok(),
    );
    assert_eq!(
        (scrape.info("process_name"), scrape.info("key")),
        (Some("Probe"), Some("EXAMPLE-not-a-secret"))
    );
}

#[test]
fn conflicts_and_idle_rules_are_reported_and_the_scrape_stays_valid() {
    let rules = r#"rule = [
        { series = "jvm_threads_*", name = "threads", type = "gauge" },
        { series = "jvm_classes_currently_loaded", name = "jvm_gc_collection_seconds_count" },
        { series = "mono_*", name = "jvm_memory_used_bytes" },
        { series = "process_*", name = "threads", type = "gauge" },
        { series = "jvm_gc_last_cause_info", labels = { cause = "mine" } },
        { series = "jvm_gc_pause_duration_seconds", labels = { metric = "mine" } },
        { series = "no_such_series", action = "drop" },
    ]
    target = [{ labels = { exported_metric = "z" } }]"#;
    let run = preview(rules, &fixture("hotspot/jdk17-g1.bin"));
    for warning in [
        "number 1 gives a series the name and labels of another",
        "clashes with another metric",
        "number 7 matches nothing",
    ] {
        assert!(run.stderr.contains(warning), "{run:#?}");
    }
    let mut jvm = Launch::jvm("conflicted", "").start();
    jvm.ask("gc");
    let _mono = Launch::mono("Conflicted").start();
    let daemon = Daemon::with_config(rules);
    let scrape = daemon.await_process(jvm.pid);
    assert_eq!(
        (scrape.value("shm_target_up"), scrape.reasons()),
        (1.0, vec!["rule_conflict"])
    );
    assert_eq!(
        daemon
            .scrape()
            .named("shm_exporter_rule_matches")
            .last()
            .unwrap()
            .value,
        0.0
    );
    assert!(daemon.log().contains("[[rule]] number 7 matches nothing"));
}

#[test]
fn built_in_series_can_be_retyped_and_all_renamed_without_a_conflict() {
    let jvm = Launch::jvm("prefixed", "").start();
    let daemon = Daemon::with_config(
        r#"rule = [{ series = "jvm_threads_peak", type = "counter" }, { series = "jvm_threads_daemon", help = "Mine." },
                   { series = "process_*", name = "app_$1" }]"#,
    );
    let scrape = daemon.await_process(jvm.pid);
    assert_eq!(scrape.reasons(), [""; 0]);
    assert!(
        scrape.value("jvm_threads_peak_total") > 0.0
            && scrape.value("app_start_time_seconds") > 0.0
    );
    assert_eq!(
        scrape.named("jvm_threads_daemon").next().unwrap().help,
        "Mine."
    );
}

#[test]
fn a_reload_keeps_the_histograms_that_it_does_not_touch() {
    let mut mono = Launch::mono("Reloaded")
        .through(&["env", "ROLE=till"])
        .start();
    mono.ask("create|Work|A|AverageCount64|As|AverageBase|B|AverageCount64|Bs|AverageBase");
    let daemon = Daemon::start();
    let pid = mono.pid;
    let filled = |name| {
        let buckets = daemon.await_process(pid).buckets(name).into_iter();
        buckets.filter(|it| it.1 > 0.0).collect::<Vec<_>>()
    };
    for size in [1, 99] {
        for counter in ["A", "B"] {
            mono.ask(&format!("add|Work|{counter}|{size}"));
            mono.ask(&format!("add|Work|{counter}s|1"));
        }
        filled("mono_work_a");
    }
    let both_modes = [(1.0, 1.0), (100.0, 1.0)];
    let successful = || {
        daemon
            .scrape()
            .value("shm_exporter_config_last_reload_successful")
    };

    daemon.reload(
        r#"hotspot.names = "0.16"
        labels.identity = ["process_name", "user"]
        target = [{ match.name = "Reloaded", name = { env = "ROLE" } }]
        rule = [{ series = "mono_work_b", buckets = [7, 70] }]"#,
    );
    assert_eq!(
        (filled("mono_work_a"), filled("mono_work_b")),
        (both_modes.into(), vec![(70.0, 2.0)])
    );
    let scrape = daemon.await_process(pid);
    assert_eq!(
        (
            scrape.info("process_name"),
            scrape.info("user"),
            successful()
        ),
        (Some("till"), Some("root"), 1.0)
    );

    daemon.reload("[[rule]]\nseries = \"a\"\nbuckets = [2, 1]");
    assert_eq!(
        (daemon.await_process(pid).info("process_name"), successful()),
        (Some("till"), 0.0)
    );
    assert!(daemon.log().contains("config.toml:3:"));

    daemon.reload("");
    assert_eq!(
        (filled("mono_work_a"), successful()),
        (both_modes.into(), 1.0)
    );
    assert_eq!(
        daemon.await_process(pid).info("process_name"),
        Some("Reloaded")
    );
}

#[test]
fn a_reload_changes_what_is_discovered_and_excluded() {
    let jvm = Launch::jvm("toggled", "").start();
    let daemon = Daemon::with_config("discovery.interval = \"1h\"");
    let is_served = || {
        daemon
            .process(jvm.pid)
            .is_some_and(|it| it.has_prefix("jvm_threads"))
    };
    let has_files = || {
        daemon
            .scrape()
            .target("process_name", "Probe")
            .is_some_and(|it| it.info("path").is_some())
    };
    assert!(is_served());
    daemon.reload(&format!(
        "[discovery]\nprocesses = false\ndirectories = [{:?}]",
        fixture("hotspot")
    ));
    assert!(!is_served() && has_files());
    daemon.reload("[[target]]\nmatch.name = \"toggled\"\naction = \"exclude\"");
    assert!(!is_served() && !has_files());
    daemon.reload("");
    assert!(is_served());
}

#[test]
fn of_two_reloads_in_quick_succession_the_later_outcome_is_reported() {
    const GOOD: &str = "discovery.processes = false";
    const BAD: &str = "no_such_key = 1";
    for (first, second, expected) in [(GOOD, BAD, 0.0), (BAD, GOOD, 1.0)] {
        let daemon = Daemon::with_config(GOOD);
        let arguments = fs::read_to_string(format!("/proc/{}/cmdline", daemon.pid())).unwrap();
        let path = arguments
            .split('\0')
            .find(|it| it.ends_with(".toml"))
            .unwrap();

        // With a FIFO as its file, the first reload waits until the second has been requested.
        fs::remove_file(path).unwrap();
        rustix::fs::mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR).unwrap();
        daemon.signal(Signal::HUP);
        let fifo = eventually("the first reload opens the file", || {
            let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
            rustix::fs::open(path, flags, Mode::empty()).ok()
        });
        fs::remove_file(path).unwrap();
        daemon.write_config(second);
        daemon.signal(Signal::HUP);
        // The thread that answers requests also takes the signal.
        assert_eq!(daemon.get("/-/healthy", &[]).status, 200);
        fs::File::from(fifo).write_all(first.as_bytes()).unwrap();

        let counts = |scrape: &Scrape| -> Vec<_> {
            let reloads = scrape.named("shm_exporter_config_reloads_total");
            reloads.map(|it| it.value).collect()
        };
        let scrape = eventually("one reload has succeeded and one has failed", || {
            Some(daemon.scrape()).filter(|it| counts(it) == [1.0, 1.0])
        });
        assert_eq!(
            scrape.value("shm_exporter_config_last_reload_successful"),
            expected
        );
    }
}
