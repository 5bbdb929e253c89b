//! A runtime that yields nothing is down, and `list` says why and what to do.

use std::fs;
use std::process::Command;

use crate::support::*;

/// `privileges` are options of `setpriv` for the exporter.
#[track_caller]
fn check_with(privileges: &str, pid: u32, reason: &str, words: &[&str]) {
    // Another user may not be able to reach the build directory.
    let directory = scratch();
    let binary = directory.path().join("shm_exporter");
    Run::of(
        Command::new("cp")
            .arg(crate::support::binary())
            .arg(&binary),
        "",
    )
    .ok();
    // A JVM that lacks only its file is otherwise read from its memory.
    let config = format!("discovery.read_memory = {}", reason == "permission_denied");
    fs::write(directory.path().join("config.toml"), &config).unwrap();
    let exporter = || {
        let mut command = Command::new("setpriv");
        command.env("SHM_EXPORTER_CONFIG", directory.path().join("config.toml"));
        command.args(privileges.split_whitespace()).arg(&binary);
        command
    };
    let daemon = Daemon::with_command(exporter(), &config);
    let scrape = daemon.await_process(pid);
    assert_eq!(
        (scrape.value("shm_target_up"), scrape.reasons()),
        (0.0, vec![reason])
    );
    assert!(!scrape.has_prefix("jvm_") && !scrape.has_prefix("mono_"));

    let list = |flags: &[&str]| {
        Run::of(
            exporter()
                .args(["list", "--pid", &pid.to_string()])
                .args(flags),
            "",
        )
        .ok()
    };
    let (text, json) = (list(&[]), list(&["--json"]));
    let entries: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        (&entries[0]["state"], &entries[0]["problems"][0]["reason"]),
        (&"down".into(), &reason.into())
    );
    for output in [text, json, daemon.log()] {
        assert!(
            words.iter().all(|word| output.contains(word)) && output.contains("remedy"),
            "{output}"
        );
        assert!(!output.contains("EXAMPLE"), "{output}");
    }
}

#[track_caller]
fn check(launch: Launch, reason: &str, words: &[&str]) {
    let program = launch.start();
    check_with("", program.pid, reason, words);
}

#[test]
fn a_flag_is_named_wherever_it_was_given() {
    let (shared_mem, perf_data) = ("-XX:+PerfDisableSharedMem", "-XX:-UsePerfData");
    check(
        Launch::jvm("flagged", shared_mem),
        "disabled",
        &[shared_mem, "flagged"],
    );
    let overruled = format!("{shared_mem} -XX:-PerfDisableSharedMem {perf_data}");
    check(Launch::jvm("flagged", &overruled), "disabled", &[perf_data]);
    let variable = format!("JAVA_TOOL_OPTIONS=-Dkey=EXAMPLE-4 {shared_mem}");
    check(
        Launch::jvm("flagged", "").through(&["env", &variable]),
        "disabled",
        &[shared_mem],
    );
}

#[test]
fn monos_off_switch_is_named_even_if_empty() {
    let launch = Launch::mono("Off").through(&["env", "MONO_DISABLE_SHARED_AREA="]);
    check(launch, "disabled", &["MONO_DISABLE_SHARED_AREA", "Off"]);
}

#[test]
fn a_read_only_directory_is_named() {
    let jvm = Launch::jvm("read-only", "").contained("mount -o remount,ro /tmp");
    check(jvm, "read_only_directory", &["/tmp is read-only"]);
    let mono = Launch::mono("ReadOnly").contained("mount -o remount,ro /dev/shm");
    check(mono, "read_only_directory", &["/dev/shm is read-only"]);
}

#[test]
fn a_missing_passwd_entry_is_named() {
    check(
        Launch::jvm("nameless", "").with_user(54321),
        "no_passwd_entry",
        &["uid 54321", "passwd"],
    );
}

#[test]
fn a_directory_that_the_jvm_distrusts_is_named() {
    let launch = Launch::jvm("distrustful", "").contained("mkdir -m 777 /tmp/hsperfdata_root");
    check(
        launch,
        "unusable_directory",
        &["/tmp/hsperfdata_root is writable by other users"],
    );
}

