//! Every JDK with every collector that it has. `scripts/install-runtimes` installs the JDKs.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::support::*;

const SERIAL: &str = "-XX:+UseSerialGC";
const PARALLEL: &str = "-XX:+UseParallelGC";
const G1: &str = "-XX:+UseG1GC";
const CMS: &str = "-XX:+UseConcMarkSweepGC";
const ZGC: &str = "-XX:+UseZGC";
const GENERATIONAL_ZGC: &str = "-XX:+UseZGC -XX:+ZGenerational";
const SHENANDOAH: &str = "-XX:+UseShenandoahGC";
const GENERATIONAL_SHENANDOAH: &str = "-XX:+UseShenandoahGC -XX:ShenandoahGCMode=generational";
const EPSILON: &str = "-XX:+UseEpsilonGC";

const WIDE: &str = "-XX:-UseCompressedOops -XX:-UseCompressedClassPointers";
const COMPACT: &str = "-XX:+UseCompactObjectHeaders";
const NO_COUNTERS: &str = "-XX:-UsePerfData";

static PATHS: LazyLock<Vec<String>> = LazyLock::new(|| {
    Launch::truth("")
        .start()
        .true_fields()
        .into_keys()
        .collect()
});

fn start(release: u32, options: &str) -> Program {
    Launch::truth_on(
        &java_of(release),
        &format!("-XX:+UnlockExperimentalVMOptions {options}"),
    )
    .start()
}

/// The exceptions are those of `docs/hotspot.md`.
fn expectation(release: u32, options: &str, sample: &Sample) -> Expect {
    let has = |option| options.contains(option);
    let label = |name| sample.labels.get(name).map_or("", String::as_str);
    let is_usage = ["_used_bytes", "_committed_bytes"]
        .iter()
        .any(|it| sample.name.ends_with(it));
    let is_live_usage = is_usage && !sample.name.contains("collection");
    let is_of_objects = [
        "jvm_buffer",
        "jvm_threads_state",
        "jvm_threads_deadlocked",
        "jvm_memory_objects",
        "jvm_runtime",
    ];
    match sample.name.as_str() {
        _ if has(CMS)
            && is_live_usage
            && (label("pool") == "CMS Old Gen" || label("area") == "heap") =>
        {
            if has(NO_COUNTERS) {
                Expect::Anything
            } else {
                Expect::Present
            }
        }
        _ if has(GENERATIONAL_SHENANDOAH)
            && label("pool").starts_with("Shenandoah")
            && (is_live_usage || label("pool") == "Shenandoah") =>
        {
            Expect::Anything
        }
        "jvm_memory_used_bytes" if release == 8 && has(G1) && label("area") == "heap" => {
            Expect::Present
        }
        name if release == 11
            && has(ZGC)
            && is_of_objects.iter().any(|it| name.starts_with(it)) =>
        {
            Expect::Anything
        }
        _ if has(NO_COUNTERS) => Expect::Equal,
        _ => usual_expectation(sample),
    }
}

fn check(release: u32, options: &str) -> Vec<String> {
    let daemon = Daemon::with_config(&format!(
        "discovery.interval = '100ms'\n{}",
        field_tables(&*PATHS)
    ));
    let mut jvm = start(release, options);
    let mut commands = vec!["monitors", "locks", "mixed", "add 4000", "direct 4321"];
    if !options.contains(EPSILON) {
        commands.extend(["gc", "finalizers 3", "gc"]);
    }
    for command in commands {
        // Each collection must be seen, for the allocation to be exact.
        daemon.await_process(jvm.pid);
        jvm.ask(command);
    }
    let (mut faults, _) =
        compare_with_mxbeans(&daemon, &mut jvm, |it| expectation(release, options, it));
    let (found, expected) = (daemon.await_process(jvm.pid).fields(), jvm.true_fields());
    let may_withhold = release == 11 && options.contains(ZGC);
    faults.retain(|it| {
        !(options.contains(NO_COUNTERS) && it == "problem disabled"
            || may_withhold && it == "problem unknown_version")
    });
    for (path, value) in expected {
        if found.get(&path).map_or(!may_withhold, |&it| it != value) {
            faults.push(format!("{path}: {:?}, but it is {value}", found.get(&path)));
        }
    }
    if !faults.is_empty() {
        let targets = daemon.targets().into_iter();
        faults.extend(
            targets
                .filter(|it| it["pid"] == jvm.pid)
                .map(|it| it["problems"].to_string()),
        );
    }
    faults
}

