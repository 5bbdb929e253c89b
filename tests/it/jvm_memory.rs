//! What is read from a JVM's own memory. `JAVA_HOME` chooses the JDK, and `jvm_releases.rs` tries them all.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use rustix::process::Signal;

use crate::support::*;

const ALLOCATED: &str = "jvm_memory_pool_allocated_bytes_total";
const ESTIMATED: &str =
    "shm_target_estimated_observations_total{jvm_memory_pool_allocated_bytes_total}";

#[track_caller]
fn assert_agrees(daemon: &Daemon, jvm: &mut Program) {
    assert_eq!(
        compare_with_mxbeans(daemon, jvm, usual_expectation).0,
        [""; 0]
    );
}

#[test]
fn jdk_17_with_g1_has_all_98_series_of_the_agent() {
    let daemon = Daemon::start();
    let mut jvm =
        Launch::truth_on(&java_of(17), "-XX:+UseG1GC -XX:MaxDirectMemorySize=77m").start();
    for command in [
        "young 1",
        "monitors",
        "locks",
        "mixed",
        "threads 70",
        "finalizers 5",
    ] {
        daemon.await_process(jvm.pid);
        jvm.ask(command);
    }
    assert_agrees(&daemon, &mut jvm);
    let scrape = daemon.await_process(jvm.pid);
    // The agent has five more, which `live_jvm.rs` compares with `/proc`.
    assert_eq!(
        jvm.true_series().0.len()
            + scrape
                .0
                .iter()
                .filter(|it| it.name.starts_with("process_"))
                .count()
            - 1,
        98
    );
    scrape.assert_values(&[
        ("jvm_threads_deadlocked", 6.0),
        ("jvm_threads_deadlocked_monitor", 2.0),
        ("jvm_memory_objects_pending_finalization", 5.0),
        ("jvm_buffer_pool_max_bytes", f64::from(77 << 20)),
        ("jvm_gc_info{per_region}", 1.0),
        (ESTIMATED, 0.0),
    ]);

    jvm.freeze();
    assert_eq!(
        daemon
            .await_process(jvm.pid)
            .value("jvm_threads_deadlocked"),
        6.0
    );
}

/// The names and labels of a target's series.
fn series_of(scrape: &Scrape) -> BTreeSet<String> {
    let describe = |it: &Sample| {
        let labels = it
            .labels
            .iter()
            .filter(|it| !["slot", "pid"].contains(&it.0.as_str()));
        format!("{} {:?}", it.name, Vec::from_iter(labels))
    };
    // Only one of the processes in a cgroup has its series.
    let is_of_cgroup = |it: &Sample| {
        ["memory", "oom", "cpu"]
            .iter()
            .any(|word| it.name.starts_with(&format!("shm_target_{word}")))
    };
    scrape
        .0
        .iter()
        .filter(|it| !is_of_cgroup(it))
        .map(describe)
        .collect()
}

#[test]
fn a_jvm_without_a_file_has_every_usual_series() {
    const OPTIONS: &str = "-XX:+UseSerialGC";
    let daemon = Daemon::start();
    let exercise = |launch: Launch| {
        let mut jvm = launch.start();
        for command in ["young 1", "young 1", "gc"] {
            daemon.await_process(jvm.pid);
            jvm.ask(command);
        }
        assert_agrees(&daemon, &mut jvm);
        let scrape = daemon.await_process(jvm.pid);
        // The sampler has seen each pause by itself.
        assert_eq!(
            scrape.value("jvm_gc_pause_duration_seconds_count{MarkSweepCompact}"),
            1.0
        );
        series_of(&scrape)
    };
    let usual = exercise(Launch::truth(OPTIONS));
    for launch in [
        Launch::truth(&format!("{OPTIONS} -XX:+PerfDisableSharedMem")),
        Launch::truth(&format!("{OPTIONS} -Djava.io.tmpdir=."))
            .contained("mount -o remount,ro /tmp"),
        Launch::truth(&format!("{OPTIONS} -Djava.io.tmpdir=."))
            .contained("mount -o remount,size=4k /tmp; echo full > /tmp/a"),
    ] {
        let found = exercise(launch);
        assert_eq!(Vec::from_iter(usual.symmetric_difference(&found)), [""; 0]);
    }
}

