//! Routes, negotiation and stopping.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;

use crate::support::*;

fn serving_captures() -> Daemon {
    let (hotspot, mono) = (fixture("hotspot"), fixture("mono"));
    Daemon::with_config(&format!(
        "[discovery]\nprocesses = false\ndirectories = [{hotspot:?}, {mono:?}]"
    ))
}

#[test]
fn the_index_links_routes_that_answer() {
    let daemon = serving_captures();
    let index = daemon.get("/", &[]).text();
    for path in ["/metrics", "/-/healthy", "/-/ready"] {
        assert!(index.contains(&format!("href=\"{}\"", &path[1..])));
        assert_eq!(daemon.get(path, &[]).status, 200, "{path}");
    }
    assert_eq!(daemon.get("/other", &[]).status, 404);
}

#[test]
fn sd_gives_the_address_that_was_asked_and_each_id_is_one_target() {
    let daemon = serving_captures();
    let reply = daemon.get("/sd", &[("host", "node7.example:31000")]);
    assert_eq!(reply.header("content-type"), Some("application/json"));
    let groups: Vec<serde_json::Value> = serde_json::from_slice(&reply.body).unwrap();
    assert_eq!(
        groups.len(),
        captures("hotspot").len() + captures("mono").len()
    );
    let scrape = |id: &str| {
        Scrape::parse(
            "text",
            &daemon.get(&format!("/metrics?target={id}"), &[]).text(),
        )
    };
    let mut samples = scrape("~exporter").0.len();
    for group in &groups {
        assert_eq!(group["targets"][0], "node7.example:31000");
        let alone = scrape(group["labels"]["__param_target"].as_str().unwrap());
        assert_eq!(alone.named("shm_target_up").count(), 1);
        samples += alone.0.len();
    }
    assert_eq!(samples, daemon.scrape().0.len());
    for unknown in ["nobody", "", "Probe~99", "%ff"] {
        assert_eq!(
            daemon
                .get(&format!("/metrics?target={unknown}"), &[])
                .status,
            404
        );
    }
}

#[test]
fn each_format_has_its_content_type_and_can_be_gzipped() {
    let daemon = serving_captures();
    let protobuf = "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited";
    for (accept, content_type) in [
        ("*/*", "text/plain; version=0.0.4; charset=utf-8"),
        (
            OPENMETRICS,
            "application/openmetrics-text; version=1.0.0; charset=utf-8; escaping=underscores",
        ),
        (
            "text/plain;version=1.0.0;escaping=values",
            "text/plain; version=1.0.0; charset=utf-8; escaping=underscores",
        ),
        (protobuf, protobuf),
    ] {
        let plain: Reply = daemon.get("/metrics", &[("accept", accept)]);
        assert_eq!(plain.header("content-type"), Some(content_type));
        assert_eq!(plain.header("content-encoding"), None);
        let zipped = daemon.get(
            "/metrics",
            &[("accept", accept), ("accept-encoding", "gzip")],
        );
        assert_eq!(zipped.header("content-encoding"), Some("gzip"));
        let mut unzipped = Vec::new();
        flate2::read::GzDecoder::new(&*zipped.body)
            .read_to_end(&mut unzipped)
            .unwrap();
        // Further on come the exporter's own series, which move.
        assert_eq!(unzipped[..20_000], plain.body[..20_000]);
    }
}

#[test]
fn it_reports_on_itself() {
    let daemon = serving_captures();
    let scrape = daemon.scrape();
    let files = captures("hotspot").len() + captures("mono").len();
    assert_eq!(scrape.value("shm_exporter_targets{up}"), files as f64);
    assert_eq!(
        scrape.value(&format!(
            "shm_exporter_build_info{{{}}}",
            env!("CARGO_PKG_VERSION")
        )),
        1.0
    );
    assert_eq!(daemon.scrape().value("shm_exporter_scrapes_total"), 2.0);
    let complaints = Scrape::complaints(&daemon.get("/metrics", &[]).text());
    assert!(
        complaints.iter().all(|it| it.starts_with("mono_clash_a_b")),
        "{complaints:?}"
    );
}

#[test]
fn a_long_text_is_streamed_whole_and_the_connection_goes_on() {
    let daemon = serving_captures();
    let url = format!("http://{}/metrics", daemon.address);
    for (option, is_chunked) in [("--http1.1", true), ("--http1.0", false)] {
        let mut curl = std::process::Command::new("curl");
        let both = Run::of(
            curl.args(["-sSi", "--noproxy", "*", option, &url, &url]),
            "",
        )
        .ok();
        assert_eq!(both.contains("transfer-encoding: chunked"), is_chunked);
        let lengths = both.split("HTTP/1.").skip(1).map(|it| {
            Scrape::parse("text", it.split_once("\r\n\r\n").unwrap().1)
                .0
                .len()
        });
        assert_eq!(Vec::from_iter(lengths), [daemon.scrape().0.len(); 2]);
    }
}

#[test]
fn a_signal_stops_it_cleanly_even_with_a_request_half_sent() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut daemon = serving_captures();
        let mut client = TcpStream::connect(&daemon.address).unwrap();
        client.write_all(b"GET /metr").unwrap();
        daemon.scrape();
        daemon.signal(signal);
        assert_eq!(daemon.await_exit(), Some(0));
    }
}

#[test]
fn a_port_in_use_is_a_failure_with_a_remedy() {
    let daemon = serving_captures();
    let run = exporter("--web.listen-address", &[&daemon.address]);
    assert_eq!(run.status, 1);
    assert!(run.stderr.contains(&daemon.address) && run.stderr.contains("--web.listen-address"));
}
