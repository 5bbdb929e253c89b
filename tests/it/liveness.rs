//! Processes that look as if they had ended or called `exec`, and have not.

use std::fs;
use std::os::unix::fs::chown;
use std::process::Command;

use crate::support::*;

const CAPTURE: &str = "hotspot/jdk17-g1.bin";

#[track_caller]
fn assert_is_up(daemon: &Daemon, pid: u32) -> Scrape {
    let scrape = daemon.process(pid).expect("the process is no target");
    scrape.assert_values(&[("shm_target_up", 1.0), ("jvm_threads_current", 9.0)]);
    scrape
}

#[test]
fn a_process_that_renames_itself_and_later_turns_non_dumpable_stays_up() {
    const USER: u32 = 4003;
    // The user may not be able to reach the build directory or the captures.
    let directory = scratch();
    Run::of(
        Command::new("cp")
            .arg(binary())
            .arg(directory.path().join("shm_exporter")),
        "",
    )
    .ok();
    let capture = directory.path().join("capture");
    fs::copy(fixture(CAPTURE), &capture).unwrap();

    let mut writer = Launch::writer().with_user(USER).start();
    let regions = writer.directory().join("hsperfdata_app");
    fs::create_dir(&regions).unwrap();
    chown(regions, Some(USER), Some(USER)).unwrap();
    writer.map_capture(capture.to_str().unwrap());
    let mut command = Command::new("setpriv");
    command
        .args([format!("--reuid={USER}"), format!("--regid={USER}")])
        .arg("--clear-groups")
        .arg(directory.path().join("shm_exporter"));
    let daemon = Daemon::with_command(command, "discovery.interval = '100ms'");
    daemon.await_process(writer.pid);
    assert_is_up(&daemon, writer.pid);

    writer.ask("rename worker");
    // A new mapping makes discovery inspect the process again, and so learn the new name.
    writer.ask("allocate");
    daemon.await_pass();
    assert_is_up(&daemon, writer.pid);

    // From here on, stat hides the addresses that tell a new name from a new program.
    writer.ask("turn-non-dumpable");
    assert_is_up(&daemon, writer.pid);
    writer.ask("allocate");
    daemon.await_pass();
    assert_is_up(&daemon, writer.pid);
}

fn end_main_thread(writer: &mut Program) {
    writer.ask("end-main-thread");
    eventually("the main thread is a zombie", || {
        let stat = fs::read_to_string(format!("/proc/{}/stat", writer.pid)).unwrap();
        stat.contains(") Z ").then_some(())
    });
    assert_eq!(writer.ask("allocate"), "done");
}

#[track_caller]
fn assert_is_served_until_killed(daemon: &Daemon, writer: &mut Program) {
    // A scrape and a pass of discovery each judge whether the process lives.
    for _ in 0..2 {
        let scrape = assert_is_up(daemon, writer.pid);
        for series in [
            "process_resident_memory_bytes",
            "process_virtual_memory_bytes",
        ] {
            assert!(scrape.value(series) > 0.0, "{series}");
        }
        daemon.await_pass();
    }
    writer.kill();
    assert!(daemon.process(writer.pid).is_none());
}

#[test]
fn a_target_whose_main_thread_ends_is_served_until_it_is_killed() {
    let mut writer = Launch::writer().start();
    writer.map_capture(CAPTURE);
    let daemon = Daemon::start();
    daemon.await_process(writer.pid);
    assert_is_up(&daemon, writer.pid);
    end_main_thread(&mut writer);
    assert_is_served_until_killed(&daemon, &mut writer);
}

#[test]
fn a_process_whose_main_thread_has_ended_is_found_and_served_until_it_is_killed() {
    let mut writer = Launch::writer().start();
    writer.map_capture(CAPTURE);
    end_main_thread(&mut writer);
    let daemon = Daemon::start();
    daemon.await_pass();
    assert_is_served_until_killed(&daemon, &mut writer);
}