#[test]
fn pauses_of_a_jvm_without_a_file_are_followed_between_scrapes() {
    let daemon = Daemon::start();
    let mut jvm = Launch::truth("-XX:+UseSerialGC -XX:+PerfDisableSharedMem").start();
    daemon.await_process(jvm.pid);
    for _ in 0..8 {
        jvm.ask("young 1");
        std::thread::sleep(std::time::Duration::from_millis(300));
    }
    // One read after all of them would have to estimate nearly all.
    let scrape = daemon.await_process(jvm.pid);
    assert_eq!(
        scrape.value("jvm_gc_pause_duration_seconds_count{Copy}"),
        8.0
    );
    assert!(
        scrape
            .named("shm_target_estimated_observations_total")
            .all(|it| it.value <= 4.0 || it.labels["metric"].contains("safepoint"))
    );
}

#[test]
fn allocation_is_marked_as_estimated_when_collections_outrun_the_polls() {
    let daemon = Daemon::with_config("discovery.interval = '100ms'\nsampler.interval = '1h'");
    let mut jvm = Launch::truth("-XX:+UseSerialGC -Xmn8m").start();
    jvm.ask("young 1");
    let eden = format!("{ALLOCATED}{{Eden Space}}");
    let mut read = |command| {
        jvm.ask(command);
        let scrape = daemon.await_process(jvm.pid);
        [
            scrape.value(&eden),
            scrape.value(ESTIMATED),
            jvm.true_series().value(&eden),
            scrape.value("jvm_gc_collection_seconds_count{Copy}"),
        ]
    };
    let (before, after) = (read("young 1"), read("young 200"));
    let [found, estimated, truth, collections] = [0, 1, 2, 3].map(|it| after[it] - before[it]);
    // Discovery reads a young process now and then, and so sees a few.
    assert!(
        (collections / 2.0..collections).contains(&estimated),
        "{estimated}"
    );
    assert!((0.95..1.05).contains(&(found / truth)), "{found} {truth}");
}

#[test]
fn a_jvm_whose_file_and_jdk_were_deleted_is_read() {
    // The copy is a JDK whose library can be deleted, as an upgrade does.
    let copy = scratch();
    let java = fs::canonicalize(
        Run::of(Command::new("sh").args(["-c", "command -v java"]), "")
            .ok()
            .trim(),
    )
    .unwrap();
    Run::of(
        Command::new("cp")
            .args(["-rL", "--no-preserve=links"])
            .args(["bin", "lib", "conf"].map(|it| java.parent().unwrap().with_file_name(it)))
            .arg(copy.path()),
        "",
    );
    let mut jvm = Launch::truth_on(&copy.path().join("bin/java"), "-XX:+UseG1GC")
        .contained("")
        .start();
    fs::remove_dir_all(format!("/proc/{}/root/tmp/hsperfdata_root", jvm.pid)).unwrap();
    fs::remove_file(copy.path().join("lib/server/libjvm.so")).unwrap();
    fs::write(copy.path().join("lib/server/libjvm.so"), "another").unwrap();

    let mut without_checkpoint = Command::new("setpriv");
    without_checkpoint.args([
        "--bounding-set",
        "-all,+sys_ptrace,+dac_read_search",
        binary(),
    ]);
    let daemon = Daemon::with_command(without_checkpoint, "");
    assert_agrees(&daemon, &mut jvm);
}

#[test]
fn without_perf_data_it_gives_what_memory_holds_and_says_what_it_lacks() {
    let daemon = Daemon::start();
    let mut jvm = Launch::truth("-XX:+UseG1GC -XX:-UsePerfData").start();
    daemon.await_process(jvm.pid);
    jvm.ask("gc");
    assert_eq!(
        compare_with_mxbeans(&daemon, &mut jvm, |_| Expect::Equal).0,
        ["problem disabled"]
    );
    let scrape = daemon.await_process(jvm.pid);
    assert_eq!(scrape.value("shm_target_up"), 1.0);
    assert!(scrape.info("version").is_some() && !scrape.has_prefix("jvm_safepoint_duration"));
}

#[test]
fn busy_locks_and_waits_with_a_timeout_are_no_deadlock() {
    let daemon = Daemon::start();
    let mut jvm = Launch::truth("-XX:+UseG1GC").start();
    jvm.ask("timed");
    jvm.ask("contend");
    // Each new daemon has the budget for a few walks in a row.
    let (mut walks_with_waiters, mut last) = (0, Vec::new());
    eventually("the locks were often seen busy", || {
        let scrape = Daemon::start().await_process(jvm.pid);
        assert!(
            scrape
                .get("jvm_threads_deadlocked")
                .is_none_or(|it| it == 0.0)
        );
        let states = Vec::from_iter(scrape.named("jvm_threads_state").map(|it| it.value));
        walks_with_waiters +=
            usize::from(states != last && scrape.get("jvm_threads_state{BLOCKED}") > Some(2.0));
        last = states;
        (walks_with_waiters >= 5).then_some(())
    });
    jvm.tell("locks");
    eventually("a real one is found among them", || {
        (daemon.process(jvm.pid)?.get("jvm_threads_deadlocked") == Some(2.0)).then_some(())
    });
    jvm.kill();
}

