//! Exit statuses and error messages.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use rustix::fs::{CWD, FileType, Mode, mknodat};

use crate::support::*;

#[test]
fn wrong_usage_exits_with_2() {
    for words in [
        "--nonsense",
        "--log.level loud",
        "--web.listen-address 19810",
        "--web.listen-address :1 list",
        "dump",
        "dump --json a",
        "dump --raw a b",
        "list --pid x",
        "check-config",
    ] {
        let run = exporter(words, &[]);
        assert_eq!((run.status, run.stdout.as_str()), (2, ""), "{words}");
    }
    assert!(exporter("dump --help", &[]).ok().contains("secrets"));
}

#[test]
fn a_bad_configuration_stops_every_command() {
    exporter("check-config", &[&project("config/shm_exporter.toml")]).ok();
    let directory = scratch();
    let path = directory.path().join("bad.toml");
    fs::write(&path, "\u{feff}[discovery]\r\nproceses = true\r\n").unwrap();
    for words in [
        "check-config",
        "--config",
        "list --config",
        "dump x --config",
    ] {
        let run = exporter(words, &[&path]);
        assert_eq!(run.status, 1, "{words}");
        assert!(
            run.stderr
                .contains("bad.toml:2:1: unknown key `proceses`; did you mean `processes`?"),
            "{run:?}"
        );
    }
    for (path, cause) in [
        ("/dev/zero", "limit of 1 MiB"),
        ("/no/such.toml", "No such file"),
    ] {
        let run = exporter("check-config", &[&path]);
        assert!(run.status == 1 && run.stderr.contains(cause), "{run:?}");
    }
}

#[test]
fn an_invalid_default_address_stops_the_daemon_only_if_it_would_be_used() {
    const VARIABLE: &str = "SHM_EXPORTER_DEFAULT_ADDRESS";
    let directory = scratch();
    let config = directory.path().join("config.toml");
    // Returns the first line of the log, and the status if it exits without listening.
    let start = |arguments: &[&str], settings: &str| {
        fs::write(&config, format!("discovery.processes = false\n{settings}")).unwrap();
        // It has its own network, lest it take the host's default port.
        let mut daemon = Command::new("unshare")
            .args(["-n", binary(), "--config"])
            .arg(&config)
            .args(arguments)
            .env(VARIABLE, "19810")
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut log = BufReader::new(daemon.stderr.take().unwrap()).lines();
        let first = log.next().unwrap().unwrap();
        if first.contains("listening") {
            daemon.kill().unwrap();
        }
        (first, daemon.wait().unwrap().code())
    };
    for (first, _) in [
        start(&["--web.listen-address", "127.0.0.1:0"], ""),
        start(&[], "server.listen = '127.0.0.1:0'"),
    ] {
        assert!(first.contains("listening"), "{first}");
    }
    let (first, status) = start(&[], "");
    assert!(
        status == Some(1) && first.contains(VARIABLE),
        "{status:?}: {first}"
    );
}

#[test]
fn dump_names_the_offset_and_cause_of_a_bad_file() {
    let jvm = fs::read(fixture("hotspot/jdk17-g1.bin")).unwrap();
    let mono = fs::read(fixture("mono/service-4.8.bin")).unwrap();
    let patched = |file: &[u8], at: usize, bytes: &[u8]| {
        [&file[..at], bytes, &file[at + bytes.len()..]].concat()
    };
    let directory = scratch();
    let path = directory.path().join("region");
    for (bytes, message) in [
        (vec![], "offset 0 (0x0): the file is empty"),
        (
            b"root:x:0:0:root:/root:/bin/sh\n".to_vec(),
            "offset 0 (0x0): the file has the header of no known",
        ),
        (
            jvm[..5000].to_vec(),
            "offset 5000 (0x1388): the file ends here",
        ),
        (
            patched(&jvm, 5, &[3]),
            "offset 5 (0x5): hsperfdata version 3.0",
        ),
        (
            patched(&jvm, 7, &[0]),
            "offset 7 (0x7): the JVM is still starting",
        ),
        (
            patched(&jvm, 32, &70_000_i32.to_le_bytes()),
            "offset 32 (0x20): entry 1 of 187 claims 70000 bytes",
        ),
        (
            mono[..1000].to_vec(),
            "offset 1000 (0x3e8): the file ends here",
        ),
        (
            patched(&mono, 298, &[0xff, 0xff]),
            "offset 296 (0x128): a record claims 65535",
        ),
    ] {
        fs::write(&path, bytes).unwrap();
        for words in ["dump", "dump --raw"] {
            let run = exporter(words, &[&path]);
            assert!(
                run.status == 1 && run.stderr.contains(message),
                "{message}: {run:?}"
            );
        }
    }
}

