//! What is read of any process: whether it is stopped, its threads' groups, and its cgroup.

use std::path::Path;
use std::time::Instant;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn a_stop_by_a_signal_or_by_either_freezer_shows_in_the_next_scrape() {
    let (daemon, cgroups) = (Daemon::start(), ["freezer", "unified"].map(Cgroup::new));
    for cgroup in &cgroups {
        let jvm = Launch::incident("stoppable", "").in_cgroup(cgroup).start();
        let stopped = || {
            daemon
                .process(jvm.pid)
                .and_then(|it| it.get("shm_target_stopped"))
        };
        daemon.await_process(jvm.pid);
        let mut values = vec![stopped()];
        for is_frozen in [true, false] {
            cgroup.set_frozen(is_frozen);
            values.push(stopped());
        }
        jvm.freeze();
        values.push(stopped());
        assert_eq!(values, [0.0, 1.0, 0.0, 1.0].map(Some));
        assert!(
            exporter(&format!("list --pid {}", jvm.pid), &[])
                .ok()
                .contains("  stopped  ")
        );
        assert!(
            daemon
                .get("/?q=stoppable", &[])
                .text()
                .contains("state stopped")
        );
        jvm.signal(Signal::CONT);
        assert_eq!(stopped(), Some(0.0));
    }
}

fn check_thread_groups(daemon: &Daemon, launch: Launch) {
    let mut jvm = launch.start();
    jvm.ask("threads 7 orders-service-reader-");
    jvm.ask("threads 3 orders-service-writer-");
    jvm.ask("threads 2 GET /users/EXAMPLE-");
    let seconds: f64 = jvm.ask("work 300 report-generator-pool-1").parse().unwrap();
    let scrape = eventually("the groups have their full names", || {
        let scrape = daemon.process(jvm.pid)?;
        let of_work = scrape.get("shm_target_thread_cpu_seconds_total{report-generator-pool}")?;
        ((of_work - seconds).abs() <= 0.03).then_some(scrape)
    });
    scrape.assert_values(&[
        ("shm_target_threads{orders-service-reader}", 7.0),
        ("shm_target_threads{orders-service-writer}", 3.0),
        ("shm_target_threads{other}", 2.0),
        ("shm_target_threads{Reference Handler}", 1.0),
    ]);
}

fn check_safepoint(daemon: &Daemon, java: &Path) {
    let options =
        "-Xbatch -XX:-TieredCompilation -XX:-UseCountedLoopSafepoints -XX:-UseOnStackReplacement";
    let mut jvm = Launch::incident_on(java, "stuck", options).start();
    let seconds = |pid| {
        daemon
            .process(pid)?
            .get("jvm_safepoint_in_progress_seconds")
    };
    eventually("there is no safepoint", || {
        seconds(jvm.pid).filter(|&it| it == 0.0)
    });
    jvm.ask("safepoint");
    let asked = Instant::now();
    let lasted = eventually("the safepoint has lasted", || {
        seconds(jvm.pid).filter(|&it| it > 0.5)
    });
    let elapsed = asked.elapsed().as_secs_f64();
    jvm.kill();
    // The JVM asks for the collection 0.2 s after it has answered.
    assert!(lasted < elapsed + 0.2, "{lasted} of {elapsed}");
}

#[test]
fn threads_are_grouped_by_their_full_names_in_a_container_too() {
    let daemon = Daemon::start();
    check_thread_groups(&daemon, Launch::incident("grouped", ""));
    check_thread_groups(
        &daemon,
        Launch::incident("grouped-inside", "").contained(""),
    );
}

#[test]
fn without_memory_a_group_has_the_name_that_the_kernel_keeps() {
    let daemon = Daemon::with_config("discovery = { interval = '100ms', read_memory = false }");
    let mut jvm = Launch::incident("cut-names", "").start();
    jvm.ask("threads 12 orders-worker-");
    jvm.ask("threads 3 orders-service-reader-");
    let scrape = daemon.await_value("cut-names", "shm_target_threads{orders-service}", 3.0);
    assert_eq!(scrape.value("shm_target_threads{orders-worker}"), 12.0);
    let threads = std::fs::read_dir(format!("/proc/{}/task", jvm.pid))
        .unwrap()
        .count();
    assert_eq!(
        scrape
            .named("shm_target_threads")
            .map(|it| it.value)
            .sum::<f64>(),
        threads as f64
    );
}

#[test]
fn a_safepoint_that_a_thread_does_not_reach_shows_with_its_age() {
    check_safepoint(&Daemon::start(), &java_tool("java"));
}

#[test]
#[ignore = "needs scripts/install-runtimes"]
fn thread_names_and_safepoints_are_read_on_every_jdk() {
    let daemon = Daemon::start();
    for java in [8, 11, 21, 25].map(java_of) {
        check_thread_groups(&daemon, Launch::incident_on(&java, "grouped-old", ""));
        check_safepoint(&daemon, &java);
    }
}

#[test]
fn a_shared_cgroup_is_served_once_and_passes_to_the_process_that_is_left() {
    let (daemon, cgroup) = (Daemon::start(), Cgroup::with_memory_limit(256 << 20));
    let mut jvms =
        Vec::from([(); 2].map(|()| Launch::incident("sharing", "").in_cgroup(&cgroup).start()));
    let limit = "shm_target_memory_limit_bytes";
    daemon.await_value("sharing", "shm_target_running", 2.0);
    let both = daemon.await_value("sharing", limit, f64::from(256 << 20));
    let charged: f64 = cgroup
        .read(["memory.usage_in_bytes", "memory.current"])
        .trim()
        .parse()
        .unwrap();
    assert!((0.5..1.2).contains(&(both.value("shm_target_memory_usage_bytes") / charged)));
    assert_eq!(both.value("shm_target_oom_kills_total"), 0.0);

    jvms.retain(|it| both.target("pid", it.pid).unwrap().get(limit).is_none());
    assert_eq!(jvms.len(), 1);
    eventually("the other serves it", || {
        daemon.process(jvms[0].pid)?.get(limit)
    });
}
