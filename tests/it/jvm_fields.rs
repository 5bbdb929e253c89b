//! `[[field]]` and `shm_exporter fields`, against what the JVM finds by reflection.

use std::collections::BTreeMap;

use crate::support::*;

fn start_daemon(tables: &str) -> Daemon {
    Daemon::with_config(&format!("discovery.interval = '100ms'\n{tables}"))
}

fn tables(paths: &[&str]) -> String {
    field_tables(&Vec::from_iter(paths.iter().map(|it| it.to_string())))
}

fn causes(daemon: &Daemon, jvm: &Program) -> Vec<String> {
    daemon.await_process(jvm.pid);
    let target = daemon
        .targets()
        .into_iter()
        .find(|it| it["pid"] == jvm.pid)
        .unwrap();
    let problems = target["problems"].as_array().unwrap().iter();
    problems
        .map(|it| it["cause"].as_str().unwrap().into())
        .collect()
}

#[test]
fn every_kind_of_number_is_read_for_each_scrape_and_a_null_gives_no_series() {
    let mut jvm = Launch::truth("").start();
    let paths = jvm.true_fields().into_keys();
    let daemon = start_daemon(
        &(field_tables(&Vec::from_iter(paths))
            + &tables(&[
                "Truth.missing",
                "Truth.pools[1].active",
                "Truth.pools[2].active",
            ])),
    );
    for command in ["add 0", "add 100000", "gc"] {
        jvm.ask(command);
        assert_eq!(daemon.await_process(jvm.pid).fields(), jvm.true_fields());
    }
    jvm.ask("pool off");
    let (scrape, mut expected) = (daemon.await_process(jvm.pid), jvm.true_fields());
    expected.retain(|path, _| !path.starts_with("Truth.pool."));
    assert_eq!((scrape.fields(), scrape.reasons()), (expected, vec![]));
}

#[test]
fn a_table_chooses_the_target_and_the_metric_and_a_reload_changes_it() {
    let (jvm, other) = (
        Launch::truth("").start(),
        Launch::jvm("no-fields", "").start(),
    );
    let config = |path| {
        format!(
            "discovery.interval = '100ms'
            [[field]]
            target = {{ name = 'truth' }}
            path = '{path}'
            name = 'orders_seconds_total'
            type = 'counter'
            help = 'Time spent.'
            labels = {{ shop = 'a\"b' }}
            scale = 0.001
            [[field]]
            target = {{ name = 'nothing' }}
            path = 'Truth.count'
            name = 'unused'"
        )
    };
    let daemon = Daemon::with_config(&config("Truth.count"));
    let scrape = daemon.await_process(jvm.pid);
    let sample = scrape.named("orders_seconds_total").next().unwrap();
    assert_eq!(
        (sample.value, &*sample.kind, &*sample.help),
        (123_456.789, "counter", "Time spent.")
    );
    assert_eq!(sample.labels["shop"], "a\"b");
    assert_eq!(
        (scrape.get("unused"), causes(&daemon, &other)),
        (None, vec![])
    );
    assert!(
        daemon
            .get("/api/targets", &[])
            .text()
            .contains("[[field]] number 2 matches nothing")
    );

    daemon.reload(&config("Truth.requests"));
    assert_eq!(
        daemon.await_process(jvm.pid).value("orders_seconds_total"),
        1.0
    );
}