#[test]
fn dump_refuses_a_fifo_or_link_in_a_regions_place_and_reads_the_rest() {
    let directory = scratch();
    let user = directory.path().join("hsperfdata_app");
    fs::create_dir(&user).unwrap();
    let capture = fixture("hotspot/jdk17-g1.bin");
    mknodat(CWD, user.join("1"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    symlink(&capture, user.join("2")).unwrap();
    fs::copy(&capture, user.join("3")).unwrap();
    let run = exporter("dump", &[&directory.path()]);
    assert_eq!(run.status, 1);
    assert!(
        run.stderr.contains("a FIFO") && run.stderr.contains("a symbolic link"),
        "{run:?}"
    );
    assert_eq!(
        Scrape::parse("text", &run.stdout).value("jvm_threads_current"),
        9.0
    );

    symlink(&capture, directory.path().join("latest")).unwrap();
    assert_eq!(
        dump(&directory.path().join("latest")).value("shm_target_up"),
        1.0
    );
}

#[test]
fn dump_works_without_proc() {
    let script = "mount -t tmpfs none /proc; exec \"$@\"";
    let mut command = Command::new("unshare");
    command
        .args(["-m", "sh", "-ec", script, "sh", binary(), "dump"])
        .arg(fixture("hotspot/jdk17-g1.bin"));
    assert!(
        Run::of(&mut command, "")
            .ok()
            .contains("jvm_threads_current")
    );
}

#[test]
fn list_shows_what_the_running_daemon_sees_and_says_which_view_that_is() {
    let jvm = Launch::jvm("asked", "").start();
    let daemon = Daemon::with_config("target = [{ match.name = 'asked', name = 'renamed' }]");
    daemon.await_process(jvm.pid);
    let list = |words: String| {
        let run = exporter(&format!("list --json {words}"), &[]);
        let entries: Vec<serde_json::Value> = serde_json::from_str(&run.stdout).unwrap();
        (
            entries.into_iter().find(|it| it["pid"] == jvm.pid),
            run.stderr,
        )
    };
    let at = |address: &str| format!("--web.listen-address {address}");
    let locked = Daemon::with_config(
        "server.basic_auth_users.al = '$2b$04$abcdefghijklmnopqrstuuHQRMHradWrjjbPcbpK37RVvfSYCXoLy'",
    );
    let mut keys = Vec::new();
    for (words, name, view) in [
        (at(&daemon.address), "renamed", "what the daemon at"),
        (
            format!("{} --pid {}", at(&daemon.address), jvm.pid),
            "renamed",
            "what the daemon at",
        ),
        ("--scan".into(), "asked", "because of --scan"),
        (at(&locked.address), "asked", "wants a password"),
        (at(&free_address()), "asked", "no daemon listens"),
    ] {
        let (entry, told) = list(words);
        let entry = entry.unwrap();
        assert!(
            entry["name"] == name && told.contains(view),
            "{entry} {told}"
        );
        keys.push(Vec::from_iter(entry.as_object().unwrap().keys().cloned()));
    }
    assert!(keys.iter().all(|it| *it == keys[0]));
    assert!(
        list(format!("{} --pid {}", at(&daemon.address), daemon.pid()))
            .1
            .contains("is no target of the daemon")
    );
}
