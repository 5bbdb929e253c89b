//! Wraps, resets, the tick ring, and the sampler's own clock.

use std::fs;
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;

use crate::support::*;

const RING: &str = "discovery.interval = \"100ms\"\nsampler.tick_ring = true\n";

/// Starts a daemon that logs each tick of its sampler.
fn tracing_daemon() -> Daemon {
    let mut command = Command::new(binary());
    command.args(["--log.level", "trace"]);
    Daemon::with_command(command, "discovery.interval = '100ms'")
}

#[test]
fn a_reset_is_passed_on_though_the_total_grew_back_before_the_scrape() {
    alone(|| {
        let daemon = tracing_daemon();
        let mut mono = Launch::mono("Resets").start();
        mono.ask("create|Till|Sales|CounterDelta64");
        mono.ask("set|Till|Sales|1000");
        let pid = mono.pid;
        let sales = || daemon.await_process(pid).value("mono_till_sales_total");
        assert_eq!(sales(), 1000.0);
        mono.ask("set|Till|Sales|998");
        daemon.await_sampler();
        assert_eq!(sales(), 1000.0);
        mono.ask("set|Till|Sales|0");
        daemon.await_sampler();
        mono.ask("set|Till|Sales|900");
        assert_eq!(sales(), 900.0);
    });
}

#[test]
#[ignore = "slow"]
fn a_built_in_counter_is_widened_across_wraps_between_scrapes() {
    alone(|| {
        let daemon = tracing_daemon();
        let mut mono = Launch::mono("Wraps").start();
        let region = fs::File::options()
            .read(true)
            .write(true)
            .open(format!("/dev/shm/mono.{}", mono.pid))
            .unwrap();
        let mut start = [0; 2];
        region.read_exact_at(&mut start, 20).unwrap();
        let thrown_at = u64::from(u16::from_ne_bytes(start)) + 16;
        daemon.await_process(mono.pid);
        for _ in 0..2 {
            for cell in [3 << 29, 3 << 30, u32::MAX] {
                region.write_all_at(&cell.to_ne_bytes(), thrown_at).unwrap();
                daemon.await_sampler();
            }
            (0..3).for_each(|_| drop(mono.ask("throw")));
            daemon.await_sampler();
        }
        let cell: f64 = mono
            .ask("get|.NET CLR Exceptions|# of Exceps Thrown")
            .parse()
            .unwrap();
        let total = daemon
            .process(mono.pid)
            .unwrap()
            .value("mono_exceptions_thrown_total");
        assert_eq!(total, 2_f64.powi(33) + cell);
    });
}

/// The share of `state` among the ticks during `command`.
fn share_during(daemon: &Daemon, program: &mut Program, command: &str, state: &str) -> f64 {
    let pid = program.pid;
    let ticks = || {
        let scrape = eventually("it has a ring", || {
            daemon.process(pid).filter(|it| it.has_prefix("shm_vm_"))
        });
        let all: f64 = scrape.named("shm_vm_ticks_total").map(|it| it.value).sum();
        (scrape.value(&format!("shm_vm_ticks_total{{{state}}}")), all)
    };
    let before = ticks();
    program.ask(command);
    let after = ticks();
    let share = (after.0 - before.0) / (after.1 - before.1);
    println!("{command}: {share:.2} {state}");
    share
}

#[test]
#[ignore = "slow"]
fn a_jvm_that_sleeps_spins_or_collects_is_found_doing_so() {
    let daemon = Daemon::with_config(RING);
    for collector in ["Serial", "G1"] {
        let mut jvm = Launch::jvm("ticking", &format!("-XX:+Use{collector}GC")).start();
        jvm.ask("retain 1");
        jvm.ask("spin 1500");
        for (command, state) in [
            ("sleep 3000", "idle"),
            ("spin 3000", "application"),
            ("relay 2000", "application"),
            ("collect 3000", "gc"),
        ] {
            assert!(
                share_during(&daemon, &mut jvm, command, state) >= 0.7,
                "{collector} {state}"
            );
        }
        let scrape = daemon.process(jvm.pid).unwrap();
        let shares: f64 = scrape
            .named("shm_vm_time_share_ratio")
            .map(|it| it.value)
            .sum();
        assert_eq!(
            (scrape.value("shm_vm_ring_filled_slots"), shares),
            (256.0, 1.0)
        );
    }
}