#[test]
fn a_path_that_leads_nowhere_says_at_which_step_and_what_is_nearest() {
    let mistakes = [
        (
            "Truht.count",
            "no class that is loaded; did you mean `Truth`?",
        ),
        ("java.nio.Bist.COUNT", "did you mean `java.nio.Bits`?"),
        ("java.noi.Bits.COUNT", "did you mean `java.nio.Bits`?"),
        (
            "Truth.reqests",
            "ends at Truth.reqests: Truth has no static field of that name; did you mean `requests`?",
        ),
        (
            "Truth.pool.inherted.x",
            "ends at Truth.pool.inherted: Truth$Pool has no instance field of that name; did you mean `inherited`?",
        ),
        ("Truth.count.x", "it follows a number"),
        ("Truth.pool[0]", "Truth$Pool is no array"),
        ("Truth.pool", "it leads to a Truth$Pool"),
        (
            "Truth.uncounted",
            "ConcurrentLinkedQueue, which is no number and keeps no size",
        ),
        (
            "Truth.Lazy.value",
            "Truth.Lazy is loaded, but not initialized",
        ),
        ("Truth.secret", "it leads to a string"),
        ("Truth.delegating", "which is no number"),
        ("Truth.secret.hash", "never read"),
        ("Truth.secret.value[0]", "never read"),
    ];
    let jvm = Launch::truth("").start();
    let daemon = start_daemon(&tables(&mistakes.map(|it| it.0)));
    let causes = causes(&daemon, &jvm);
    assert_eq!(causes.len(), mistakes.len(), "{causes:#?}");
    for ((path, expected), cause) in mistakes.iter().zip(causes) {
        assert!(cause.contains(path) && cause.contains(expected), "{cause}");
    }
    let scrape = daemon.await_process(jvm.pid);
    assert_eq!(
        (scrape.fields(), scrape.reasons()),
        (BTreeMap::new(), vec!["unresolved_field"])
    );
    assert_eq!(scrape.value("shm_target_up"), 1.0);
}

#[test]
fn a_class_is_followed_as_it_is_loaded_loaded_twice_and_unloaded() {
    let mut jvm = Launch::truth("").start();
    let daemon = start_daemon(&tables(&["Truth$Plugin.value"]));
    for (command, expected) in [
        ("gc", Err("no class")),
        ("plugin", Ok(4711.0)),
        ("plugin", Err("several class loaders")),
        ("unplug", Err("no class")),
        ("plugin", Ok(4711.0)),
    ] {
        jvm.ask(command);
        eventually(&format!("after {command} it is {expected:?}"), || {
            let (value, causes) = (
                daemon.await_process(jvm.pid).get("field"),
                causes(&daemon, &jvm).concat(),
            );
            assert!(value.is_none_or(|it| it == 4711.0));
            let is_as_expected = expected.map_or_else(
                |it| value.is_none() && causes.contains(it),
                |it| value == Some(it),
            );
            is_as_expected.then_some(())
        });
    }
}

#[test]
fn the_command_lists_the_paths_with_their_values_and_no_string() {
    let mut jvm = Launch::truth("").start();
    jvm.ask("plugin");
    let pid = jvm.pid;
    let run = |pattern: &str| exporter(&format!("fields --pid {pid} {pattern}"), &[]);
    let list = |pattern| parse_fields(run(pattern).ok().lines());
    let (all, mut expected) = (list(""), jvm.true_fields());
    // The items of an array of numbers are listed only when they are asked for.
    assert_eq!(
        list("Truth.longs[1]"),
        BTreeMap::from_iter(expected.remove_entry("Truth.longs[1]"))
    );
    for (path, value) in expected {
        assert_eq!(all.get(&path), Some(&value), "{path}");
    }
    assert!(
        all.keys().all(|it| !it.contains("secret")
            && !it.contains("Lazy")
            && !it.starts_with("java.lang.")),
        "{all:#?}"
    );

    let paths = |pattern| Vec::from_iter(list(pattern).into_keys());
    assert_eq!(paths("*.pool?[0].b*"), ["Truth.pools[0].borrowed"]);
    assert_eq!(paths("Truth.Plugin.v"), ["Truth$Plugin.value"]);
    assert_eq!(paths("sessions"), ["Truth.sessions"]);
    assert!(paths("java.nio.Bits.").len() > 3);
    assert!(run("Truth.secret.").stderr.contains("no path matches"));
    assert!(
        exporter("fields --pid", &[&std::process::id().to_string()])
            .stderr
            .contains("holds no runtime")
    );
    assert!(
        exporter("fields --pid 4194304", &[])
            .stderr
            .contains("there is no process")
    );
}

/// While an `ArrayDeque` grows, its two indexes are equal, as they are when it is empty.
#[test]
#[ignore = "slow"]
fn a_deque_that_is_growing_is_never_read_as_empty() {
    let mut jvm = Launch::truth("-XX:+UseSerialGC").start();
    let daemon = start_daemon(&tables(&["Truth.backlog"]));
    jvm.ask("backlog");
    let mut served = 0;
    eventually("it has often been read", || {
        let size = daemon.process(jvm.pid)?.get("field")?;
        assert!(size >= 1.0);
        served += 1;
        (served == 30).then_some(())
    });
}
