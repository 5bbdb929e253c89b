//! Tests what is pushed: through a real collector, against `/metrics`, and across restarts and
//! exits.

use std::process::{Command, Stdio};

use rustix::process::Signal;

use crate::support::*;

fn push_to(address: &str, settings: &str) -> String {
    format!(
        "discovery.interval = \"100ms\"\n[otlp]\nendpoint = \"http://{address}\"\ninterval = \"300ms\"\n{settings}"
    )
}

/// Starts the Rotel collector, and returns it with its addresses for HTTP and for gRPC.
fn rotel(forward_to: &Receiver) -> (Background, [String; 2]) {
    let find =
        "import importlib.util as u; print(u.find_spec('rotel').submodule_search_locations[0])";
    let package = Run::of(tool("python3").args(["-c", find]), "").ok();
    let addresses = [free_address(), free_address()];
    let mut command = Command::new(format!("{}/rotel-agent", package.trim()));
    command.args([
        "start",
        "--otlp-http-endpoint",
        &addresses[0],
        "--otlp-grpc-endpoint",
        &addresses[1],
    ]);
    command.args([
        "--exporter",
        "otlp",
        "--otlp-exporter-protocol",
        "http",
        "--disable-batching",
    ]);
    command.args([
        "--otlp-exporter-endpoint",
        &format!("http://{}", forward_to.address("http")),
    ]);
    (Background::start(command.stdout(Stdio::null())), addresses)
}

/// Starts a JVM and a Mono program and freezes them, so that a push and a scrape see the same
/// values.
fn jvm_and_mono(name: &str) -> (Program, Program) {
    let mut jvm = Launch::jvm(name, "-XX:+UseG1GC").start();
    jvm.ask("workload");
    let mut mono = Launch::mono(&format!("{name}.Mono")).start();
    mono.ask("create|Work|Job|AverageTimer32|Jobs|AverageBase|Queue|NumberOfItems32");
    mono.ask("time|Work|Job|Jobs|3");
    mono.ask("set|Work|Queue|-4");
    jvm.freeze();
    mono.freeze();
    (jvm, mono)
}

