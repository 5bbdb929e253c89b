//! nginx against `stub_status`.

use std::io::Write;
use std::net::TcpStream;

use rustix::process::Signal;

use crate::support::servers::{children, send};
use crate::support::*;

#[test]
fn every_series_is_the_status_pages_also_when_every_worker_is_stopped() {
    let (daemon, server) = (Daemon::start(), WebServer::nginx("worker_processes 2;"));
    (0..30).for_each(|_| assert_eq!(server.get("/"), "ok"));
    let _held = [(); 3].map(|()| server.request("/hold"));
    let mut open = [(); 6].map(|()| TcpStream::connect(&server.address).unwrap());
    open[..2]
        .iter_mut()
        .for_each(|it| it.write_all(b"GET / HT").unwrap());
    let master = server.masters()[0];
    let known = [
        ("nginx_connections_active", 9.0),
        ("nginx_connections_reading", 2.0),
        ("nginx_connections_writing", 3.0),
        ("nginx_connections_waiting", 4.0),
    ];
    daemon.await_values(master, &known);
    server.signal_all(Signal::STOP);
    let scrape = daemon.await_values(master, &[("shm_target_stopped", 1.0)]);
    server.signal_all(Signal::CONT);

    let page = server.get("/status");
    let on_page = Vec::from_iter(
        page.split_whitespace()
            .filter_map(|it| it.parse::<f64>().ok()),
    );
    // The page counts its own request.
    let with_own = [
        ("connections_active", 1.0),
        ("connections_accepted", 1.0),
        ("connections_handled", 1.0),
        ("http_requests_total", 1.0),
        ("connections_reading", 0.0),
        ("connections_writing", 1.0),
        ("connections_waiting", 0.0),
    ];
    assert_eq!(
        on_page,
        with_own.map(|(name, own)| scrape.value(&format!("nginx_{name}")) + own)
    );
    assert_eq!(
        (scrape.value("nginx_up"), scrape.info("process_name")),
        (1.0, Some("nginx"))
    );
}

#[test]
fn totals_go_on_through_a_reload_and_an_upgrade_makes_a_second_target() {
    let (daemon, server) = (
        Daemon::with_config("discovery.interval = '200ms'"),
        WebServer::nginx(""),
    );
    (0..5).for_each(|_| drop(server.get("/")));
    let old = server.masters()[0];
    let workers = children(old);
    daemon.await_values(old, &[("nginx_http_requests_total", 5.0)]);
    send(old, Signal::USR1);
    send(old, Signal::HUP);
    eventually("its worker is replaced", || {
        (children(old).len() == 1 && children(old) != workers).then_some(())
    });
    server.get("/");
    daemon.await_values(old, &[("nginx_http_requests_total", 6.0)]);

    send(old, Signal::USR2);
    let new = eventually("there is a new master", || {
        children(old)
            .into_iter()
            .find(|&it| !children(it).is_empty())
    });
    daemon.await_values(new, &[("nginx_http_requests_total", 0.0)]);
    let scrape = daemon.scrape();
    assert_eq!(
        Vec::from_iter(
            server
                .processes()
                .into_iter()
                .filter(|&it| scrape.target("pid", it).is_some())
        ),
        [old, new]
    );
    send(old, Signal::QUIT);
    eventually("the old master has ended", || {
        daemon.process(old).is_none().then_some(())
    });
    server.get("/");
    daemon.await_values(new, &[("nginx_http_requests_total", 1.0)]);
}

#[test]
#[ignore = "slow"]
fn without_a_master_process_it_is_down_and_says_why() {
    let (daemon, server) = (
        Daemon::start(),
        WebServer::nginx("master_process off; daemon off;"),
    );
    let scrape = daemon.await_values(server.masters()[0], &[("shm_target_up", 0.0)]);
    assert!(
        scrape.reasons() == ["disabled"]
            && !scrape.has_prefix("nginx_")
            && daemon.log().contains("master_process off")
    );
}
