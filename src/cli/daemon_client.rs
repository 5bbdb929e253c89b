//! Asks a daemon on this host, for the commands that show what it sees.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde::Deserialize;

use crate::export::report::TargetReport;
use crate::http::ListenAddress;

/// The report of 10,000 targets that each have a problem takes a fifth of this.
const MAX_ANSWER: u64 = 64 << 20;
/// The daemon gives up on its targets before this.
const REPORT_TIMEOUT: Duration = Duration::from_secs(12);

/// The part of `/api/targets` that commands show.
#[derive(Default, Deserialize)]
pub struct DaemonReport {
    pub targets: Vec<TargetReport>,
    #[serde(default)]
    pub ended: Vec<TargetReport>,
    pub warnings: Vec<String>,
    #[serde(default)]
    pub pid_namespace: u64,
}

/// Sends a request without TLS, and leaves the answer to the caller.
pub fn send_request(
    address: &ListenAddress,
    path: &str,
    timeout: Duration,
) -> io::Result<TcpStream> {
    let mut attempts = address
        .local_destinations()?
        .into_iter()
        .map(|it| TcpStream::connect_timeout(&it, timeout));
    let mut stream = attempts
        .find_map(Result::ok)
        .ok_or(io::ErrorKind::ConnectionRefused)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    Ok(stream)
}

/// The error says why there is no report, as the end of a sentence.
pub fn ask_for_report(address: &ListenAddress) -> Result<DaemonReport, String> {
    if address.is_none() {
        return Err("the daemon has no listener".into());
    }
    let stream = send_request(address, "/api/targets", REPORT_TIMEOUT)
        .map_err(|_| format!("no daemon listens at {address}"))?;
    let mut answer = Vec::new();
    let outcome = stream.take(MAX_ANSWER).read_to_end(&mut answer);
    let body = memchr::memmem::find(&answer, b"\r\n\r\n").map(|it| &answer[it + 4..]);
    let why_not = match (
        &answer[..],
        body.and_then(|it| serde_json::from_slice(it).ok()),
    ) {
        (_, Some(report)) => return Ok(report),
        ([0x15, 0x03, ..], _) => "uses TLS",
        (it, _) if it.starts_with(b"HTTP/1.0 401") => "wants a password",
        _ if outcome.is_err() => "does not answer",
        _ => "gives no report",
    };
    Err(format!("the daemon at {address} {why_not}"))
}
