//! Which processes become targets, under which names, and when they stop being.

use std::fs;
use std::time::Duration;

use rustix::process::Signal;

use crate::support::*;

const CAPTURE: &str = "hotspot/jdk17-g1.bin";

#[test]
fn two_containers_with_pid_1_are_two_targets_that_keep_their_slots() {
    let twin = || Launch::jvm("twin", "").contained("").start();
    let (mut older, mut younger) = (twin(), twin());
    younger.ask("threads 5");
    let daemon = Daemon::start();
    let slot = |jvm: &Program| daemon.await_process(jvm.pid).info("slot").map(String::from);
    let threads = |jvm: &Program| daemon.await_process(jvm.pid).value("jvm_threads_current");
    assert_eq!([slot(&older), slot(&younger)], [None, Some("1".into())]);
    assert_eq!(threads(&younger), threads(&older) + 5.0);

    older.kill();
    let restarted = twin();
    assert_eq!([slot(&restarted), slot(&younger)], [None, Some("1".into())]);
}

#[test]
fn optional_identity_labels_are_on_every_series() {
    let jvm = Launch::jvm("labelled", "")
        .with_user(65534)
        .contained("")
        .start();
    let daemon =
        Daemon::with_config(r#"labels.identity = ["process_name", "pid", "user", "instance"]"#);
    let scrape = daemon.scrape().target("process_name", "labelled").unwrap();
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    for labels in scrape.0.iter().map(|sample| &sample.labels) {
        assert_eq!(
            (&labels["pid"], labels["user"].as_str()),
            (&jvm.pid.to_string(), "nobody")
        );
        assert!(labels["instance"].starts_with(host.trim()), "{labels:?}");
        assert!(
            labels["instance"].ends_with(&format!("nobody/labelled/{}", jvm.pid)),
            "{labels:?}"
        );
    }
}

#[test]
fn a_region_on_overlayfs_is_found() {
    // With layers on two file systems, `maps` and `stat` give a file different devices.
    let setup = "mkdir lower /dev/shm/upper /dev/shm/work; chmod 1777 /dev/shm/upper
        mount -t overlay -o lowerdir=lower,upperdir=/dev/shm/upper,workdir=/dev/shm/work,xino=off none /tmp";
    let jvm = Launch::jvm("overlay", "").contained(setup).start();
    assert_eq!(
        Daemon::start()
            .await_process(jvm.pid)
            .value("shm_target_up"),
        1.0
    );
}

#[test]
fn a_region_in_a_chroot_is_found_without_map_files() {
    let setup = "mkdir /tmp/jail; mount --rbind / /tmp/jail; mount -t tmpfs none /tmp/jail/tmp
        set -- chroot /tmp/jail env -C \"$PWD\" \"$@\"";
    let jvm = Launch::jvm("jailed", "").contained(setup).start();
    let mut command = std::process::Command::new("setpriv");
    command.args(["--bounding-set=-sys_admin,-checkpoint_restore", binary()]);
    assert_eq!(
        Daemon::with_command(command, "")
            .await_process(jvm.pid)
            .value("shm_target_up"),
        1.0
    );
}

#[test]
fn a_deleted_file_is_still_read_whether_it_went_before_or_after_we_came() {
    let mut jvm = Launch::jvm("cleaned", "").contained("").start();
    let early = Daemon::start();
    let threads = early.await_process(jvm.pid).value("jvm_threads_current");
    fs::remove_file(format!("/proc/{}/root/tmp/hsperfdata_root/1", jvm.pid)).unwrap();
    jvm.ask("threads 2");
    for daemon in [early, Daemon::start()] {
        daemon.await_pass();
        assert_eq!(
            daemon.await_process(jvm.pid).value("jvm_threads_current"),
            threads + 2.0
        );
    }
}

#[test]
fn a_forked_child_is_no_second_target() {
    let mut writer = Launch::writer().start();
    writer.map_capture(CAPTURE);
    let child = writer.ask("fork");
    let daemon = Daemon::start();
    assert_eq!(
        daemon
            .await_process(writer.pid)
            .value("jvm_threads_current"),
        9.0
    );
    assert!(daemon.scrape().target("pid", &child).is_none());
    assert!(
        exporter("list --pid", &[&child])
            .ok()
            .contains("forked copy")
    );
}

#[test]
fn a_process_that_execs_or_unmaps_is_gone_though_its_pid_and_file_remain() {
    let daemon = Daemon::start();
    let [mut execs, mut unmaps] = [(); 2].map(|()| {
        let mut writer = Launch::writer().start();
        writer.map_capture(CAPTURE);
        daemon.await_process(writer.pid);
        writer
    });
    execs.tell("exec /usr/bin/python3 writer.py");
    assert_eq!(execs.read_line(), "ready");
    assert!(daemon.process(execs.pid).is_none());
    unmaps.ask("unmap");
    eventually("it is gone", || {
        daemon.process(unmaps.pid).is_none().then_some(())
    });
}

#[test]
fn the_files_of_a_dead_process_are_let_go_without_a_scrape_or_a_pass() {
    let mut writer = Launch::writer().start();
    let region = writer.map_capture(CAPTURE);
    let daemon = Daemon::with_config("discovery.interval = \"1h\"");
    daemon.await_process(writer.pid);
    let is_held = || {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap();
        let mut files = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        let maps = fs::read_to_string(format!("/proc/{}/maps", daemon.pid())).unwrap();
        [
            files.any(|file| file == region),
            maps.contains(region.to_str().unwrap()),
        ]
    };
    assert_eq!(is_held(), [true; 2]);
    writer.kill();
    eventually("they are let go", || {
        (is_held() == [false; 2]).then_some(())
    });
}

/// A read loads the counters that the sampler watches before it checks the layout, and faults once
/// on each of their pages that lies wholly past the file's `length`.
fn watched_pages_lost(length: usize) -> usize {
    // These are the capture's offsets of sun.rt.safepointTime and sun.gc.collector.2.time, the
    // first and last of them.
    let size = rustix::param::page_size();
    let pages = 952 / size..=5648 / size;
    pages.filter(|page| page * size >= length).count()
}

#[test]
fn truncation_costs_one_target_until_it_is_mended() {
    // The count of faults is the whole daemon's, so it must see no other test's regions.
    alone(|| {
        let [mut victim, healthy] = [(); 2].map(|()| {
            let mut writer = Launch::writer().start();
            writer.map_capture(CAPTURE);
            writer
        });
        // Only scrapes read. Another thread could fault on the same page, or in an older mapping.
        let daemon = Daemon::with_config("discovery.interval = '1h'\nsampler.interval = '1h'");
        daemon.await_process(victim.pid);
        let mut faults = 0;
        for (length, reason) in [(0, "not_ready"), (5000, "truncated"), (20, "truncated")] {
            // It must outlive a signal that it did not cause, and keep its guard.
            daemon.signal(Signal::BUS);
            victim.ask(&format!("truncate {length}"));
            let broken = daemon.process(victim.pid).unwrap();
            assert_eq!(
                (broken.value("shm_target_up"), broken.reasons()),
                (0.0, vec![reason])
            );
            assert!(!broken.has_prefix("jvm_"));
            assert_eq!(broken.info("process_name"), Some("Probe"));
            assert_eq!(
                daemon
                    .process(healthy.pid)
                    .unwrap()
                    .value("jvm_threads_current"),
                9.0
            );
            victim.ask("restore");
            assert_eq!(
                daemon
                    .process(victim.pid)
                    .unwrap()
                    .value("jvm_classes_loaded_total"),
                825.0
            );
            faults += watched_pages_lost(length);
            assert_eq!(
                daemon.scrape().value("shm_exporter_region_faults_total"),
                faults as f64,
                "at {length} bytes"
            );
        }
    });
}

#[test]
#[ignore = "takes a minute"]
fn old_processes_that_exec_a_runtime_or_map_a_region_are_found() {
    let daemon = Daemon::with_config("");
    let mut script = Launch::mono("Late")
        .through(&["sh", "-c", "echo ready; read _; exec \"$@\"", "sh"])
        .start();
    let mut writer = Launch::writer().start();
    std::thread::sleep(Duration::from_secs(13));
    assert_eq!(script.ask(""), "ready");
    writer.map_capture(CAPTURE);
    assert_eq!(
        daemon.await_process(script.pid).info("process_name"),
        Some("Late")
    );
    assert_eq!(
        daemon
            .await_process(writer.pid)
            .value("jvm_threads_current"),
        9.0
    );
}
