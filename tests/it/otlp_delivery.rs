//! Tests how pushes are delivered: TLS, proxies, retries, and receivers that misbehave.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;

use crate::support::*;

/// Starts a daemon that pushes the regions in `directory` once, and then not for an hour.
fn pushing(
    command: Command,
    directory: &Path,
    url: &str,
    protocol: &str,
    settings: &str,
) -> Daemon {
    let protocol = protocol.replace("http", "http/protobuf");
    let config = format!(
        "[discovery]\nprocesses = false\ndirectories = [{directory:?}]\n\
         [otlp]\nendpoint = \"{url}\"\nprotocol = \"{protocol}\"\ninterval = \"1h\"\n{settings}"
    );
    Daemon::with_command(command, &config)
}

fn pushing_to(receiver: &Receiver, protocol: &str, settings: &str) -> Daemon {
    let url = format!("http://{}", receiver.address(protocol));
    pushing(
        Command::new(binary()),
        &fixture("mono"),
        &url,
        protocol,
        settings,
    )
}

fn copies_of_a_jvm(count: usize) -> tempfile::TempDir {
    let directory = scratch();
    for number in 0..count {
        let copy = directory.path().join(format!("jvm{number}"));
        fs::copy(fixture("hotspot/jdk17-g1.bin"), copy).unwrap();
    }
    directory
}

/// Whether the first push succeeded.
fn outcome(daemon: &Daemon) -> bool {
    eventually("a push has ended", || {
        let scrape = daemon.scrape();
        let count = |outcome| scrape.value(&format!("shm_exporter_otlp_pushes_total{{{outcome}}}"));
        (count("success") + count("failure") > 0.0).then(|| count("success") > 0.0)
    })
}

#[test]
#[ignore = "slow"]
fn only_what_the_specification_allows_is_sent_again() {
    for (protocol, script, requests, succeeds) in [
        ("http", "429 503 ok", 3, true),
        ("http", "502 504 ok", 3, true),
        ("http", "hang ok", 2, true),
        ("http", "500 ok", 1, false),
        ("http", "400 ok", 1, false),
        ("http", "huge ok", 1, false),
        ("grpc", "UNAVAILABLE hang ok", 3, true),
        ("grpc", "RESOURCE_EXHAUSTED ok", 1, false),
        ("grpc", "INVALID_ARGUMENT ok", 1, false),
        ("grpc", "huge ok", 1, false),
    ] {
        let mut receiver = Receiver::start(&[]);
        receiver.script(script);
        let daemon = pushing_to(
            &receiver,
            protocol,
            "timeout = \"3s\"\nheaders.authorization = \"Bearer EXAMPLE-5\"",
        );
        assert_eq!(
            (outcome(&daemon), receiver.requests().len()),
            (succeeds, requests),
            "{script}"
        );
        assert_eq!(
            daemon.scrape().value("shm_exporter_otlp_retries_total"),
            requests as f64 - 1.0
        );
        // The receiver quotes the token in its errors.
        for page in ["/", "/api/targets"] {
            let text = daemon.get(page, &[]).text();
            assert!(
                !text.contains("EXAMPLE")
                    && text.contains("bad token") == ["500 ok", "400 ok"].contains(&script)
            );
        }
    }
}

/// Answers one request with each of `statuses`, and quotes the request's path in each error.
fn answer_quoting_the_path(listener: &TcpListener, statuses: &[u16]) {
    for status in statuses {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let lines = stream.by_ref().lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let length = head
            .iter()
            .find_map(|line| line.strip_prefix("content-length: "));
        stream
            .read_exact(&mut vec![0; length.unwrap().parse().unwrap()])
            .unwrap();
        let message = format!("no tenant at {}", head[0].split(' ').nth(1).unwrap());
        // This is a `google.rpc.Status` with only its message, which is under 128 bytes.
        let body = format!("\x12{}{message}", char::from(message.len() as u8));
        let reply = format!(
            "HTTP/1.1 {status} No\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.get_mut().write_all(reply.as_bytes()).unwrap();
    }
}

#[test]
fn a_secret_in_the_endpoints_path_reaches_no_log_page_or_error() {
    const PATH: &str = "/EXAMPLE-tenant?token=EXAMPLE-key";
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || answer_quoting_the_path(&listener, &[503, 404]));
    let daemon = pushing(
        Command::new(binary()),
        &fixture("mono"),
        &format!("{origin}{PATH}"),
        "http",
        "",
    );
    assert!(!outcome(&daemon));
    assert!(
        daemon
            .log()
            .contains("503 Service Unavailable: no tenant at /***/")
    );
    for text in [
        daemon.log(),
        daemon.get("/", &[]).text(),
        daemon.get("/api/targets", &[]).text(),
    ] {
        assert!(
            !text.contains("EXAMPLE")
                && text.contains(&origin)
                && text.contains("404 Not Found: no tenant at /***/v1/metrics?***=***"),
            "{text}"
        );
    }

    let run = check_config(
        &format!("otlp.endpoint = 'http://127.0.0.1:99999{PATH}'"),
        &[],
    );
    assert!(
        run.status == 1
            && run.stderr.contains("this is no URL")
            && !format!("{run:?}").contains("EXAMPLE"),
        "{run:#?}"
    );
}

