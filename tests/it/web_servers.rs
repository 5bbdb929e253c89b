//! What holds for PHP-FPM, Apache, nginx and Varnish alike.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;

use rustix::process::Signal;

use crate::prometheus::Prometheus;
use crate::support::*;

pub const PREFIXES: [&str; 4] = ["phpfpm_", "apache_", "nginx_", "varnish_"];

/// Each has served a request.
pub fn start_all() -> [WebServer; 4] {
    let nginx = WebServer::nginx("");
    let varnish = WebServer::varnish(&nginx.address);
    let servers = [
        WebServer::php_fpm("", "pm = static\npm.max_children = 2"),
        WebServer::apache("event", ""),
        nginx,
        varnish,
    ];
    send_requests(&servers);
    servers
}

fn send_requests(servers: &[WebServer; 4]) {
    servers[0].run_script("page.php");
    servers[1..].iter().for_each(|it| drop(it.get("/page")));
}

fn await_all(daemon: &Daemon, servers: &[WebServer; 4]) {
    for (server, prefix) in servers.iter().zip(PREFIXES) {
        let label = if prefix == "phpfpm_" { "{www}" } else { "" };
        daemon.await_values(server.masters()[0], &[(&format!("{prefix}up{label}"), 1.0)]);
    }
}

/// Stops a server, and returns a function that overwrites one word of its counters' first pages.
pub fn scribbler(server: &WebServer) -> impl FnMut(&mut fastrand::Rng) + use<> {
    server.signal_all(Signal::STOP);
    let mut paths = BTreeSet::new();
    for pid in server.processes().into_iter().take(2) {
        let links = fs::read_dir(format!("/proc/{pid}/map_files"))
            .unwrap()
            .map(|it| it.unwrap().path());
        let holds_counters = |it: &str| {
            it.starts_with("/dev/zero") || it.contains("/_.Stat") || it.contains("/_.VSC")
        };
        paths.extend(
            links.filter(|it| holds_counters(fs::read_link(it).unwrap().to_str().unwrap())),
        );
    }
    let files = Vec::from_iter(
        paths
            .iter()
            .map(|it| File::options().read(true).write(true).open(it).unwrap()),
    );
    let mut undo: Option<(usize, u64, [u8; 4])> = None;
    move |random| {
        // Most changes are taken back, or else the first bad header would end the test's use.
        if let Some((file, offset, word)) = undo.take() {
            files[file].write_all_at(&word, offset).unwrap();
        }
        let (file, mut word) = (random.usize(..files.len()), [0; 4]);
        let words = [16, 64, 1024][random.usize(..3)];
        let offset = 4 * random.u64(..words);
        files[file].read_exact_at(&mut word, offset).unwrap();
        undo = Some((file, offset, word)).filter(|_| offset < 160 || random.bool());
        let value = [0, 1, u32::MAX, 1 << 31, random.u32(..)][random.usize(..5)];
        files[file]
            .write_all_at(&value.to_le_bytes(), offset)
            .unwrap();
    }
}

#[test]
fn a_counter_without_total_keeps_its_name_and_kind_in_every_format_and_no_request_gets_out() {
    alone(compare_formats_and_look_for_secrets);
}

