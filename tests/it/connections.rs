//! Tests that idle connections and slow readers give way, and that a half-closed one is answered.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Command;

use crate::support::*;

/// Serves copies of a JVM's region, with a hard limit on descriptors. Discovery runs only once, so
/// that it takes none of them later.
fn serving(copies: usize, descriptors: usize, rules: &str) -> (Daemon, tempfile::TempDir) {
    let directory = scratch();
    for number in 0..copies {
        let copy = directory.path().join(format!("jvm{number}"));
        fs::copy(fixture("hotspot/jdk17-g1.bin"), copy).unwrap();
    }
    let mut command = Command::new("prlimit");
    command.args([&format!("--nofile={descriptors}"), binary()]);
    let config = format!(
        "discovery = {{ processes = false, interval = '1h', directories = [{:?}] }}\n{rules}",
        directory.path()
    );
    let daemon = Daemon::with_command(command, &config);
    assert_eq!(daemon.get("/sd", &[]).status, 200);
    (daemon, directory)
}

fn connect(daemon: &Daemon) -> TcpStream {
    TcpStream::connect(&daemon.address).unwrap()
}

fn is_open(client: &TcpStream) -> bool {
    client.set_nonblocking(true).unwrap();
    let outcome = client.peek(&mut [0]).map_err(|error| error.kind());
    outcome == Err(io::ErrorKind::WouldBlock)
}

#[test]
fn a_reader_that_has_stopped_gives_way_to_a_new_connection() {
    // The labels make the page larger than the kernel's buffers for a connection.
    let labels = (0..100).map(|number| format!("labels.l{number} = '{}'\n", "x".repeat(200)));
    let rules = format!("[[target]]\n{}", String::from_iter(labels));
    let (daemon, _directory) = serving(4, 64, &rules);
    let stall = |_| {
        let mut client = connect(&daemon);
        client.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
        client.read_exact(&mut [0]).unwrap();
        client
    };
    // There are more of them than descriptors.
    let readers: Vec<_> = (0..70).map(stall).collect();
    for path in ["/-/healthy", "/metrics?target=~exporter"] {
        assert_eq!(daemon.get(path, &[]).status, 200);
    }
    let was_reset = |client: &TcpStream| client.take_error().unwrap().is_some();
    assert!(was_reset(&readers[0]) && !was_reset(&readers[69]));
}

#[test]
fn idle_connections_take_at_most_a_quarter_of_few_descriptors() {
    let (daemon, _directory) = serving(1, 128, "");
    let idle: Vec<_> = (0..150).map(|_| connect(&daemon)).collect();
    assert_eq!(daemon.get("/metrics", &[]).status, 200);
    // The scrape's own connection was the 32nd.
    assert_eq!(idle.iter().filter(|it| is_open(it)).count(), 31);
}

#[test]
fn an_idle_connection_gives_way_when_descriptors_have_run_out() {
    let (daemon, _directory) = serving(20, 256, "");
    let open = || fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap();
    // This leaves descriptors for 4 connections, and its quarter allows more than 6.
    let limit = format!("--nofile={}", open().count() + 4);
    let pid = format!("--pid={}", daemon.pid());
    Run::of(Command::new("prlimit").args([pid, limit]), "").ok();
    let idle: Vec<_> = (0..6).map(|_| connect(&daemon)).collect();
    assert_eq!(daemon.get("/-/healthy", &[]).status, 200);
    // Had the daemon waited for connections to expire, the third would have ended with the first.
    assert!(!is_open(&idle[0]) && is_open(&idle[5]));
    assert!(idle.iter().filter(|it| is_open(it)).count() >= 3);
}

#[test]
fn a_client_that_shuts_down_its_writing_side_gets_the_whole_answer() {
    let (daemon, _directory) = serving(20, 1024, "");
    for _ in 0..5 {
        let mut client = connect(&daemon);
        client.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
        client.shutdown(Shutdown::Write).unwrap();
        let answer = io::read_to_string(client).unwrap();
        assert!(answer.starts_with("HTTP/1.1 200") && answer.ends_with("\r\n0\r\n\r\n"));
    }
}