#[test]
fn in_a_pause_objects_are_withheld_and_the_heap_comes_from_the_file() {
    let daemon = Daemon::start();
    let mut jvm = Launch::truth("-XX:+UseSerialGC -Xms512m -Xmx512m").start();
    jvm.ask("retain 8");
    daemon.await_process(jvm.pid);
    (0..20).for_each(|_| jvm.tell("gc"));
    let scrape = eventually("it is frozen in a pause", || {
        jvm.freeze();
        let scrape = daemon
            .process(jvm.pid)
            .filter(|it| !it.has_prefix("jvm_buffer_pool"));
        scrape.or_else(|| {
            jvm.signal(Signal::CONT);
            None
        })
    });
    assert!(
        scrape.value("jvm_memory_used_bytes{heap}") > 100e6
            && scrape.value("jvm_memory_used_bytes{nonheap}") > 0.0
    );
    assert_eq!(
        (scrape.value("shm_target_up"), scrape.reasons()),
        (1.0, vec!["collecting"])
    );
    jvm.kill();
}

#[test]
fn read_memory_turns_it_off_and_on_and_closes_the_descriptor() {
    let config =
        |is_on: bool| format!("discovery = {{ interval = '100ms', read_memory = {is_on} }}");
    let daemon = Daemon::with_config(&config(false));
    let (with_file, without) = (
        Launch::truth("").start(),
        Launch::truth("-XX:+PerfDisableSharedMem").start(),
    );
    let has_memory_open = || {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap();
        descriptors
            .filter_map(|it| fs::read_link(it.ok()?.path()).ok())
            .any(|it| it.ends_with("mem"))
    };
    for is_on in [false, true, false] {
        daemon.reload(&config(is_on));
        daemon.await_pass();
        let (with_file, without) = (
            daemon.await_process(with_file.pid),
            daemon.await_process(without.pid),
        );
        assert_eq!(
            (
                with_file.has_prefix("jvm_threads_state"),
                with_file.reasons()
            ),
            (is_on, vec![])
        );
        assert_eq!(without.value("shm_target_up"), f64::from(is_on));
        assert_eq!(
            without.reasons(),
            if is_on { vec![] } else { vec!["disabled"] }
        );
        eventually("the descriptors follow", || {
            (has_memory_open() == is_on).then_some(())
        });
    }
}

/// A process with CAP_SYS_PTRACE alone may list another user's mappings, but not open that user's `mem`.
#[test]
fn without_the_permission_there_is_a_hint_and_no_problem() {
    let jvm = Launch::truth("").with_user(65534).contained("").start();
    let file = format!("/proc/{}/root/tmp/hsperfdata_nobody", jvm.pid);
    Run::of(Command::new("chmod").args(["-R", "a+rX", &file]), "").ok();
    let restricted = || {
        let mut command = Command::new("setpriv");
        command.args(["--bounding-set", "-all,+sys_ptrace", binary()]);
        command
    };
    let scrape = Daemon::with_command(restricted(), "").await_process(jvm.pid);
    assert_eq!(
        (scrape.value("shm_target_up"), scrape.reasons()),
        (1.0, vec![])
    );
    assert!(scrape.has_prefix("jvm_threads_current") && !scrape.has_prefix("jvm_threads_state"));

    let pid = jvm.pid.to_string();
    let listing = Run::of(restricted().args(["list", "--pid", &pid]), "").ok();
    assert!(
        listing.contains("hint:   its memory would give thread states")
            && listing.contains("CAP_DAC_READ_SEARCH"),
        "{listing}"
    );
    let fields = Run::of(restricted().args(["fields", "--pid", &pid]), "");
    assert!(
        fields.status == 1 && fields.stderr.contains("CAP_DAC_READ_SEARCH"),
        "{fields:?}"
    );
}