/// Runs `check-config`, which connects to nothing, with only `variables` in its environment.
fn check_config(config: &str, variables: &[(&str, &str)]) -> Run {
    let directory = scratch();
    let file = directory.path().join("config.toml");
    fs::write(&file, config).unwrap();
    let mut command = Command::new(binary());
    command.env_clear().envs(variables.iter().copied());
    Run::of(command.arg("check-config").arg(file), "")
}

#[test]
fn a_malformed_proxy_url_is_an_error_that_names_the_variable_and_quotes_no_password() {
    for (scheme, variable) in [
        ("http", "HTTP_PROXY"),
        ("https", "HTTPS_PROXY"),
        ("http", "ALL_PROXY"),
    ] {
        let config = format!("otlp.endpoint = '{scheme}://127.0.0.1:4318'");
        check_config(&config, &[(variable, "http://al:EXAMPLE@127.0.0.1:3128")]).ok();
        for url in [
            "http://al:EXAMPLE@[::1:3128",
            "http://al:EXAMPLE with spaces@127.0.0.1:3128",
            "htp://al:EXAMPLE@127.0.0.1:3128",
            "socks5://al:EXAMPLE@127.0.0.1:1080",
        ] {
            let run = check_config(&config, &[(variable, url)]);
            let expected = format!("{variable}: this is no http:// URL; correct it");
            assert!(
                run.status == 1
                    && run.stderr.contains(&expected)
                    && !format!("{run:?}").contains("EXAMPLE"),
                "{url}: {run:#?}"
            );
            // The URL does not matter to an endpoint that bypasses the proxy.
            check_config(&config, &[(variable, url), ("NO_PROXY", "127.0.0.1")]).ok();
        }
    }
}

#[test]
fn a_stated_delay_is_kept_even_past_the_next_interval() {
    for (protocol, script, interval) in [
        ("http", "429:3 ok", "1h"),
        ("http", "503:3 ok", "200ms"),
        ("grpc", "RESOURCE_EXHAUSTED:3 ok", "1h"),
    ] {
        let mut receiver = Receiver::start(&[]);
        receiver.script(script);
        let (address, name) = (
            receiver.address(protocol),
            protocol.replace("http", "http/protobuf"),
        );
        let _daemon = Daemon::with_config(&format!(
            "otlp = {{ endpoint = 'http://{address}', protocol = '{name}', interval = '{interval}' }}"
        ));
        let requests = receiver.await_requests(2);
        assert!(requests[1].time - requests[0].time >= 3.0, "{script}");
    }
}

#[test]
fn a_partial_success_is_counted_and_logged_and_not_sent_again() {
    for protocol in ["http", "grpc"] {
        let mut receiver = Receiver::start(&[]);
        receiver.script("partial");
        let daemon = pushing_to(&receiver, protocol, "");
        assert!(outcome(&daemon) && daemon.log().contains("rejected 3 points: too old"));
        assert_eq!(
            (
                daemon
                    .scrape()
                    .value("shm_exporter_otlp_rejected_points_total"),
                receiver.requests().len()
            ),
            (3.0, 1)
        );
    }
}

#[test]
fn failures_are_logged_once_for_each_change_of_state() {
    let mut receiver = Receiver::start(&[]);
    receiver.script("500 400 500 500 ok ok 400");
    let daemon = Daemon::with_config(&format!(
        "otlp = {{ endpoint = 'http://{}', interval = '100ms' }}",
        receiver.address("http")
    ));
    receiver.await_requests(10);
    let log = daemon.log();
    assert_eq!(
        [
            log.matches("pushes fail").count(),
            log.matches("pushes succeed").count()
        ],
        [2, 1]
    );
}

#[test]
fn a_receiver_that_hangs_holds_up_neither_a_scrape_nor_the_exit() {
    let mut receiver = Receiver::start(&[]);
    receiver.script("hang");
    let mut daemon = pushing_to(&receiver, "http", "timeout = \"1h\"");
    receiver.await_requests(1);
    assert!(daemon.scrape().has_prefix("mono_"));
    daemon.signal(Signal::TERM);
    assert_eq!(
        (daemon.await_exit(), receiver.requests().len()),
        (Some(0), 2)
    );
}

