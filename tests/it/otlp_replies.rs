//! Tests what pushes put on the wire and make of replies, with receivers that are plain sockets.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc;

use crate::support::*;

/// Starts a daemon that pushes once. A variable's name is given without `OTEL_EXPORTER_OTLP_`.
fn pushing(variables: &[(&str, &str)]) -> Daemon {
    let mut command = Command::new(binary());
    command.env_clear();
    for (name, value) in variables {
        command.env(format!("OTEL_EXPORTER_OTLP_{name}"), value);
    }
    Daemon::with_command(command, "discovery.processes = false\notlp.interval = '1h'")
}

/// How the first attempt ended: in a `success`, a `failure` or a `retry`.
fn outcome(daemon: &Daemon) -> &'static str {
    eventually("an attempt has ended", || {
        let scrape = daemon.scrape();
        let series = [
            ("retry", "shm_exporter_otlp_retries_total"),
            ("success", "shm_exporter_otlp_pushes_total{success}"),
            ("failure", "shm_exporter_otlp_pushes_total{failure}"),
        ];
        Some(series.iter().find(|it| scrape.value(it.1) > 0.0)?.0)
    })
}

/// Passes each connection to `answer`, and returns the URL.
fn listen(answer: impl Fn(TcpStream) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().flatten().for_each(answer));
    url
}

/// `head` is a status and any headers. Returns the URL, and the first line of each request.
fn replying(head: &str, body: &[u8]) -> (String, mpsc::Receiver<String>) {
    let length = body.len();
    let head = format!("HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n");
    let reply = [head.as_bytes(), body].concat();
    let (sender, requests) = mpsc::channel();
    let url = listen(move |stream| {
        let mut stream = BufReader::new(stream);
        let lines = stream.by_ref().lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let mut lines = head.iter();
        let length = lines.find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.unwrap().parse().unwrap()];
        stream.read_exact(&mut body).unwrap();
        drop(sender.send(head[0].clone()));
        stream.get_mut().write_all(&reply).unwrap();
    });
    (url, requests)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn an_endpoint_with_a_query_and_no_path_is_posted_to_at_the_root() {
    let (url, requests) = replying("200 OK", b"");
    let daemon = pushing(&[("METRICS_ENDPOINT", &format!("{url}?k=v"))]);
    assert_eq!(outcome(&daemon), "success");
    assert_eq!(requests.recv().unwrap(), "POST /?k=v HTTP/1.1");
}

#[test]
fn only_an_answer_of_otlp_is_a_success_and_a_reason_in_text_is_shown() {
    let zipped = |status| format!("{status} X\r\ncontent-encoding: gzip");
    let typed = |status, kind| format!("{status} X\r\ncontent-type: {kind}");
    // Field 15 is unknown to every message here, and holds 5 MiB.
    let huge = gzip(&[&b"\x7a\x80\x80\xc0\x02"[..], &vec![b'x'; 5 << 20]].concat());
    let json = br#"{"code":3,"message":"no \u0074enant"}"#;
    let cases: [(String, &[u8], &str, &str); 11] = [
        (typed(200, "text/html"), b"", "success", ""),
        (typed(200, "application/json"), b"{}", "success", ""),
        (
            zipped(200),
            &gzip(b"\x0a\x02\x08\x03"),
            "success",
            "rejected 3",
        ),
        (
            typed(200, "text/html"),
            b"<html>Log in",
            "failure",
            "not OTLP",
        ),
        (zipped(200), b"not gzip", "failure", "not OTLP"),
        (zipped(200), &huge, "failure", "4 MiB"),
        (zipped(503), &huge, "failure", "4 MiB"),
        (zipped(503), b"not gzip", "retry", "503"),
        (
            typed(400, "text/plain"),
            b"bad EXAMPLE-5\n",
            "failure",
            "Request: bad ***",
        ),
        (
            typed(400, "application/json"),
            json,
            "failure",
            "Request: no tenant",
        ),
        // A page may quote a secret in an encoding that hides it from masking.
        (
            typed(403, "text/html"),
            b"<p>EXAMPLE%2D5",
            "failure",
            "403 Forbidden",
        ),
    ];
    for (head, body, expected, words) in cases {
        let (url, _) = replying(&head, body);
        let daemon = pushing(&[("ENDPOINT", &url), ("HEADERS", "key=EXAMPLE-5")]);
        assert_eq!(outcome(&daemon), expected, "{head}");
        eventually(words, || daemon.log().find(words));
        assert!(!daemon.log().contains("EXAMPLE"));
    }
}

