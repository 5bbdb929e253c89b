//! Processes whose inspection takes longer than the second that discovery waits for it.
//!
//! These tests run alone, since such a process would hold up every other test's daemon.

use crate::support::*;

const CAPTURE: &str = "hotspot/jdk17-g1.bin";

#[test]
fn a_process_whose_mappings_always_take_over_a_second_to_read_is_served() {
    alone(|| {
        let mut writer = Launch::writer().start();
        writer.map_capture(CAPTURE);
        // This /dev/shm ends with the test, so nothing has to remove the deep directory.
        writer.ask("lengthen-maps /dev/shm 1.5");
        let daemon = Daemon::start();
        let scrape = eventually("it is up", || {
            daemon
                .process(writer.pid)
                .filter(|it| it.value("shm_target_up") == 1.0)
        });
        assert_eq!(scrape.value("jvm_threads_current"), 9.0);
    });
}

#[test]
fn a_process_called_java_shows_with_a_timeout_until_its_inspection_returns() {
    alone(|| {
        let script = "ln -s /usr/bin/python3 java; exec ./java writer.py";
        let mut java = Launch::new("")
            .with_file("writer.py", include_bytes!("../programs/writer.py"))
            .through(&["sh", "-ec", script])
            .start();
        let backing = scratch();
        std::fs::create_dir(backing.path().join("hsperfdata_app")).unwrap();
        // With its region on a file system that hangs, the test decides when the inspection ends.
        let mount = Bindfs::mount(backing.path(), "rw");
        java.ask(&format!(
            "map {} {}/hsperfdata_app/",
            fixture(CAPTURE).display(),
            mount.path().display()
        ));
        mount.hang();

        let daemon = Daemon::start();
        // This makes it the first to be dropped.
        let mount = mount;
        daemon.await_pass();
        let targets = daemon.targets();
        let target = targets
            .iter()
            .find(|it| it["pid"] == java.pid)
            .expect("the process is no target");
        assert!(
            (target["state"] == "starting" || target["state"] == "down")
                && target["problems"][0]["reason"] == "timeout",
            "{target}"
        );

        mount.resume();
        let scrape = eventually("it is up", || {
            daemon
                .process(java.pid)
                .filter(|it| it.value("shm_target_up") == 1.0)
        });
        assert_eq!(scrape.value("jvm_threads_current"), 9.0);
        assert_eq!(scrape.reasons(), [""; 0]);
    });
}