#[test]
fn many_targets_are_split_into_requests_that_any_receiver_takes() {
    const TARGETS: usize = 400;
    let directory = copies_of_a_jvm(TARGETS);
    let mut receiver = Receiver::start(&[]);
    let url = format!("http://{}", receiver.address("grpc"));
    assert!(outcome(&pushing(
        Command::new(binary()),
        directory.path(),
        &url,
        "grpc",
        ""
    )));
    let requests = receiver.requests();
    assert!(requests.len() > 2 && requests.iter().all(|it| it.size <= 1 << 20));
    let ids = requests
        .iter()
        .flat_map(Request::resources)
        .map(|it| it.attributes["service.instance.id"].clone());
    assert_eq!(
        ids.collect::<std::collections::HashSet<_>>().len(),
        TARGETS + 1
    );
}

#[test]
fn what_one_push_had_no_time_for_leads_the_next() {
    const TARGETS: usize = 200;
    let directory = copies_of_a_jvm(TARGETS);
    let mut receiver = Receiver::start(&[]);
    receiver.script(&"ok 503 ".repeat(20));
    let _daemon = Daemon::with_config(&format!(
        "discovery = {{ processes = false, directories = [{:?}] }}\notlp = {{ endpoint = 'http://{}', interval = '100ms' }}",
        directory.path(),
        receiver.address("http")
    ));
    receiver.await_requests(8);
    assert_eq!(
        receiver.pushes_of("shm_exporter")[0]
            .point("shm_exporter_targets{up}")
            .value,
        TARGETS as f64
    );
}

#[test]
fn tls_needs_the_right_authority_and_a_client_certificate_and_can_go_through_a_proxy() {
    let (pki, stranger) = (Pki::new(), Pki::new());
    let identity = pki.expand("cert_file = '@client.pem'\nkey_file = '@client.key'\n");
    let authority = |pki: &Pki| pki.expand("ca_file = '@ca.pem'\n");
    for protocol in ["http", "grpc"] {
        let mut receiver =
            Receiver::start(&["server.pem", "server.key", "ca.pem"].map(|it| pki.path(it)));
        let (address, proxy) = (
            receiver.address(protocol),
            format!("http://al:EXAMPLE@{}", receiver.address("proxy")),
        );
        let succeeds = |address: &str, settings: String, no_proxy: &str| {
            let mut command = Command::new(binary());
            command.envs([
                ("HTTPS_PROXY", proxy.as_str()),
                ("NO_PROXY", no_proxy),
                ("OTEL_METRIC_EXPORT_TIMEOUT", "3000"),
            ]);
            outcome(&pushing(
                command,
                &fixture("mono"),
                &format!("https://{address}"),
                protocol,
                &settings,
            ))
        };
        assert!(succeeds(&address, authority(&pki) + &identity, "127.0.0.1"));
        assert!(!succeeds(&address, authority(&pki), "*"));
        assert!(!succeeds(
            &address,
            authority(&stranger) + &identity,
            &address
        ));
        assert_eq!(
            (receiver.requests().len(), receiver.tunnels().len()),
            (1, 0)
        );

        // Only the proxy knows where this name leads.
        let named = address.replace("127.0.0.1", "receiver.invalid");
        assert!(succeeds(&named, authority(&pki) + &identity, "127.0.0.1"));
        assert_eq!(
            receiver.tunnels(),
            [(named, Some("Basic YWw6RVhBTVBMRQ==".into()))]
        );
    }
}

#[test]
fn a_reload_starts_moves_and_stops_the_pushes() {
    let [mut first, mut second] = [(); 2].map(|()| Receiver::start(&[]));
    let to = |receiver: &Receiver| format!("otlp.endpoint = 'http://{}'", receiver.address("http"));
    let mut daemon = Daemon::start();
    daemon.reload(&to(&first));
    first.await_requests(1);
    daemon.reload(&to(&second));
    assert!(eventually("it has moved", || second.requests().pop()).size > 0);
    daemon.reload("");
    daemon.signal(Signal::TERM);
    daemon.await_exit();
    assert_eq!([first.requests().len(), second.requests().len()], [1, 1]);
}

#[test]
fn a_receiver_of_the_other_protocol_is_named_as_such_with_the_setting() {
    let receiver = Receiver::start(&[]);
    for (protocol, port, spoken) in [
        ("http/protobuf", "grpc", "gRPC"),
        ("grpc", "http", "HTTP/1.1"),
    ] {
        let address = receiver.address(port);
        let daemon = Daemon::with_config(&format!(
            "otlp = {{ endpoint = 'http://{address}', protocol = '{protocol}', interval = '1s' }}"
        ));
        let advice = format!("the receiver seems to speak {spoken}; set otlp.protocol");
        eventually(&advice, || daemon.log().contains(&advice).then_some(()));
    }
}
