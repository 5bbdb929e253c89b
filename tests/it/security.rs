//! Tests TLS, passwords and the limits on clients, with curl and a real Prometheus.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::prometheus::Prometheus;
use crate::support::*;

const TLS: &str = "server.tls = { cert_file = '@server.pem', key_file = '@server.key', client_ca_file = '@ca.pem' }\n";

/// Returns a user's line of configuration. The C library's `crypt` makes the hash, so that it is
/// independent of our code.
fn user(name: &str, password: &str, prefix: &str) -> String {
    let salt = format!("{prefix}abcdefghijklmnopqrstuu");
    let hash = Run::of(
        Command::new("perl").args(["-e", "print crypt($ARGV[0], $ARGV[1])", password, &salt]),
        "",
    )
    .ok();
    format!("server.basic_auth_users.{name} = '{hash}'\n")
}

/// Returns the HTTP status, or 0 if there was no answer.
fn curl(url: &str, options: &str) -> u16 {
    let mut command = Command::new("curl");
    command.args([
        "-s",
        "--noproxy",
        "*",
        "-o",
        "/dev/null",
        "-w",
        "%{http_code}",
        url,
    ]);
    Run::of(command.args(options.split_whitespace()), "")
        .stdout
        .parse()
        .unwrap()
}

#[test]
fn only_the_health_routes_are_open_without_a_password() {
    let users = [
        user("a", "pä:ss", "$2a$04$"),
        user("b", "two", "$2b$06$"),
        user("y", "three", "$2y$10$"),
    ];
    let daemon = Daemon::with_config(&users.concat());
    let status = |path: &str, options| curl(&format!("http://{}{path}", daemon.address), options);
    for path in [
        "/",
        "/metrics",
        "/metrics?target=x",
        "/sd",
        "/api/targets",
        "/other",
        "/-/healthy/../../metrics",
    ] {
        assert_eq!(status(path, "--path-as-is"), 401, "{path}");
    }
    // Each is tried twice: before and after the right password is known.
    for _ in 0..2 {
        for wrong in [
            "-u a:two",
            "-u a:",
            "-u nobody:two",
            "-H Authorization:Basic",
        ] {
            assert_eq!(status("/metrics", wrong), 401, "{wrong}");
        }
        for right in ["-u a:pä:ss", "-u b:two", "-u y:three"] {
            assert_eq!(status("/metrics", right), 200, "{right}");
        }
    }
    assert_eq!([status("/-/healthy", ""), status("/-/ready", "")], [200; 2]);
    assert!(
        daemon
            .get("/", &[])
            .header("www-authenticate")
            .unwrap()
            .starts_with("Basic ")
    );
    assert!(!daemon.log().contains("$2"));

    daemon.write_config(&users[1]);
    daemon.signal(rustix::process::Signal::HUP);
    eventually("the user is revoked", || {
        (status("/metrics", "-u y:three") == 401).then_some(())
    });
    assert_eq!(status("/metrics", "-u b:two"), 200);
}

#[test]
fn wrong_passwords_and_idle_connections_cannot_starve_a_scrape() {
    // "a:right". Hashing 600 wrong passwords at this cost would take minutes.
    const RIGHT: [(&str, &str); 1] = [("authorization", "Basic YTpyaWdodA==")];
    let daemon = Daemon::with_config(&user("a", "right", "$2b$11$"));
    assert_eq!(daemon.get("/metrics", &RIGHT).status, 200);
    let flood: Vec<_> = (0..600)
        .map(|number| {
            let mut client = TcpStream::connect(&daemon.address).unwrap();
            // "a:w" and three more letters, or nothing at all.
            let request =
                format!("GET /metrics HTTP/1.1\r\nauthorization: Basic YTp3Z{number:03}\r\n\r\n");
            drop(client.write_all(&request.as_bytes()[..request.len() * (number % 2)]));
            client
        })
        .collect();
    assert_eq!(daemon.get("/metrics", &RIGHT).status, 200);
    let descriptors = fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap();
    let is_socket = |link: &std::path::PathBuf| link.to_string_lossy().starts_with("socket:");
    assert!(
        descriptors
            .filter_map(|it| it.unwrap().path().read_link().ok())
            .filter(is_socket)
            .count()
            < 270
    );
    drop(flood);
}