/// A stand-in that maps a file with the name of OpenJ9's library.
#[test]
fn open_j9_is_named() {
    let mut writer = Launch::writer()
        .with_file("libj9vm29.so", &[0; 4096])
        .start();
    writer.ask("load libj9vm29.so");
    check_with("", writer.pid, "unsupported_runtime", &["OpenJ9"]);
}

#[test]
fn an_unknown_version_is_named() {
    let mut capture = fs::read(fixture("hotspot/jdk17-g1.bin")).unwrap();
    capture[5] = 3;
    let mut writer = Launch::writer().with_file("future", &capture).start();
    writer.map_capture(writer.directory().join("future").to_str().unwrap());
    check_with("", writer.pid, "unknown_version", &["version 3.0"]);
}

#[test]
fn the_missing_uid_or_capability_is_named() {
    let jvm = Launch::jvm("private", "")
        .with_user(65534)
        .contained("")
        .start();
    let stranger = "--reuid 1234 --regid 1234 --clear-groups";
    check_with(
        stranger,
        jvm.pid,
        "permission_denied",
        &["uid 65534", "CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"],
    );
    let disguise = "ln -s \"$(command -v \"$1\")\" server; shift; exec ./server \"$@\"";
    let embedded = Launch::jvm("embedded", "")
        .through(&["sh", "-c", disguise, "sh"])
        .start();
    check_with(stranger, embedded.pid, "permission_denied", &["uid 0"]);
    let mut renamed = Launch::mono("Renamed").start();
    renamed.ask("name|Worker");
    check_with(stranger, renamed.pid, "permission_denied", &["uid 0"]);
    check_with(
        "--bounding-set=-all,+sys_ptrace",
        jvm.pid,
        "permission_denied",
        &["grant it CAP_DAC_READ_SEARCH"],
    );

    let mut enough = Command::new("setpriv");
    enough.args(["--bounding-set=-all,+sys_ptrace,+dac_read_search", binary()]);
    assert_eq!(
        Daemon::with_command(enough, "")
            .await_process(jvm.pid)
            .value("shm_target_up"),
        1.0
    );
}

#[test]
fn what_took_a_deleted_files_place_is_not_read() {
    let jvm = Launch::jvm("replaced", "").contained("").start();
    let path = format!("/proc/{}/root/tmp/hsperfdata_root/1", jvm.pid);
    let no_map_files = "--bounding-set=-sys_admin,-checkpoint_restore";
    let check = |fate| {
        check_with(
            no_map_files,
            jvm.pid,
            "deleted",
            &[fate, "CAP_CHECKPOINT_RESTORE"],
        )
    };
    fs::remove_file(&path).unwrap();
    check("was deleted");
    fs::copy(fixture("hotspot/jdk17-g1.bin"), &path).unwrap();
    check("replaced by another file");
    fs::remove_file(&path).unwrap();
    Run::of(Command::new("mkfifo").arg(&path), "").ok();
    check("replaced by a FIFO");
}

#[test]
fn overflow_is_named_and_the_rest_is_served() {
    let jvm = Launch::jvm("cramped", "-XX:PerfDataMemorySize=8192").start();
    let scrape = Daemon::start().await_process(jvm.pid);
    assert_eq!(
        (scrape.value("shm_target_up"), scrape.reasons()),
        (1.0, vec!["overflow"])
    );
    assert_eq!(scrape.info("process_name"), Some("cramped"));
    assert!(
        exporter("list", &[])
            .ok()
            .contains("-XX:PerfDataMemorySize")
    );
}

#[test]
fn any_process_can_be_asked_about() {
    let run = exporter("list --pid", &[&std::process::id().to_string()]);
    assert!(run.ok().contains("neither a JVM nor Mono"));
    let run = exporter("list --pid 999999999", &[]);
    assert!(
        run.status == 1 && run.stderr.contains("no process 999999999"),
        "{run:?}"
    );
}
