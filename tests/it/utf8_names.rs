//! `server.utf8_names`, against what Python's client serves for the same files.

use std::collections::BTreeSet;

use crate::support::*;

const WRITE_AND_MERGE: &str = r#"
import sys
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, multiprocess
from prometheus_client.openmetrics.exposition import generate_latest
Counter("http.server.requests", "Dotted.", ["http.method", "code"]).labels("GET", 200).inc(3)
Counter("http_server_requests", "Legal.").inc(5)
Gauge("温度", "Warm.", multiprocess_mode="max").set(21)
Gauge("plain", "Plain.", ["a=b c"], multiprocess_mode="max").labels("x").set(1)
Histogram("db.wait_seconds", "Waits.", ["db.name"], buckets=[0.5]).labels("shop").observe(0.25)
registry = CollectorRegistry()
multiprocess.MultiProcessCollector(registry)
sys.stdout.buffer.write(generate_latest(registry, escaping="allow-utf-8"))
"#;

fn programs_series(scrape: &Scrape) -> BTreeSet<String> {
    let samples = scrape
        .0
        .iter()
        .filter(|it| !it.name.starts_with("shm_") && !it.name.starts_with("process_"));
    let spell = |sample: &Sample| {
        let labels = Vec::from_iter(sample.labels.iter().filter(|it| it.0 != "process_name"));
        format!("{} {labels:?} {}", sample.name, sample.value)
    };
    samples.map(spell).collect()
}

#[test]
fn a_scraper_that_asks_and_a_push_get_the_programs_own_names_only_with_the_setting() {
    let (directory, mut receiver) = (scratch(), Receiver::start(&[]));
    let mut python = tool("python3");
    python
        .env("PROMETHEUS_MULTIPROC_DIR", directory.path())
        .env("PYTHONUTF8", "1");
    let expected = programs_series(&Scrape::parse(
        "openmetrics",
        &Run::of(&mut python, WRITE_AND_MERGE).ok(),
    ));
    assert_eq!(expected.len(), 8);
    let config = format!(
        "discovery = {{ processes = false, directories = [{:?}] }}\ntarget = [{{ name = 'dotted' }}]\n",
        directory.path()
    );
    let daemon = Daemon::with_config(&config);
    let asking = |format: &str| {
        daemon.get(
            "/metrics",
            &[("accept", &format!("{format};escaping=allow-utf-8"))],
        )
    };

    let legal = eventually("it is read", || {
        Some(daemon.scrape()).filter(|it| it.has_prefix("plain"))
    });
    assert_eq!(legal.value("http_server_requests_total"), 5.0);
    assert!(
        asking(OPENMETRICS)
            .header("content-type")
            .unwrap()
            .ends_with("escaping=underscores")
    );

    let push = format!(
        "otlp = {{ endpoint = 'http://{}', interval = '1s' }}",
        receiver.address("http")
    );
    daemon.reload(&format!("{config}server.utf8_names = true\n{push}"));
    for (parser, format) in [
        ("openmetrics", OPENMETRICS),
        ("text", "text/plain;version=1.0.0"),
    ] {
        let reply = asking(format);
        assert!(
            reply
                .header("content-type")
                .unwrap()
                .ends_with("; escaping=allow-utf-8")
        );
        assert_eq!(
            programs_series(&Scrape::parse(parser, &reply.text())),
            expected
        );
    }
    let protobuf = asking("application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited").body;
    // Each is a string field, after its length.
    for name in [
        "\x1ahttp.server.requests_total",
        "\x0bhttp.method",
        "\x06温度",
    ] {
        assert!(
            memchr::memmem::find(&protobuf, name.as_bytes()).is_some(),
            "{name}"
        );
    }
    assert_eq!(programs_series(&daemon.scrape()), programs_series(&legal));
    let pushed = receiver.next_push_of("dotted");
    assert_eq!(
        pushed.point("http.server.requests_total").attributes["http.method"],
        "GET"
    );
}
