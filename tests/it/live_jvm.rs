//! Compares the series from a real JVM's file with its own MXBeans. `JAVA_HOME` chooses the JDK.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::*;

/// Without the JIT and TLABs, an idle JVM's counters stand still and a report moves few.
const QUIET: &str = "-Xint -XX:-UseTLAB -XX:MaxMetaspaceSize=2g";

const FILES_ONLY: &str = "discovery = { interval = '100ms', read_memory = false }";

const COMPILATION_TIME: &str = "jvm_compilation_time_seconds_total";

fn assert_agrees(daemon: &Daemon, jvm: &mut Program) {
    jvm.ask("gc");
    let beans = serde_json::from_str(&jvm.ask("report")).unwrap();
    let scrape = daemon.await_process(jvm.pid);
    assert_agrees_with_mxbeans(&scrape, &beans, |series| match series {
        // These two are compared with jstat below. Under -Xint, JMX has no compilation time.
        COMPILATION_TIME => Some(f64::INFINITY),
        _ if series.starts_with("jvm_gc_collection_seconds_sum") => Some(f64::INFINITY),
        // This allows for what the report itself allocates, or for one G1 region.
        _ if series.contains("_used_")
            && (series.contains("Eden") || series.contains("{heap}")) =>
        {
            Some(1_048_576.0)
        }
        _ => None,
    });
    assert_times_are_jstats(&scrape, jvm.pid);
}

/// JMX has a timer of its own, which drifts from the file's whenever the collector is descheduled
/// between the two. jstat reads the file's timer, and so must agree to the nanosecond.
fn assert_times_are_jstats(scrape: &Scrape, pid: u32) {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let mut words = maps.split_whitespace();
    let path = words.find(|it| it.contains("/hsperfdata_")).unwrap();
    let mut jstat = Command::new(java_tool("jstat"));
    jstat.args([
        "-J-XX:-UsePerfData",
        "-J-Djstat.showUnsupported=true",
        "-snap",
    ]);
    let snap = Run::of(jstat.arg(format!("file:///proc/{pid}/root{path}")), "").ok();
    let counter = |name: String| {
        let mut lines = snap.lines();
        lines.find_map(|line| {
            line.strip_prefix(&name)?
                .strip_prefix('=')?
                .parse::<f64>()
                .ok()
        })
    };
    let frequency = counter("sun.os.hrt.frequency".into()).unwrap();
    assert_eq!(
        scrape.get(COMPILATION_TIME),
        counter("java.ci.totalTime".into()).map(|ticks| ticks / frequency)
    );
    let expected = (0..3).filter_map(|collector| {
        let of = |part| counter(format!("sun.gc.collector.{collector}.{part}"));
        Some((of("invocations")?, of("time")? / frequency))
    });
    let found = scrape
        .named("jvm_gc_collection_seconds_count")
        .map(|count| {
            let sum = format!("jvm_gc_collection_seconds_sum{{{}}}", count.labels["gc"]);
            (count.value, scrape.value(&sum))
        });
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
}

fn life_cycle(launch: Launch, name: &str) {
    let daemon = Daemon::with_config(FILES_ONLY);
    let mut jvm = launch.start();
    let before = daemon.await_process(jvm.pid);
    assert_eq!(before.info("process_name"), Some(name));
    assert_eq!(before.value("shm_target_up"), 1.0);

    jvm.ask("threads 7");
    let threads = before.value("jvm_threads_current") + 7.0;
    assert_eq!(
        daemon
            .process(jvm.pid)
            .unwrap()
            .value("jvm_threads_current"),
        threads
    );
    jvm.ask("workload");
    assert_agrees(&daemon, &mut jvm);

    jvm.freeze();
    let frozen = daemon.process(jvm.pid).unwrap();
    assert_eq!(frozen.value("shm_target_up"), 1.0);
    assert_eq!(frozen.value("jvm_gc_last_cause_info{System.gc()}"), 1.0);
    assert_process_series_are_procfs(&frozen, jvm.pid);

    jvm.kill();
    assert!(daemon.process(jvm.pid).is_none());
    daemon.await_pass();
    assert!(daemon.scrape().target("process_name", name).is_none());
}