#[test]
fn mono_is_only_running_or_idle() {
    let daemon = Daemon::with_config(RING);
    let mut mono = Launch::mono("Ticking").start();
    assert!(share_during(&daemon, &mut mono, "sleep|2000", "idle") >= 0.7);
    assert!(share_during(&daemon, &mut mono, "spin|2000", "running") >= 0.7);
    assert_eq!(
        daemon
            .process(mono.pid)
            .unwrap()
            .named("shm_vm_ticks_total")
            .count(),
        2
    );
}

#[test]
#[ignore = "slow"]
fn sleeping_threads_are_not_read_at_every_tick() {
    alone(|| {
        let mut jvm = Launch::jvm("sleepy", "-XX:+UseSerialGC").start();
        jvm.ask("threads 200");
        let daemon = Daemon::with_config(&format!("{RING}sampler.tick_thread_limit = 300"));
        let reads_and_ticks = || {
            let tasks = fs::read_dir(format!("/proc/{}/task", daemon.pid())).unwrap();
            let read = |task: &fs::DirEntry, name| fs::read_to_string(task.path().join(name));
            let mut tasks = tasks.flatten();
            let sampler = tasks.find(|it| read(it, "comm").is_ok_and(|it| it == "sampler\n"));
            let scrape = daemon.scrape();
            let io = read(&sampler.unwrap(), "io").unwrap();
            let reads = io.lines().find_map(|it| it.strip_prefix("syscr: "));
            let ticks: f64 = scrape.named("shm_vm_ticks_total").map(|it| it.value).sum();
            (reads.unwrap().parse::<f64>().unwrap(), ticks)
        };
        daemon.await_process(jvm.pid);
        let before = reads_and_ticks();
        assert!(share_during(&daemon, &mut jvm, "spin 3000", "application") >= 0.7);
        let after = reads_and_ticks();
        let reads_per_tick = (after.0 - before.0) / (after.1 - before.1);
        assert!(reads_per_tick < 70.0, "{reads_per_tick}");
    });
}

#[test]
fn past_the_thread_limit_there_are_no_shares_and_a_reason() {
    let daemon = Daemon::with_config(&format!("{RING}sampler.tick_thread_limit = 40"));
    let mut jvm = Launch::jvm("crowded", "-XX:+UseSerialGC").start();
    let pid = jvm.pid;
    let served =
        |wanted: fn(&Scrape) -> bool| eventually("it shows", || daemon.process(pid).filter(wanted));
    served(|it| it.has_prefix("shm_vm_time_share"));
    jvm.ask("threads 40");
    let scrape = served(|it| it.reasons() == ["too_many_threads"]);
    assert!(!scrape.has_prefix("shm_vm_time_share"));
    assert_eq!(scrape.value("shm_target_up"), 1.0);
}

#[test]
fn it_sleeps_with_nothing_to_watch_and_makes_up_no_missed_tick() {
    let directory = scratch();
    let daemon = Daemon::with_config(&format!(
        "[discovery]\nprocesses = false\ninterval = \"100ms\"\ndirectories = [{:?}]",
        directory.path()
    ));
    let ticks = || {
        let scrape = daemon.scrape();
        ["ticks", "missed_ticks"]
            .map(|name| scrape.value(&format!("shm_exporter_sampler_{name}_total{{watch}}")))
    };
    // A pass of discovery comes every 100 ms, in which a sampler that is awake ticks twice.
    daemon.await_pass();
    assert_eq!(ticks(), [0.0, 0.0]);

    fs::copy(
        fixture("hotspot/jdk17-g1.bin"),
        directory.path().join("jvm"),
    )
    .unwrap();
    eventually("it ticks", || (ticks()[0] > 0.0).then_some(()));
    daemon.signal(Signal::STOP);
    std::thread::sleep(Duration::from_secs(2));
    daemon.signal(Signal::CONT);
    eventually("the gap is counted", || (ticks()[1] >= 30.0).then_some(()));

    fs::remove_file(directory.path().join("jvm")).unwrap();
    eventually("it sleeps again", || {
        let before = ticks();
        daemon.await_pass();
        (ticks() == before).then_some(())
    });
}