/// Speaks just enough HTTP/2 to reset the first stream with `code`, once its request is complete.
fn reset_stream(mut stream: TcpStream, code: u8) -> std::io::Result<()> {
    const SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];
    const LAST_DATA: [u8; 2] = [0, 1];
    stream.read_exact(&mut [0; 24])?;
    stream.write_all(&SETTINGS)?;
    loop {
        let mut head = [0; 9];
        stream.read_exact(&mut head)?;
        let length = u32::from_be_bytes([0, head[0], head[1], head[2]]);
        stream.read_exact(&mut vec![0; length as usize])?;
        if head[3..5] == LAST_DATA {
            stream.write_all(&[0, 0, 4, 3, 0, 0, 0, 0, 1, 0, 0, 0, code])?;
        }
    }
}

#[test]
#[ignore = "slow"]
fn a_reset_stream_is_sent_again_only_if_it_was_refused_or_cancelled() {
    for (name, code, expected) in [
        ("INTERNAL_ERROR", 2, "failure"),
        ("REFUSED_STREAM", 7, "retry"),
        ("CANCEL", 8, "retry"),
        ("ENHANCE_YOUR_CALM", 11, "failure"),
    ] {
        let url = listen(move |stream| drop(reset_stream(stream, code)));
        let daemon = pushing(&[("ENDPOINT", &url), ("PROTOCOL", "grpc")]);
        assert_eq!(outcome(&daemon), expected, "{name}");
    }
}

#[test]
fn variables_that_pythons_sdk_takes_reach_a_grpc_server() {
    let mut receiver = Receiver::start(&[]);
    let daemon = pushing(&[
        ("ENDPOINT", &format!("dns:///{}", receiver.address("grpc"))),
        ("PROTOCOL", "grpc"),
        ("INSECURE", "true"),
        (
            "HEADERS",
            "k-bin=a%20b!,Content-Type=application/x-protobuf",
        ),
    ]);
    assert_eq!(outcome(&daemon), "success");
    assert_eq!(receiver.requests()[0].headers["k-bin"], "a b!");
}

#[test]
fn one_self_signed_certificate_can_serve_both_sides() {
    let pki = Pki::new();
    let request = pki.expand(
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=own -addext subjectAltName=IP:127.0.0.1 \
         -keyout @own.key -out @own.pem",
    );
    Run::of(Command::new("openssl").args(request.split(' ')), "").ok();
    let files = ["own.pem", "own.key", "own.pem"].map(|it| pki.path(it));
    let [certificate, key, _] = files.each_ref().map(|it| it.to_str().unwrap());
    let receiver = Receiver::start(&files);
    for (port, protocol) in [("http", "http/protobuf"), ("grpc", "grpc")] {
        let daemon = pushing(&[
            ("ENDPOINT", &format!("https://{}", receiver.address(port))),
            ("PROTOCOL", protocol),
            ("CERTIFICATE", certificate),
            ("CLIENT_CERTIFICATE", certificate),
            ("CLIENT_KEY", key),
        ]);
        assert_eq!(outcome(&daemon), "success", "{protocol}");
    }

    let daemon = Daemon::with_config(&pki.expand(
        "discovery.processes = false\n\
         server.tls = { cert_file = '@own.pem', key_file = '@own.key', client_ca_file = '@own.pem' }",
    ));
    let is_admitted = |client: &str| {
        let options =
            format!("-sf --noproxy * --cacert @own.pem --cert @{client}.pem --key @{client}.key");
        let mut curl = Command::new("curl");
        curl.args(pki.expand(&options).split(' '));
        Run::of(curl.arg(format!("https://{}/sd", daemon.address)), "").status == 0
    };
    assert_eq!([is_admitted("own"), is_admitted("client")], [true, false]);
}