/// Sends each password on a connection of its own, and only then reads the statuses.
fn statuses_of_logins(passwords: impl Iterator<Item = String>) -> Vec<String> {
    use base64::Engine;
    let config = user("a", "right", "$2b$09$") + "discovery.processes = false";
    let daemon = Daemon::with_config(&config);
    let send = |password| {
        let login = base64::engine::general_purpose::STANDARD.encode(format!("a:{password}"));
        let mut client = TcpStream::connect(&daemon.address).unwrap();
        let request = format!("GET /sd HTTP/1.0\r\nauthorization: Basic {login}\r\n\r\n");
        client.write_all(request.as_bytes()).unwrap();
        client
    };
    // While the daemon is stopped they queue up, so it gets them all at once.
    daemon.signal(rustix::process::Signal::STOP);
    let clients: Vec<_> = passwords.map(send).collect();
    daemon.signal(rustix::process::Signal::CONT);
    let status = |client| std::io::read_to_string(client).unwrap()[9..12].to_owned();
    clients.into_iter().map(status).collect()
}

#[test]
fn a_first_login_waits_for_only_a_few_of_the_wrong_passwords_before_it() {
    let wrong = (0..60).map(|number| format!("wrong{number}"));
    let statuses = statuses_of_logins(wrong.chain(["right".into()]));
    let count = |status| statuses.iter().filter(|&it| it == status).count();
    assert_eq!((&*statuses[60], count("401") + count("429")), ("200", 60));
    assert!(count("401") < 20, "{statuses:?}");
}

#[test]
fn many_first_logins_with_one_password_are_all_admitted() {
    let statuses = statuses_of_logins(std::iter::repeat_n("right".into(), 40));
    assert_eq!(statuses, ["200"; 40]);
}

/// The daemon's user and system CPU time, in clock ticks.
fn cpu_ticks(daemon: &Daemon) -> u64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", daemon.pid())).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields
        .skip(11)
        .take(2)
        .map(|it| it.parse::<u64>().unwrap())
        .sum()
}

#[test]
fn a_verified_password_stays_known_across_a_reload_until_its_hash_changes() {
    let config = |password| {
        format!(
            "discovery.processes = false\n{}",
            user("a", password, "$2b$12$")
        )
    };
    let daemon = Daemon::with_config(&config("first"));
    let reload = |password| {
        let reloads = || daemon.log().matches("reloaded").count();
        let before = reloads();
        daemon.write_config(&config(password));
        daemon.signal(rustix::process::Signal::HUP);
        eventually("it has reloaded", || (reloads() > before).then_some(()));
    };
    // Only its CPU time shows whether the daemon has hashed a password.
    let log_in = |password: &str| {
        let before = cpu_ticks(&daemon);
        let status = curl(
            &format!("http://{}/sd", daemon.address),
            &format!("-u a:{password}"),
        );
        (status, cpu_ticks(&daemon) - before)
    };
    let (status, one_hash) = log_in("first");
    assert_eq!(status, 200);

    reload("first");
    for (password, expected) in [("wrong", 401), ("first", 200)] {
        let (status, ticks) = log_in(password);
        assert_eq!(status, expected);
        assert!(
            ticks < one_hash / 2,
            "{password} took {ticks} ticks, and a hash takes {one_hash}"
        );
    }

    reload("second");
    assert_eq!([log_in("first").0, log_in("second").0], [401, 200]);
}