fn compare_formats_and_look_for_secrets() {
    let (servers, mut receiver) = (start_all(), Receiver::start(&[]));
    let daemon = Daemon::with_config(&format!(
        "otlp = {{ endpoint = 'http://{}', interval = '1s' }}",
        receiver.address("http")
    ));
    let _held = (
        servers[0].start_script("hold.php"),
        servers[1].request("/hold"),
    );
    await_all(&daemon, &servers);
    let (text, open_metrics) = (
        daemon.get("/metrics", &[]).text(),
        daemon.get("/metrics", &[("accept", OPENMETRICS)]).text(),
    );
    Scrape::parse("text", &text);
    let by_protobuf = Prometheus::scraping(&daemon.address, true);
    for name in [
        "nginx_connections_accepted",
        "phpfpm_accepted_connections",
        "varnish_main_sessions",
        "varnish_main_sessions_total",
        "varnish_sma_c_bytes",
    ] {
        assert!(
            text.contains(&format!("# TYPE {name} counter\n{name}{{"))
                && open_metrics.contains(&format!("# TYPE {name} unknown\n")),
            "{name}"
        );
        eventually("Prometheus has it by protobuf", || {
            by_protobuf.query(&format!("sum({name})"))
        });
    }

    let (mut pushed, mut everything) = (BTreeSet::new(), text);
    for (name, server) in ["php-fpm", "apache2", "nginx", "varnishd"]
        .into_iter()
        .zip(&servers)
    {
        let resource = receiver.next_push_of(name);
        everything += &format!("{resource:?}");
        let describe = |it: &Point| {
            format!(
                "{} {} {}",
                it.name,
                it.unit,
                Vec::from_iter(
                    it.attributes
                        .iter()
                        .map(|(key, value)| format!("{key}={value}"))
                )
                .join(",")
            )
        };
        pushed.extend(resource.points.iter().map(describe));
        let pid = server.masters()[0];
        for words in [
            format!("list --pid {pid}"),
            format!("list --pid {pid} --json"),
        ] {
            everything += &exporter(&words, &[]).ok();
        }
        // `dump` takes none of these mappings for a region.
        let links = fs::read_dir(format!("/proc/{pid}/map_files"))
            .unwrap()
            .map(|it| it.unwrap().path());
        for link in links.filter(|it| {
            fs::read_link(it).is_ok_and(|it| it == std::path::Path::new("/dev/zero (deleted)"))
        }) {
            everything += &format!("{:?}", exporter("dump --raw", &[&link]));
        }
    }
    // These are from the `metadata.yaml` of the Collector's receivers.
    for point in [
        "apache.requests {requests} ",
        "apache.traffic By ",
        "apache.scoreboard {workers} state=sending",
        "apache.workers {workers} state=busy",
        "apache.current_connections {connections} ",
        "apache.connections.async {connections} connection_state=keepalive",
        "apache.cpu.time s level=children,mode=user",
        "nginx.connections_accepted connections ",
        "nginx.connections_current connections state=waiting",
        "phpfpm_accepted_connections  pool=www",
        "varnish_main_sessions  type=conn",
    ] {
        assert!(pushed.contains(point), "{point} in {pushed:#?}");
    }
    assert!(
        !pushed
            .iter()
            .any(|it| it.contains("state=total") || it.starts_with("apache_sent"))
    );
    everything +=
        &(daemon.get("/", &[]).text() + &daemon.get("/api/targets", &[]).text() + &daemon.log());
    assert!(!everything.contains("EXAMPLE"));
}

#[test]
fn the_usual_two_capabilities_are_enough_and_with_fewer_a_master_is_left_out_with_a_hint() {
    let servers = start_all();
    let list = |capabilities: &str, config: &str, server: &WebServer| {
        let mut command = Command::new("setpriv");
        command
            .args(["--reuid=4711", "--regid=4711", "--clear-groups"])
            .args(["--inh-caps", "--ambient-caps"].map(|it| format!("{it}={capabilities}")));
        let (directory, pid) = (scratch(), server.masters()[0].to_string());
        fs::write(directory.path().join("config"), config).unwrap();
        Run::of(
            command
                .args([binary(), "list", "--pid", &pid, "--config"])
                .arg(directory.path().join("config")),
            "",
        )
        .ok()
    };
    await_all(&Daemon::start(), &servers);
    for (server, prefix) in servers.iter().zip(PREFIXES) {
        let usual = "+sys_ptrace,+dac_read_search";
        let listed = [
            list(usual, "", server),
            list("-all", "", server),
            list(usual, "discovery.read_memory = false", server),
        ];
        assert!(listed[0].contains(" up "), "{}", listed[0]);
        assert!(
            listed[1].contains("excluded") && listed[1].contains("CAP_SYS_PTRACE"),
            "{}",
            listed[1]
        );
        assert_eq!(
            listed[2].contains("read_memory"),
            prefix != "varnish_",
            "{}",
            listed[2]
        );
    }
}

#[test]
#[ignore = "slow"]
fn their_rows_of_the_dashboard_have_data() {
    let servers = start_all();
    let daemon = Daemon::with_config("target = [{ match.name = '*', name = 'graphed' }]");
    let prometheus = Prometheus::scraping(&daemon.address, false);
    for prefix in PREFIXES {
        crate::deployment::assert_dashboard_has_data(&prometheus, Some(prefix), || {
            send_requests(&servers)
        });
    }
}
