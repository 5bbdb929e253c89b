//! What one push by OTLP costs, to a receiver that accepts everything.

use std::sync::mpsc;

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;

use crate::measure::{Server, cpu_per_scrape};
use crate::targets::Targets;

const PUSHES: u32 = 7;

pub fn print() {
    println!("\n| Targets | Bytes | CPU per push | Against a scrape | Resident before | Peak |");
    println!("|---|---|---|---|---|---|");
    for &count in crate::full_or_quick(&[1, 1000][..], &[10]) {
        let _targets = Targets::start(count, 1);
        let (address, requests) = start_receiver();
        let daemon = Server::daemon("");
        let before = daemon.mebibytes("VmRSS:");
        let [scrape] = cpu_per_scrape([(&daemon, false)], (2000 / count).clamp(1, 200));
        daemon.reload(&format!(
            "otlp = {{ endpoint = 'http://{address}', interval = '1s' }}"
        ));
        // The daemon's own resource is in the last request of a push.
        let await_push = || {
            let mut bytes = 0;
            requests.iter().find(|&(length, is_last)| {
                bytes += length;
                is_last
            });
            bytes
        };
        let bytes = await_push();
        let start = daemon.cpu_time("otlp");
        (0..PUSHES).for_each(|_| assert!(await_push() > bytes / 2));
        let push = (daemon.cpu_time("otlp") - start).as_secs_f64() * 1000.0 / f64::from(PUSHES);
        let peak = daemon.mebibytes("VmHWM:");
        daemon.assert_targets(count);
        println!(
            "| {count} | {bytes} | {push:.2} ms | {:.1} | {before:.1} MiB | {peak:.1} MiB |",
            push / scrape
        );
    }
}

/// It reports each request's length, and whether it ends a push.
fn start_receiver() -> (std::net::SocketAddr, mpsc::Receiver<(usize, bool)>) {
    const OWN: &[u8] = b"shm_exporter_build_info";
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let (report, requests) = mpsc::channel();
    let accept = move |body: Bytes| {
        let _ = report.send((body.len(), body.windows(OWN.len()).any(|it| it == OWN)));
        std::future::ready(())
    };
    let router = axum::Router::new()
        .fallback(accept)
        .layer(DefaultBodyLimit::disable());
    std::thread::spawn(move || crate::floor::run(listener, router));
    (address, requests)
}
