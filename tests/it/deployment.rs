//! The dashboard, the alerts, the health check and the usual mistakes. `scripts/check-*` try the
//! manifests, the image and the packages.

use std::fs;
use std::process::Command;

use crate::prometheus::Prometheus;
use crate::support::*;

#[test]
fn each_alert_fires_and_stays_quiet() {
    Run::of(
        tool("promtool")
            .args(["test", "rules"])
            .arg(project("tests/alerts.yml")),
        "",
    )
    .ok();
}

#[test]
fn the_scrape_jobs_are_valid_as_far_as_debians_prometheus_can_tell() {
    // It is built without Kubernetes's service discovery.
    let is_discovery = |line: &str| {
        ["kubernetes_sd_configs:", "role: pod"]
            .iter()
            .any(|it| line.contains(it))
    };
    let text = fs::read_to_string(project("deploy/prometheus/kubernetes.yml")).unwrap();
    let rest: Vec<_> = text.lines().filter(|it| !is_discovery(it)).collect();
    let check = ["check", "config", "--syntax-only", "/dev/stdin"];
    Run::of(tool("promtool").args(check), &rest.join("\n")).ok();
}

#[test]
fn every_query_of_the_dashboard_has_data_from_live_processes() {
    let daemon = Daemon::with_config(
        "discovery.interval = '100ms'\ntarget = [{ match.name = 'graphed', expect = 1 }]",
    );
    let prometheus = Prometheus::scraping(&daemon.address, false);
    let cgroups = [Cgroup::new("cpu"), Cgroup::with_memory_limit(1 << 30)];
    cgroups[0].set_cpu_quota(200);
    let limited = cgroups
        .iter()
        .map(|it| Launch::jvm("graphed", "-XX:+UseG1GC").in_cgroup(it).start());
    let (mut jvms, _mono) = (Vec::from_iter(limited), Launch::mono("Graphed").start());
    let ending = Launch::jvm("graphed", "").start();
    daemon.await_process(ending.pid);
    eventually("Prometheus has the service", || {
        prometheus.query("shm_target_running{process_name='graphed'} == 3")
    });
    drop(ending);
    assert_dashboard_has_data(&prometheus, None, || drop(jvms[0].ask("garbage 20")));
}

/// The metrics of these sources are tried where those have their tests.
const TRIED_ELSEWHERE: [&str; 5] = ["dotnet_", "phpfpm_", "apache_", "nginx_", "varnish_"];

/// Their variables are set for processes called `graphed`.
pub fn dashboard_queries() -> Vec<String> {
    let dashboard = read_json(&project("deploy/grafana/dashboard.json"));
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.filter_map(|it| it["targets"].as_array()).flatten();
    let variables = [
        ("$instance", ".*"),
        ("$namespace", ".*"),
        ("$process", "[gG]raphed"),
        ("$__rate_interval", "1m"),
    ];
    let fill = |query: &str| {
        variables
            .iter()
            .fold(query.to_owned(), |query, (name, value)| {
                query.replace(name, value)
            })
    };
    targets
        .map(|it| fill(it["expr"].as_str().unwrap()))
        .collect()
}

/// Tries the queries on the metrics with this prefix, or else all that are not tried elsewhere.
pub fn assert_dashboard_has_data(
    prometheus: &Prometheus,
    prefix: Option<&str>,
    mut work: impl FnMut(),
) {
    let mut queries = dashboard_queries();
    queries.retain(|query| match prefix {
        Some(prefix) => query.contains(prefix),
        None => !TRIED_ELSEWHERE.iter().any(|it| query.contains(it)),
    });
    assert!(queries.len() > 2);
    for query in queries {
        eventually(&query, || {
            work();
            prometheus.query(&query).filter(|it| it.is_finite())
        });
    }
}

#[test]
fn the_health_check_needs_a_daemon_and_no_password_or_certificate() {
    let pki = Pki::new();
    let tls = "server.tls = { cert_file = '@server.pem', key_file = '@server.key', client_ca_file = '@ca.pem' }";
    for config in [String::new(), pki.expand(tls)] {
        fs::write(pki.path("a.toml"), &config).unwrap();
        let daemon = Daemon::with_config(&config);
        let command = format!("health --web.listen-address {} --config", daemon.address);
        let status = || exporter(&command, &[&pki.path("a.toml")]).status;
        eventually("it is healthy", || (status() == 0).then_some(()));
        drop(daemon);
        assert_eq!(status(), 1);
    }
}

#[test]
fn an_exporter_that_sees_nothing_says_why_once() {
    let empty = scratch();
    for (config, reason, remedy) in [
        (String::new(), "no_process_visible", "hostPID"),
        (
            format!("discovery.directories = [{:?}]", empty.path()),
            "empty_directory",
            "mount the same volume",
        ),
    ] {
        let alone = || {
            let mut command = Command::new("unshare");
            command.args(["-pf", "--mount-proc", "--kill-child", binary()]);
            command
        };
        let daemon =
            Daemon::with_command(alone(), &format!("discovery.interval = '100ms'\n{config}"));
        (0..2).for_each(|_| daemon.await_pass());
        assert_eq!(
            daemon
                .scrape()
                .value(&format!("shm_exporter_problem{{{reason}}}")),
            1.0
        );
        assert_eq!(daemon.log().matches(remedy).count(), 1);
        assert!(daemon.get("/", &[]).text().contains(remedy));
        assert!(
            Run::of(alone().args(["list", "--config", "/dev/stdin"]), &config)
                .ok()
                .contains(remedy)
        );
    }
}
