//! A real Prometheus scrapes the daemon in each format.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpListener;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::support::*;

pub struct Prometheus {
    _server: Background,
    address: String,
    _directory: tempfile::TempDir,
}

impl Prometheus {
    pub fn scraping(address: &str, protobuf: bool) -> Self {
        Self::start(
            &[format!(
                "{{job_name: shm, static_configs: [{{targets: ['{address}']}}]}}"
            )],
            protobuf,
        )
    }

    pub fn start(jobs: &[String], protobuf: bool) -> Self {
        Self::with_config("global: {scrape_interval: 1s}", jobs, protobuf)
    }

    /// With the shipped alerts, and the usual intervals.
    pub fn alerting(jobs: &[String]) -> Self {
        let rules = project("deploy/prometheus/alerts.yml");
        let head = format!(
            "global: {{scrape_interval: 15s, evaluation_interval: 15s}}\nrule_files: [{rules:?}]"
        );
        Self::with_config(&head, jobs, false)
    }

    fn with_config(head: &str, jobs: &[String], protobuf: bool) -> Self {
        Self::with_file(
            &format!("{head}\nscrape_configs: [{}]", jobs.join(", ")),
            protobuf,
        )
    }

    pub fn with_file(config: &str, protobuf: bool) -> Self {
        let directory = scratch();
        fs::write(directory.path().join("prometheus.yml"), config).unwrap();
        let address = free_address();
        let mut command = tool("prometheus");
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.args(["--web.listen-address", &address]);
        command.args(protobuf.then_some("--enable-feature=native-histograms"));
        Self {
            _server: Background::start(command.current_dir(directory.path()).stderr(Stdio::null())),
            address,
            _directory: directory,
        }
    }

    /// The value of the query's first result, if it has one yet.
    pub fn query(&self, query: &str) -> Option<f64> {
        self.results(query)?[0]["value"][1].as_str()?.parse().ok()
    }

    pub fn label_sets(&self, query: &str) -> Vec<BTreeMap<String, String>> {
        let results = self.results(query).unwrap();
        let labels = |it: &serde_json::Value| serde_json::from_value(it["metric"].clone()).unwrap();
        results.as_array().unwrap().iter().map(labels).collect()
    }

    fn results(&self, query: &str) -> Option<serde_json::Value> {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let reply = get(
            &format!("http://{}/api/v1/query?query={escaped}", self.address),
            &[],
        )?;
        let json: serde_json::Value = serde_json::from_slice(&reply.body).ok()?;
        Some(json["data"]["result"].clone())
    }
}

/// Prometheus 2 cannot be told which format to ask for. This relay asks for `accept` instead,
/// or passes its request on, and reports the type of each reply.
fn relay(
    daemon: &str,
    accept: Option<&'static str>,
) -> (String, std::sync::mpsc::Receiver<String>) {
    use std::io::{BufRead, BufReader, Write};
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let url = format!("http://{daemon}/metrics");
    let (report, types) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut client in listener.incoming().map_while(Result::ok) {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let asked = head.iter().find_map(|line| line.strip_prefix("Accept: "));
            let headers = [("accept", accept.or(asked)?), ("accept-encoding", "gzip")];
            let reply = get(&url, &headers)?;
            let content_type = reply.header("content-type")?;
            report.send(content_type.to_owned()).ok()?;
            let head = format!(
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Encoding: gzip\r\nContent-Type: {content_type}\r\n\r\n"
            );
            client
                .write_all(&[head.as_bytes(), &reply.body].concat())
                .ok()?;
        }
        Some(())
    });
    (address, types)
}

#[test]
fn it_ingests_all_three_formats_and_computes_the_right_rate() {
    const PER_SECOND: f64 = 200.0;
    let mut mono = Launch::mono("Steady").start();
    mono.ask("create|Till|Sales/sec|RateOfCountsPerSecond64");
    let mut jvm = Launch::jvm("scraped", "-XX:+UseG1GC").start();
    (0..3).for_each(|_| drop(jvm.ask("gc")));
    let odd_names = fixture("mono");
    let daemon = Daemon::with_config(&format!("discovery.directories = [{odd_names:?}]"));
    let servers = [
        ("text/plain", Some("text/plain;version=0.0.4"), false),
        ("application/openmetrics-text", None, false),
        ("application/vnd.google.protobuf", None, true),
    ]
    .map(|(format, accept, protobuf)| {
        let (address, types) = relay(&daemon.address, accept);
        (format, types, Prometheus::scraping(&address, protobuf))
    });

    // The counter follows the clock, so its true rate is known however this loop is delayed.
    let (started, mut rates) = (Instant::now(), [None; 3]);
    let counter = r#"mono_till_sales_total{process_name="Steady"}"#;
    let rate = format!("rate({counter}[10s]) and count_over_time({counter}[1m]) > 11");
    eventually("each has a rate", || {
        for _ in 0..10 {
            mono.ask(&format!(
                "set|Till|Sales/sec|{:.0}",
                started.elapsed().as_secs_f64() * PER_SECOND
            ));
            std::thread::sleep(Duration::from_millis(10));
        }
        for (known, (.., server)) in rates.iter_mut().zip(&servers) {
            *known = known.or_else(|| server.query(&rate));
        }
        rates.iter().all(Option::is_some).then_some(())
    });

    for ((format, types, server), rate) in servers.iter().zip(rates) {
        assert!(types.recv().unwrap().starts_with(format));
        assert!(
            (rate.unwrap() / PER_SECOND - 1.0).abs() < 0.05,
            "{format}: {rate:?}"
        );
        for (query, expected) in [
            ("min_over_time(up[1m])", 1.0),
            (
                r#"jvm_memory_max_bytes{process_name="scraped",area="heap"}"#,
                134_217_728.0,
            ),
            (
                r#"jvm_gc_collection_seconds_count{process_name="scraped",gc="G1 Old Generation"}"#,
                3.0,
            ),
            (
                r#"jvm_gc_last_cause_info{process_name="scraped",cause="System.gc()"}"#,
                1.0,
            ),
            ("mono_my_web_app_v2_1_line_break_tab", 2004.0),
            (
                "mono_averages_latency_seconds_sum / mono_averages_latency_seconds_count",
                0.5,
            ),
        ] {
            assert_eq!(server.query(query), Some(expected), "{format}: {query}");
        }
    }
}
