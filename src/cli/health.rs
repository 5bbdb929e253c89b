//! `shm_exporter health`: a health check for images that have no shell.

use std::io::{self, Read};
use std::process::ExitCode;
use std::time::Duration;

use super::daemon_client::send_request;
use super::outcome::Outcome;
use crate::http::{ListenAddress, Settings};

const TIMEOUT: Duration = Duration::from_secs(3);

pub fn run(settings: &Settings, listen: Option<ListenAddress>) -> Outcome {
    let address = settings.address(listen)?;
    if !address.is_none() {
        ask(&address, settings.has_tls()).map_err(|error| {
            format!("the daemon at {address} is not ready: {error}; give `health` the daemon's --config and address")
        })?;
    }
    Ok(ExitCode::SUCCESS)
}

fn ask(address: &ListenAddress, is_tls: bool) -> io::Result<()> {
    let mut stream = send_request(address, "/-/ready", TIMEOUT)?;
    // TLS may want a client certificate. Its refusal of this request still shows that it runs.
    let expected: &[u8] = if is_tls { b"\x15\x03" } else { b"HTTP/1.0 200" };
    let mut start = vec![0; expected.len()];
    stream.read_exact(&mut start)?;
    (start == expected)
        .then_some(())
        .ok_or_else(|| io::Error::other("it gave another answer than 200"))
}