#[test]
#[ignore = "slow"]
fn a_process_that_pretends_to_be_a_jvm_costs_only_itself() {
    alone(|| {
        let (built, backing) = (scratch(), scratch());
        let build = "cc -shared -fPIC -DLIBRARY -o libjvm.so $0 && cp libjvm.so libjava.so && \
                     cc -o pretender $0 -L. -Wl,--no-as-needed,-rpath,$PWD -ljvm -ljava";
        Run::of(
            Command::new("sh")
                .args(["-c", build])
                .arg(project("tests/programs/pretender.c"))
                .current_dir(&built),
            "",
        )
        .ok();
        fs::write(backing.path().join("tables"), [1; 4096]).unwrap();
        let start = |argument: &str| {
            Launch::new(&format!("{}/pretender {argument}", built.path().display())).start()
        };
        let (jvm, endless, hanging);
        let file_system = Bindfs::mount(backing.path(), "ro");
        (jvm, endless, hanging) = (
            Launch::truth("").start(),
            start(""),
            start(&format!("{}/tables", file_system.path().display())),
        );
        file_system.hang();

        let daemon = Daemon::start();
        let up_and_reasons = |program: &Program| {
            let scrape = daemon.first_scrape_of(program.pid);
            (scrape.value("shm_target_up"), scrape.reasons().join(" "))
        };
        for _ in 0..20 {
            assert_eq!(
                daemon
                    .first_scrape_of(jvm.pid)
                    .value("jvm_threads_deadlocked"),
                0.0
            );
            assert_eq!(up_and_reasons(&endless), (0.0, "no_region unstable".into()));
            assert_eq!(up_and_reasons(&hanging), (0.0, "no_region timeout".into()));
        }
        assert!(daemon.kernel_count("status", "Threads") < 20);
        file_system.resume();
        eventually("its memory answers again", || {
            (up_and_reasons(&hanging).1 == "no_region unstable").then_some(())
        });
    });
}

#[test]
fn a_push_has_threads_by_state_buffers_and_code_under_their_conventional_names() {
    let mut receiver = Receiver::start(&[]);
    let mut jvm = Launch::truth("-XX:+UseG1GC -Dname=pushed-truth").start();
    jvm.ask("monitors");
    let _daemon = Daemon::with_config(&format!(
        "target = [{{ name = {{ property = 'name' }} }}]\notlp = {{ endpoint = 'http://{}', interval = '300ms' }}",
        receiver.address("http")
    ));
    let (pushed, truth) = (receiver.next_push_of("pushed-truth"), jvm.true_series());
    let threads = |attribute: &str, value: &str| {
        let points = pushed
            .points
            .iter()
            .filter(|it| it.name == "jvm.thread.count");
        points
            .filter(|it| it.attributes[attribute] == value)
            .map(|it| it.value)
            .sum::<f64>()
    };
    for state in ["RUNNABLE", "BLOCKED", "WAITING", "TIMED_WAITING"] {
        assert_eq!(
            threads("jvm.thread.state", &state.to_lowercase()),
            truth.value(&format!("jvm_threads_state{{{state}}}"))
        );
    }
    let daemons = truth.value("jvm_threads_daemon");
    assert_eq!(threads("jvm.thread.daemon", "true"), daemons);
    assert_eq!(
        threads("jvm.thread.daemon", "false"),
        truth.value("jvm_threads_current") - daemons
    );
    for (name, of_agent) in [
        (
            "jvm.buffer.memory.used{mapped}",
            "jvm_buffer_pool_used_bytes{mapped}",
        ),
        (
            "jvm.buffer.memory.limit{mapped}",
            "jvm_buffer_pool_capacity_bytes{mapped}",
        ),
        (
            "jvm.buffer.count{direct}",
            "jvm_buffer_pool_used_buffers{direct}",
        ),
        (
            "jvm.memory.committed{G1 Old Gen}",
            "jvm_memory_pool_committed_bytes{G1 Old Gen}",
        ),
        ("jvm_threads_deadlocked", "jvm_threads_deadlocked"),
    ] {
        assert_eq!(pushed.point(name).value, truth.value(of_agent), "{name}");
    }
    assert_eq!(
        pushed.point("jvm.buffer.count{direct}").attributes["jvm.buffer.pool.name"],
        "direct"
    );
    let mut of_code = pushed
        .points
        .iter()
        .filter(|it| {
            it.attributes
                .get("jvm.memory.pool.name")
                .is_some_and(|it| it.starts_with("Code"))
        })
        .peekable();
    assert!(
        of_code.peek().is_some()
            && of_code.all(|it| it.attributes["jvm.memory.type"] == "non_heap")
    );
}