#[test]
fn an_oversized_head_is_refused_and_a_slow_one_is_cut_off() {
    let daemon = Daemon::start();
    assert_eq!(
        daemon
            .get("/-/healthy", &[("cookie", &"x".repeat(8_000))])
            .status,
        200
    );
    assert_eq!(
        curl(
            &format!("http://{}/", daemon.address),
            &format!("-H cookie:{}", "x".repeat(17_000))
        ),
        431
    );
    let mut client = TcpStream::connect(&daemon.address).unwrap();
    client.write_all(b"GET /metrics HTTP/1.1\r\n").unwrap();
    client
        .set_read_timeout(Some(std::time::Duration::from_secs(60)))
        .unwrap();
    assert_eq!(client.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_connection_does_not_outlast_the_tls_settings_that_it_came_under() {
    let (daemon, pki) = (Daemon::start(), Pki::new());
    let mut client = TcpStream::connect(&daemon.address).unwrap();
    client
        .write_all(b"GET /-/healthy HTTP/1.1\r\n\r\n")
        .unwrap();
    client.read_exact(&mut [0]).unwrap();
    daemon.write_config(&pki.expand(TLS));
    daemon.signal(rustix::process::Signal::HUP);
    eventually("it has reloaded", || daemon.log().find("reloaded"));
    client.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
    assert!(
        std::io::read_to_string(client)
            .unwrap()
            .contains("HTTP/1.1 421")
    );
}

#[test]
fn renewed_certificates_are_picked_up_and_broken_ones_are_not() {
    let pki = Pki::new();
    let daemon = Daemon::with_config(&pki.expand(TLS));
    let status = |options| {
        curl(
            &format!("https://{}/metrics", daemon.address),
            &pki.expand(options),
        )
    };
    let trusted = "--cacert @ca.pem --cert @client.pem --key @client.key";
    assert_eq!([status(trusted), status("--cacert @ca.pem")], [200, 0]);
    assert_eq!(curl(&format!("http://{}/metrics", daemon.address), ""), 0);

    fs::copy(pki.path("client.key"), pki.path("server.key")).unwrap();
    assert_eq!([status(trusted), status(trusted)], [200; 2]);
    assert_eq!(daemon.log().matches("cannot renew").count(), 1);
    pki.renew();
    assert_eq!(status(trusted), 200);
}

#[test]
fn unusable_certificates_stop_the_start_and_name_the_setting() {
    let pki = Pki::new();
    for (config, expected) in [
        (
            "server.tls = { cert_file = '@server.pem' }",
            "server.tls.key_file; set both",
        ),
        (
            "server.tls = { client_ca_file = '@ca.pem' }",
            "set cert_file and key_file",
        ),
        (
            "server.tls = { cert_file = '@none', key_file = '@server.key' }",
            "server.tls.cert_file",
        ),
        (
            "server.tls = { cert_file = '@server.key', key_file = '@server.key' }",
            "BEGIN CERTIFICATE",
        ),
        (
            "server.tls = { cert_file = '@server.pem', key_file = '@server.pem' }",
            "server.tls.key_file",
        ),
        (
            "server.tls = { cert_file = '@server.pem', key_file = '@client.key' }",
            "its own key",
        ),
        (
            "otlp = { endpoint = 'https://127.0.0.1:1', ca_file = '@server.key' }",
            "otlp.ca_file",
        ),
    ] {
        fs::write(pki.path("a.toml"), pki.expand(config)).unwrap();
        for command in ["check-config", "--web.listen-address 127.0.0.1:0 --config"] {
            let run = exporter(command, &[&pki.path("a.toml")]);
            assert!(run.status == 1 && run.stderr.contains(expected), "{run:#?}");
        }
    }
}

#[test]
fn prometheus_scrapes_each_process_through_sd_over_tls_with_a_password() {
    let pki = Pki::new();
    let mut twins = [(); 2].map(|()| Launch::jvm("twin&co+%", "").start());
    let daemon = Daemon::with_config(&(pki.expand(TLS) + &user("prom", "right", "$2y$05$")));
    let address = &daemon.address;
    let tls =
        pki.expand("tls_config: {ca_file: @ca.pem, cert_file: @client.pem, key_file: @client.key}");
    let anonymous = pki.expand("tls_config: {ca_file: @ca.pem}");
    let login = |password| format!("basic_auth: {{username: prom, password: {password}}}");
    let right = login("right");
    let fixed = |name, client: &str| {
        format!(
            "{{job_name: {name}, scheme: https, {client}, static_configs: [{{targets: ['{address}']}}]}}"
        )
    };
    let prometheus = Prometheus::start(
        &[
            format!(
                "{{job_name: each, {tls}, {right}, http_sd_configs: [{{url: 'https://{address}/sd', refresh_interval: 1s, {tls}, {right}}}]}}"
            ),
            fixed("all", &format!("{tls}, {right}")),
            fixed("no_password", &tls),
            fixed("wrong_password", &format!("{tls}, {}", login("wrong"))),
            fixed("no_certificate", &format!("{anonymous}, {right}")),
        ],
        false,
    );
    let await_value = |query: &str, expected| {
        eventually(query, || {
            prometheus.query(query).filter(|&it| it == expected)
        })
    };
    let instances =
        r#"count(count by (instance) (jvm_threads_current{job="each",process_name="twin&co+%"}))"#;
    await_value(instances, 2.0);
    assert_eq!(
        prometheus.query(r#"max(count by (instance) (shm_target_up{job="each"}))"#),
        Some(1.0)
    );
    assert_eq!(
        prometheus.query(r#"shm_exporter_build_info{job="each"}"#),
        None
    );
    await_value(r#"up{job="all"}"#, 1.0);
    await_value(r#"count(max_over_time(up{job=~".*_.*"}[1m]) == 0)"#, 3.0);
    twins[0].kill();
    await_value(instances, 1.0);
}