#[test]
fn a_real_collector_forwards_what_a_scrape_shows_over_both_protocols() {
    let (jvm, mono) = jvm_and_mono("collected");
    for (index, protocol) in ["http/protobuf", "grpc"].into_iter().enumerate() {
        let mut receiver = Receiver::start(&[]);
        let (_rotel, addresses) = rotel(&receiver);
        let settings =
            format!("protocol = \"{protocol}\"\ncompression = \"gzip\"\nnames = \"prometheus\"");
        let daemon = Daemon::with_config(&push_to(&addresses[index], &settings));
        for (name, pid) in [("collected", jvm.pid), ("collected.Mono", mono.pid)] {
            let (pushed, scrape) = (receiver.next_push_of(name), daemon.await_process(pid));
            assert_eq!(pushed.attributes["process.pid"], pid.to_string());
            let mut expected: Vec<_> = scrape
                .0
                .iter()
                .map(|it| {
                    let mut labels = it.labels.clone();
                    labels.retain(|name, _| {
                        !["process_name", "container", "unit"].contains(&name.as_str())
                    });
                    labels
                        .entry("le".into())
                        .and_modify(|le| *le = le.parse::<f64>().unwrap().to_string());
                    (it.name.clone(), labels, it.value.to_string())
                })
                .collect();
            let mut found = Vec::new();
            for point in &pushed.points {
                let mut add = |ending: &str, le: Option<f64>, value: f64| {
                    let mut labels = point.attributes.clone();
                    labels.extend(le.map(|le| ("le".into(), le.to_string())));
                    found.push((format!("{}{ending}", point.name), labels, value.to_string()));
                };
                if point.kind != "histogram" {
                    add("", None, point.value);
                    continue;
                }
                add("_count", None, point.value);
                add("_sum", None, number(&point.json["sum"]));
                let mut below = 0.0;
                for (index, count) in point.json["bucketCounts"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .enumerate()
                {
                    below += number(count);
                    add(
                        "_bucket",
                        Some(
                            point.json["explicitBounds"][index]
                                .as_f64()
                                .unwrap_or(f64::INFINITY),
                        ),
                        below,
                    );
                }
            }
            // These are of the test's whole cgroup, which is not frozen, and any process in it may serve them.
            let of_cgroup = ["shm_target_memory_", "shm_target_cpu_", "shm_target_oom_"];
            for series in [&mut expected, &mut found] {
                series.retain(|it| !of_cgroup.iter().any(|prefix| it.0.starts_with(prefix)));
                series.sort();
            }
            assert_eq!(found, expected);
        }
    }
}

#[test]
fn a_jvm_follows_the_semantic_conventions_with_the_values_of_its_mxbeans() {
    let mut receiver = Receiver::start(&[]);
    let config = push_to(&receiver.address("http"), "");
    let _daemon = Daemon::with_config(&format!("discovery.read_memory = false\n{config}"));
    let mut jvm = Launch::jvm("conventional", "-XX:+UseG1GC -Xint").start();
    jvm.ask("workload");
    let beans: serde_json::Value = serde_json::from_str(&jvm.ask("report")).unwrap();
    let pushed = receiver.next_push_of("conventional");
    let bean = |path: &str| beans.pointer(path).unwrap().as_f64().unwrap();
    for (series, kind, unit, expected) in [
        (
            "jvm.memory.used{G1 Old Gen}",
            "updown",
            "By",
            bean("/pools/G1 Old Gen/usage/used"),
        ),
        (
            "jvm.memory.committed{G1 Old Gen}",
            "updown",
            "By",
            bean("/pools/G1 Old Gen/usage/committed"),
        ),
        (
            "jvm.memory.limit{G1 Old Gen}",
            "updown",
            "By",
            bean("/pools/G1 Old Gen/usage/max"),
        ),
        (
            "jvm.memory.used_after_last_gc{G1 Eden Space}",
            "updown",
            "By",
            0.0,
        ),
        (
            "jvm.gc.duration{end of minor GC}",
            "histogram",
            "s",
            bean("/collectors/G1 Young Generation/count"),
        ),
        (
            "jvm.gc.duration{end of major GC}",
            "histogram",
            "s",
            bean("/collectors/G1 Old Generation/count"),
        ),
        (
            "jvm.thread.count{true}",
            "updown",
            "{thread}",
            bean("/threads/daemon"),
        ),
        (
            "jvm.thread.count{false}",
            "updown",
            "{thread}",
            bean("/threads/live") - bean("/threads/daemon"),
        ),
        (
            "jvm.class.loaded",
            "counter",
            "{class}",
            bean("/classes/loaded"),
        ),
        (
            "jvm.class.unloaded",
            "counter",
            "{class}",
            bean("/classes/unloaded"),
        ),
        (
            "jvm.class.count",
            "updown",
            "{class}",
            bean("/classes/current"),
        ),
    ] {
        let point = pushed.point(series);
        assert_eq!(
            (point.kind, point.unit.as_str(), point.value),
            (kind, unit, expected),
            "{series}"
        );
    }
    assert_eq!(
        pushed.point("jvm.memory.used{Metaspace}").attributes["jvm.memory.type"],
        "non_heap"
    );
    assert_eq!(
        pushed.point("jvm.cpu.time").value,
        pushed.point("process_cpu_seconds_total").value
    );
    for absent in [
        "jvm.memory.limit{G1 Eden Space}",
        "jvm_memory_used_bytes",
        "jvm_threads_current",
    ] {
        assert!(pushed.get(absent).is_none(), "{absent}");
    }
    for (attribute, property) in [
        ("process.runtime.name", "java.runtime.name"),
        ("process.runtime.version", "java.runtime.version"),
    ] {
        assert_eq!(pushed.attributes[attribute], beans["runtime"][property]);
    }
    let started = pushed.point("jvm.class.loaded").start - bean("/runtime/startTimeMs") / 1000.0;
    assert!((-10.0..=0.0).contains(&started), "{started}");
}

#[test]
fn variables_alone_configure_it_and_cannot_rename_a_target() {
    let _programs = jvm_and_mono("environed");
    let mut receiver = Receiver::start(&[]);
    let mut command = Command::new(binary());
    command
        .args(["--web.listen-address", "none"])
        .stderr(Stdio::null())
        .envs([
            (
                "OTEL_EXPORTER_OTLP_ENDPOINT",
                format!("http://{}/base", receiver.address("http")).as_str(),
            ),
            ("OTEL_EXPORTER_OTLP_HEADERS", "api-key=a%20b"),
            ("OTEL_METRIC_EXPORT_INTERVAL", "300"),
            ("OTEL_SERVICE_NAME", "watcher"),
            (
                "OTEL_RESOURCE_ATTRIBUTES",
                "service.name=x,service.instance.id=y,process.pid=1,process.title=z,team=a%2Cb",
            ),
            (
                "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION",
                "base2_exponential_bucket_histogram",
            ),
        ]);
    let daemon = Background::start(&mut command);
    let (mono, own) = (
        receiver.next_push_of("environed.Mono"),
        receiver.next_push_of("watcher"),
    );
    let request = receiver.requests().remove(0);
    assert_eq!(
        (request.path.as_str(), request.headers["api-key"].as_str()),
        ("/base/v1/metrics", "a b")
    );
    assert!(request.headers["user-agent"].starts_with("shm_exporter/"));
    assert_eq!(
        [
            &mono.attributes["team"],
            &own.attributes["team"],
            &own.attributes["service.instance.id"]
        ],
        ["a,b", "a,b", "y"]
    );
    assert!(
        mono.attributes["service.instance.id"] != "y"
            && mono.attributes["process.pid"] != "1"
            && !mono.attributes.contains_key("process.title")
    );
    assert!(!format!("{:?}", receiver.requests()).contains("EXAMPLE"));

    let job = mono.point("mono_work_job_seconds");
    let index = number(&job.json["positive"]["offset"]);
    let bound = |index: f64| (index / number(&job.json["scale"]).exp2()).exp2();
    assert_eq!((job.kind, job.value), ("exponentialHistogram", 1.0));
    assert!((bound(index)..=bound(index + 1.0)).contains(&number(&job.json["sum"])));

    let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let listening: Vec<_> = sockets
        .lines()
        .filter(|it| it.contains(" 0A "))
        .map(|it| format!("socket:[{}]", it.split_whitespace().nth(9).unwrap()))
        .collect();
    let mut open = std::fs::read_dir(format!("/proc/{}/fd", daemon.pid()))
        .unwrap()
        .filter_map(|it| it.unwrap().path().read_link().ok());
    assert!(!open.any(|it| listening.contains(&it.to_string_lossy().into())));
}

#[test]
fn a_restart_of_the_daemon_is_no_reset_and_a_reset_is() {
    let [mut elder, mut mono] = [(); 2].map(|()| Launch::mono("Lasting").start());
    mono.ask("create|Till|Sales|CounterDelta64");
    mono.ask("set|Till|Sales|100");
    let mut receiver = Receiver::start(&[]);
    let config = format!(
        "sampler.tick_ring = true\n{}",
        push_to(&receiver.address("http"), "")
    );
    let first = Daemon::with_config(&config);
    // The younger of the two programs is pushed last.
    receiver.next_push_of("Lasting");
    let before = receiver.next_push_of("Lasting");
    drop(first);
    elder.kill();
    let _second = Daemon::with_config(&config);
    receiver.next_push_of("Lasting");
    let after = receiver.next_push_of("Lasting");
    let start = |pushed: &Resource, series| pushed.point(series).start;
    assert_ne!(
        before.attributes["shm_exporter.target.id"],
        after.attributes["shm_exporter.target.id"]
    );
    assert_eq!(
        before.attributes["service.instance.id"],
        after.attributes["service.instance.id"]
    );
    assert_eq!(
        start(&before, "mono_till_sales_total"),
        start(&after, "mono_till_sales_total")
    );
    assert!(start(&after, "shm_vm_ticks_total{idle}") > before.points[0].time);

    mono.ask("set|Till|Sales|0");
    let reset = eventually("the reset is pushed", || {
        receiver
            .next_push_of("Lasting")
            .get("mono_till_sales_total")
            .cloned()
    });
    assert!(reset.value == 0.0 && reset.start > after.points[0].time);
}

#[test]
fn deltas_add_up_across_failed_pushes_and_leave_out_what_an_earlier_run_may_have_sent() {
    let mut mono = Launch::mono("Differenced").start();
    mono.ask("create|Till|Sales|CounterDelta64|Wait|AverageTimer32|Waits|AverageBase");
    mono.ask("set|Till|Sales|1000");
    mono.ask("time|Till|Wait|Waits|1");
    let mut receiver = Receiver::start(&[]);
    receiver.script("503");
    let config = push_to(&receiver.address("http"), "temporality = \"delta\"");
    let daemon = Daemon::with_config(&config);
    receiver.await_requests(1);
    mono.ask("add|Till|Sales|5");
    receiver.script("ok");
    receiver.next_push_of("Differenced");
    for answers in ["ok", "503 503 ok", "500 500 ok"] {
        receiver.script(answers);
        mono.ask("add|Till|Sales|7");
        mono.ask("time|Till|Wait|Waits|1");
        receiver.next_push_of("Differenced");
    }
    let pushes = receiver.pushes_of("Differenced");
    for (series, expected) in [
        ("mono_till_sales_total", 26.0),
        ("mono_till_wait_seconds", 3.0),
    ] {
        let points: Vec<_> = pushes.iter().filter_map(|it| it.get(series)).collect();
        assert_eq!(points.iter().map(|it| it.value).sum::<f64>(), expected);
        assert!(
            points
                .windows(2)
                .all(|it| it[0].is_delta && it[1].start == it[0].time)
        );
    }

    daemon.reload(&format!(
        "{config}\n[[rule]]\nseries = 'mono_till_sales_total'\nname = 'sales'"
    ));
    (0..2).for_each(|_| drop(receiver.next_push_of("Differenced")));
    let pushes = receiver.pushes_of("Differenced");
    assert_eq!(
        pushes
            .iter()
            .find_map(|it| it.get("sales_total"))
            .unwrap()
            .value,
        0.0
    );
}

#[test]
fn a_job_shorter_than_the_interval_is_pushed_at_shutdown_with_its_last_values() {
    let mut receiver = Receiver::start(&[]);
    let mut daemon = Daemon::with_config(
        &push_to(&receiver.address("grpc"), "protocol = \"grpc\"").replace("300ms", "1h"),
    );
    receiver.await_requests(1);
    let (mut mono, mut jvm) = (
        Launch::mono("Brief").start(),
        Launch::jvm("brief", "-XX:+UseSerialGC").start(),
    );
    daemon.await_process(mono.pid);
    daemon.await_process(jvm.pid);
    mono.ask("create|Batch|Rows|CounterDelta64");
    mono.ask("set|Batch|Rows|42");
    jvm.ask("gc");
    // One ends by itself and removes its file, and the other is killed.
    drop(mono);
    jvm.kill();
    daemon.signal(Signal::TERM);
    assert_eq!(daemon.await_exit(), Some(0));
    let [mono, jvm] =
        ["Brief", "brief"].map(|name| <[_; 1]>::try_from(receiver.pushes_of(name)).unwrap());
    assert_eq!(mono[0].point("mono_batch_rows_total").value, 42.0);
    assert_eq!(jvm[0].point("jvm.gc.duration{end of major GC}").value, 1.0);
}