fn check_all(release: u32, collectors: &[&str], third: &str) {
    let mut faults = BTreeMap::new();
    for collector in collectors {
        for variant in [
            "".into(),
            format!("{WIDE} -XX:+PerfDisableSharedMem"),
            format!("{third} {NO_COUNTERS}"),
        ] {
            let options = format!("{collector} {variant}");
            faults.insert(options.clone(), check(release, &options));
        }
    }
    faults.retain(|_, it| !it.is_empty());
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
#[ignore = "needs scripts/install-runtimes"]
fn jdk_8_agrees_with_its_mxbeans() {
    check_all(8, &[SERIAL, PARALLEL, CMS, G1], "");
}

#[test]
#[ignore = "needs scripts/install-runtimes"]
fn jdk_11_agrees_with_its_mxbeans() {
    check_all(11, &[SERIAL, PARALLEL, CMS, G1, ZGC, EPSILON], "");
}

#[test]
#[ignore = "takes a minute"]
fn jdk_17_agrees_with_its_mxbeans() {
    check_all(
        17,
        &[SERIAL, PARALLEL, G1, ZGC, SHENANDOAH, EPSILON],
        "-XX:-UseCompressedOops",
    );
}

#[test]
#[ignore = "needs scripts/install-runtimes"]
fn jdk_21_agrees_with_its_mxbeans() {
    check_all(
        21,
        &[
            SERIAL,
            PARALLEL,
            G1,
            ZGC,
            GENERATIONAL_ZGC,
            SHENANDOAH,
            EPSILON,
        ],
        "-XX:LockingMode=2",
    );
}

#[test]
#[ignore = "needs scripts/install-runtimes"]
fn jdk_25_agrees_with_its_mxbeans() {
    check_all(
        25,
        &[
            SERIAL,
            PARALLEL,
            G1,
            ZGC,
            SHENANDOAH,
            GENERATIONAL_SHENANDOAH,
            EPSILON,
        ],
        COMPACT,
    );
    assert_eq!(check(25, "-XX:+UseG1GC -XX:LockingMode=1"), [""; 0]);
}

#[test]
#[ignore = "needs scripts/install-runtimes"]
fn a_thread_that_carries_a_virtual_one_is_waiting() {
    let daemon = Daemon::start();
    for release in [21, 25] {
        let mut jvm = start(release, G1);
        jvm.ask("virtual");
        jvm.ask("threads 1");
        let only_states = |it: &Sample| {
            if it.name == "jvm_threads_state" {
                Expect::Equal
            } else {
                Expect::Anything
            }
        };
        assert_eq!(
            compare_with_mxbeans(&daemon, &mut jvm, only_states),
            (vec![], 7)
        );
    }
}

#[test]
#[ignore = "needs scripts/install-runtimes"]
fn a_hundred_thousand_reads_under_constant_collection_give_no_wrong_value() {
    const READS: usize = 100_000;
    // Half of the paths lead through an object that is replaced all the time.
    let through_pool = PATHS
        .iter()
        .filter(|it| it.starts_with("Truth.pool."))
        .cycle();
    let paths = Vec::from_iter(PATHS.iter().zip(through_pool).flat_map(|(a, b)| [a, b]));
    let table = |(number, path)| format!("[[field]]\npath = '{path}'\nname = 'field_{number}'\n");
    let config: String = paths.iter().enumerate().map(table).collect();
    for (release, options) in [
        (8, CMS),
        (17, SERIAL),
        (17, PARALLEL),
        (17, G1),
        (17, ZGC),
        (17, SHENANDOAH),
        (21, GENERATIONAL_ZGC),
        (25, ZGC),
        (25, &format!("{GENERATIONAL_SHENANDOAH} {COMPACT}")),
    ] {
        let daemon = Daemon::with_config(&format!("discovery.interval = '100ms'\n{config}"));
        let mut jvm = start(release, &format!("{options} -Xms48m -Xmx48m"));
        jvm.ask("add 40000");
        jvm.ask("monitors");
        let expected = jvm.true_fields();
        let path = format!("/metrics?target={}", id_of(&daemon, &jvm));
        let collections = |jvm: &mut Program| {
            jvm.true_series()
                .named("jvm_gc_collection_seconds_count")
                .map(|it| it.value)
                .sum::<f64>()
        };
        jvm.ask("churn");
        let (mut served, scrapes) = (0, READS.div_ceil(paths.len()));
        for _ in 0..scrapes {
            for line in daemon.get(&path, &[]).text().lines() {
                let (series, value) = line.rsplit_once(' ').unwrap();
                let name = series.split('{').next().unwrap();
                let truth = match name.strip_prefix("field_") {
                    Some(number) => expected[paths[number.parse::<usize>().unwrap()]],
                    None if name == "jvm_threads_deadlocked" => 2.0,
                    None if name == "jvm_buffer_pool_capacity_bytes"
                        && series.contains("\"direct\"") =>
                    {
                        1_000_234.0
                    }
                    None => continue,
                };
                assert_eq!(value.parse(), Ok(truth), "{release} {options}: {line}");
                served += usize::from(name.starts_with("field_"));
            }
        }
        let (share, collections) = (
            served as f64 / (scrapes * paths.len()) as f64,
            collections(&mut jvm),
        );
        println!("{release} {options}: {share:.4} served, during {collections} collections");
        assert!(share >= 0.8 && collections >= 20.0, "{release} {options}");
    }
}

fn id_of(daemon: &Daemon, jvm: &Program) -> String {
    daemon.await_process(jvm.pid);
    let target = daemon.targets().into_iter().find(|it| it["pid"] == jvm.pid);
    target.unwrap()["id"].as_str().unwrap().into()
}
