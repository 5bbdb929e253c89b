//! The sets of names that a JVM can be served under.

use std::collections::BTreeSet;
use std::fs;

use crate::deployment::assert_dashboard_has_data;
use crate::prometheus::Prometheus;
use crate::support::*;

fn sum(scrape: &Scrape, name: &str, area: &str) -> f64 {
    scrape
        .named(name)
        .filter(|it| it.labels["area"] == area)
        .map(|it| it.value)
        .sum()
}

#[test]
fn micrometers_names_have_the_values_of_the_mxbeans_and_the_kernel() {
    let daemon =
        Daemon::with_config("discovery.interval = '100ms'\nhotspot.names = ['micrometer', '0.16']");
    let cgroup = Cgroup::new("cpu");
    cgroup.set_cpu_quota(100);
    let mut jvm = Launch::truth("-XX:+UseSerialGC").in_cgroup(&cgroup).start();
    for command in ["direct 4096", "monitors", "gc"] {
        daemon.await_process(jvm.pid);
        jvm.ask(command);
    }
    let same = [
        ("jvm_threads_live_threads", "jvm_threads_current"),
        (
            "jvm_threads_started_threads_total",
            "jvm_threads_started_total",
        ),
        ("jvm_threads_deadlocked_threads", "jvm_threads_deadlocked"),
        (
            "jvm_threads_states_threads{timed-waiting}",
            "jvm_threads_state{TIMED_WAITING}",
        ),
        (
            "jvm_threads_states_threads{blocked}",
            "jvm_threads_state{BLOCKED}",
        ),
        ("jvm_classes_loaded_classes", "jvm_classes_currently_loaded"),
        (
            "jvm_buffer_total_capacity_bytes{direct}",
            "jvm_buffer_pool_capacity_bytes{direct}",
        ),
        (
            "jvm_memory_committed_bytes{heap,Tenured Gen}",
            "jvm_memory_pool_committed_bytes{Tenured Gen}",
        ),
        (
            "jvm_memory_max_bytes{nonheap,Metaspace}",
            "jvm_memory_pool_max_bytes{Metaspace}",
        ),
        ("jvm_memory_bytes_max{heap}", "jvm_memory_max_bytes{heap}"),
        (
            "jvm_gc_live_data_size_bytes",
            "jvm_memory_pool_collection_used_bytes{Tenured Gen}",
        ),
        (
            "jvm_gc_max_data_size_bytes",
            "jvm_memory_pool_max_bytes{Tenured Gen}",
        ),
        (
            "jvm_gc_pause_seconds_count{end of major GC}",
            "jvm_gc_collection_seconds_count{MarkSweepCompact}",
        ),
    ];
    let (ours, truth) = eventually("they agree", || {
        let (truth, ours) = (jvm.true_series(), daemon.process(jvm.pid)?);
        let agrees = same
            .iter()
            .all(|it| ours.get(it.0) == Some(truth.value(it.1)))
            && ["heap", "nonheap"].iter().all(|area| {
                let name = "jvm_memory_committed_bytes";
                sum(&ours, name, area) == sum(&truth, name, area)
            });
        (agrees && ours.get("process_cpu_usage").is_some()).then_some((ours, truth))
    });
    assert!(
        ours.named("jvm_memory_used_bytes")
            .all(|it| it.labels.contains_key("id"))
    );
    assert_eq!(ours.named("jvm_info").count(), 1);
    let milliseconds = 1e3 * truth.value("jvm_compilation_time_seconds_total");
    assert!((0.5..2.0).contains(&(ours.value("jvm_compilation_time_ms_total") / milliseconds)));
    // Only the full collections have moved objects to the old generation.
    let promoted = ours.value("jvm_gc_memory_promoted_bytes_total")
        / ours.value("jvm_gc_live_data_size_bytes");
    assert!((1.0..1.5).contains(&promoted), "{promoted}");
    let [longest, total, count] = ["max", "sum", "count"]
        .map(|it| ours.value(&format!("jvm_gc_pause_seconds_{it}{{MarkSweepCompact}}")));
    assert!((0.5 * total / count..=total).contains(&longest));

    let entries = |name| {
        fs::read_dir(format!("/proc/{}/{name}", jvm.pid))
            .unwrap()
            .count() as f64
    };
    eventually("the kernel agrees", || {
        let expected = [
            ("process_threads", entries("task")),
            ("process_files_open_files", entries("fd")),
            ("system_cpu_count", 1.0),
        ];
        daemon
            .process(jvm.pid)
            .filter(|ours| expected.iter().all(|it| ours.get(it.0) == Some(it.1)))
    });
    let age = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
        - truth.value("process_start_time_seconds");
    assert!((1.0..age).contains(&ours.value("process_uptime_seconds")));
}