fn assert_process_series_are_procfs(scrape: &Scrape, pid: u32) {
    let field = |file: &str, name: &str| -> f64 {
        let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
        text.split_once(name)
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    let open = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
    assert_eq!(scrape.value("process_open_fds"), open as f64);
    assert_eq!(
        scrape.value("process_max_fds"),
        field("limits", "Max open files")
    );
    assert_eq!(
        scrape.value("process_virtual_memory_bytes"),
        field("status", "VmSize:") * 1024.0
    );
    // The kernel sums resident memory exactly only for `status`.
    let resident =
        scrape.value("process_resident_memory_bytes") / (field("status", "VmRSS:") * 1024.0);
    assert!((0.9..1.1).contains(&resident), "{resident}");
    assert!(scrape.value("process_cpu_seconds_total") > 0.0);
}

#[test]
fn on_the_host_from_start_to_kill() {
    life_cycle(
        Launch::jvm("on-host", &format!("{QUIET} -XX:+UseG1GC")),
        "on-host",
    );
}

#[test]
fn in_a_container_from_start_to_kill() {
    let launch = Launch::jvm("contained", &format!("{QUIET} -XX:+UseSerialGC"));
    life_cycle(launch.contained(""), "contained");
}

#[test]
fn compilation_time_is_what_jstat_reads_from_a_frozen_jvm() {
    let daemon = Daemon::with_config(FILES_ONLY);
    let mut jvm = Launch::jvm("compiling", "-XX:+UseSerialGC").start();
    jvm.ask("workload");
    eventually("it has compiled a method", || {
        daemon
            .process(jvm.pid)?
            .get(COMPILATION_TIME)
            .filter(|&seconds| seconds > 0.0)
    });
    jvm.freeze();
    assert_times_are_jstats(&daemon.await_process(jvm.pid), jvm.pid);
}

#[test]
fn the_parallel_collectors_moving_limits_are_followed() {
    let daemon = Daemon::with_config(FILES_ONLY);
    for sizing in ["-XX:+UseAdaptiveSizePolicy", "-XX:-UseAdaptiveSizePolicy"] {
        // The JVM publishes only the first 1,024 bytes of its options.
        let padded = format!("-XX:+UseParallelGC -Dpad={} {sizing}", "x".repeat(1100));
        let mut jvm = Launch::jvm("padded", &padded).start();
        jvm.ask("garbage 150");
        let beans: serde_json::Value = serde_json::from_str(&jvm.ask("report")).unwrap();
        let limit = daemon.await_process(jvm.pid).get("jvm_memory_max_bytes");
        assert_eq!(limit, beans["heap"]["max"].as_f64());

        let options = format!("{QUIET} -XX:+UseParallelGC {sizing}");
        let mut jvm = Launch::jvm("parallel", &options).start();
        for mebibytes in [40, 90, 150, 60] {
            jvm.ask(&format!("garbage {mebibytes}"));
            assert_agrees(&daemon, &mut jvm);
        }
    }
}

#[test]
fn a_pause_is_timed_while_the_jvm_is_frozen_in_it() {
    const SERIES: &str = "jvm_gc_pause_in_progress_seconds{MarkSweepCompact}";
    let daemon = Daemon::with_config(FILES_ONLY);
    let mut jvm = Launch::jvm("pausing", "-XX:+UseSerialGC -Xms512m -Xmx512m").start();
    jvm.ask("retain 8");
    let at_rest = daemon.await_process(jvm.pid);
    assert_eq!(at_rest.value(SERIES), 0.0);

    let asked = Instant::now();
    (0..5).for_each(|_| jvm.tell("gc"));
    let pause = || daemon.process(jvm.pid).unwrap().value(SERIES);
    eventually("it is frozen in a pause", || {
        jvm.freeze();
        (pause() > 0.0).then_some(()).or_else(|| {
            jvm.signal(Signal::CONT);
            None
        })
    });
    std::thread::sleep(Duration::from_secs(1));
    let lasted = pause();
    // The JVM records its start to the millisecond, a moment after its clock starts.
    assert!(
        lasted >= 1.0 && lasted <= asked.elapsed().as_secs_f64() + 0.05,
        "{lasted}"
    );

    jvm.signal(Signal::CONT);
    (0..5).for_each(|_| drop(jvm.read_line()));
    let after = daemon.process(jvm.pid).unwrap();
    assert_eq!(after.value(SERIES), 0.0);
    assert!(after.value("jvm_gc_collection_seconds_sum{MarkSweepCompact}") >= lasted - 0.05);
}