#[test]
fn without_a_jvms_memory_no_area_is_served_in_part() {
    let daemon = Daemon::with_config(
        "discovery = { interval = '100ms', read_memory = false }\nhotspot.names = 'micrometer'",
    );
    let mut jvm = Launch::jvm("partial", "-XX:+UseG1GC").start();
    jvm.ask("gc");
    let scrape = eventually("it has a heap", || {
        daemon
            .process(jvm.pid)
            .filter(|it| it.has_prefix("jvm_memory_used"))
    });
    let pools = BTreeSet::from_iter(
        scrape
            .named("jvm_memory_used_bytes")
            .map(|it| &*it.labels["id"]),
    );
    assert_eq!(
        pools,
        ["G1 Eden Space", "G1 Old Gen", "G1 Survivor Space"].into()
    );
    assert!(
        scrape
            .get("jvm_memory_pool_used_bytes{Metaspace}")
            .is_some()
    );
}

#[test]
fn a_target_can_have_its_own_set_and_a_reload_changes_it() {
    let config = |names| {
        format!(
            "discovery.interval = '100ms'\nhotspot.names = '0.16'\n[[target]]\nmatch.name = 'own'\nhotspot.names = {names}"
        )
    };
    let daemon = Daemon::with_config(&config("'micrometer'"));
    let [own, other] = ["own", "other"].map(|it| Launch::jvm(it, "").start());
    let await_names = |pid, expected| {
        let names = [
            "jvm_runtime_info",
            "jvm_memory_bytes_used",
            "jvm_threads_live_threads",
            "system_cpu_count",
        ];
        eventually("it has its names", || {
            daemon
                .process(pid)
                .filter(|it| names.map(|name| it.has_prefix(name)) == expected)
        });
    };
    await_names(own.pid, [true, false, true, true]);
    await_names(other.pid, [false, true, false, false]);
    daemon.reload(&config("['1.x', '0.16']"));
    await_names(own.pid, [true, true, false, false]);
}

#[test]
fn a_push_has_each_pool_once_and_with_micrometers_names_the_processors() {
    let mut receiver = Receiver::start(&[]);
    let _daemon = Daemon::with_config(&format!(
        "discovery.interval = '100ms'\nhotspot.names = ['0.16', 'micrometer']\notlp = {{ endpoint = 'http://{}', interval = '1s' }}
         target = [{{ match.name = 'twice-named', action = 'include' }}]",
        receiver.address("http")
    ));
    let _jvm = Launch::jvm("twice-named", "-XX:+UseG1GC")
        .through(&["taskset", "1"])
        .start();
    let push = eventually("it has a utilization", || {
        Some(receiver.next_push_of("twice-named"))
            .filter(|it| it.get("jvm.cpu.recent_utilization").is_some())
    });
    assert_eq!(
        (
            push.point("jvm.cpu.count").value,
            push.point("jvm.cpu.recent_utilization").kind
        ),
        (1.0, "gauge")
    );
    let limits = push
        .points
        .iter()
        .filter(|it| it.name == "jvm.memory.limit" && it.attributes["jvm.memory.type"] == "heap");
    assert_eq!(
        Vec::from_iter(limits.map(|it| it.value)),
        [f64::from(128 << 20)]
    );
}

#[test]
#[ignore = "slow"]
fn the_dashboard_shows_the_same_heap_with_every_set() {
    for names in [
        "'0.16'",
        "'micrometer'",
        "['0.16', '1.x']",
        "['0.16', 'micrometer']",
    ] {
        let config = format!(
            "discovery.interval = '100ms'\nhotspot.names = {names}\ntarget = [{{ match.name = 'named', name = 'graphed', action = 'include' }}]"
        );
        let daemon = Daemon::with_config(&config);
        let prometheus = Prometheus::scraping(&daemon.address, false);
        let mut jvm = Launch::jvm("named", "-XX:+UseG1GC").start();
        assert_dashboard_has_data(&prometheus, Some("jvm_"), || drop(jvm.ask("garbage 20")));
        let limit = crate::deployment::dashboard_queries()
            .into_iter()
            .find(|it| it.contains("jvm_memory_bytes_max"))
            .unwrap();
        assert_eq!(
            prometheus.query(&format!("sum({limit})")),
            Some(f64::from(128 << 20)),
            "{names}"
        );
    }
}
