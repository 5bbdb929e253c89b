//! Apache against `server-status?auto`, under each MPM.

use std::collections::HashMap;
use std::time::Instant;

use rustix::process::Signal;

use crate::support::servers::{children, send};
use crate::support::*;

/// Six workers in three processes, or for prefork in six.
fn start(mpm: &str, settings: &str) -> WebServer {
    let workers = match mpm {
        "prefork" => "StartServers 6\nMinSpareServers 6\nMaxSpareServers 7",
        _ => "StartServers 3\nThreadsPerChild 2\nMinSpareThreads 6\nMaxSpareThreads 20",
    };
    WebServer::apache(mpm, &format!("{workers}\nMaxRequestWorkers 6\n{settings}"))
}

#[test]
fn under_each_mpm_every_series_is_the_status_pages_also_when_saturated_and_stopped() {
    let daemon = Daemon::start();
    let servers = [
        ("event", ""),
        ("worker", "ScoreBoardFile scores"),
        ("prefork", ""),
    ]
    .map(|(mpm, settings)| (mpm, start(mpm, settings)));
    for (mpm, server) in &servers {
        (0..300).for_each(|_| assert_eq!(server.get("/page").len(), 3000));
        let (master, started) = (server.masters()[0], Instant::now());
        let mut held = vec![server.request("/hold")];
        let settled = [
            ("apache_accesses_total", 300.0),
            ("apache_workers{busy}", 1.0),
            ("apache_workers{idle}", 5.0),
            ("apache_scoreboard{reply}", 1.0),
        ];
        let before = daemon.await_values(master, &settled);
        let text = server.get("/status?auto");
        let page = HashMap::<_, _>::from_iter(text.lines().filter_map(|it| it.split_once(": ")));
        let after = daemon.await_values(master, &[("apache_accesses_total", 301.0)]);
        let number = |name: &str| page[name].parse::<f64>().unwrap();

        // The page counts the worker that writes it.
        before.assert_values(&[
            ("apache_accesses_total", number("Total Accesses")),
            ("apache_sent_kilobytes_total", number("Total kBytes")),
            ("apache_duration_ms_total", number("Total Duration")),
            ("apache_workers{busy}", number("BusyWorkers") - 1.0),
            ("apache_workers{idle}", number("IdleWorkers") + 1.0),
            (
                "apache_generation{config}",
                number("ParentServerConfigGeneration"),
            ),
            (
                "apache_generation{mpm}",
                number("ParentServerMPMGeneration"),
            ),
        ]);
        for (letter, state) in "S_RWKLDCGI".chars().zip(
            "startup idle read reply keepalive logging dns closing graceful_stop idle_cleanup"
                .split(' '),
        ) {
            let own = f64::from(letter == 'W') - f64::from(letter == '_');
            assert_eq!(
                before.value(&format!("apache_scoreboard{{{state}}}")) + own,
                page["Scoreboard"].matches(letter).count() as f64,
                "{mpm} {state}"
            );
        }
        for (series, on_page) in [
            ("apache_uptime_seconds_total", number("ServerUptimeSeconds")),
            (
                "apache_cpu_time_ms_total{user}",
                1e3 * (number("CPUUser") + number("CPUChildrenUser")),
            ),
            (
                "apache_cpu_time_ms_total{system}",
                1e3 * (number("CPUSystem") + number("CPUChildrenSystem")),
            ),
            ("apache_cpu_seconds_total{self,user}", number("CPUUser")),
        ] {
            assert!(
                (before.value(series) - 1e-6..after.value(series) + 1e-6).contains(&on_page),
                "{mpm} {series} is {on_page} on the page"
            );
        }
        let info = &before.named("apache_info").next().unwrap().labels;
        assert!(
            page["ServerVersion"].starts_with(&format!("{} ", info["version"]))
                && page["ServerMPM"] == info["mpm"]
        );
        assert_eq!(
            before.get("apache_processes{all}"),
            page.contains_key("Processes").then(|| number("Processes"))
        );
        assert_eq!(
            before.get("apache_connections{total}").is_some(),
            page.contains_key("ConnsTotal")
        );

        // A process of the event MPM may stop taking connections while one of its threads is idle.
        let busy = if *mpm == "event" { 3.0 } else { 6.0 };
        while held.len() < busy as usize {
            held.push(server.request("/hold"));
            daemon.await_values(master, &[("apache_workers{busy}", held.len() as f64)]);
        }
        let saturated = [
            ("apache_workers{busy}", busy),
            ("apache_workers{idle}", 6.0 - busy),
            ("apache_requests_in_progress", busy),
        ];
        daemon.await_values(master, &saturated);
        if busy == 6.0 {
            daemon.await_finding(master, "pool saturated");
        }
        server.signal_all(Signal::STOP);
        let stopped = daemon.await_values(master, &[("shm_target_stopped", 1.0)]);
        stopped.assert_values(&saturated);
        let oldest = stopped.value("apache_oldest_request_seconds");
        assert!(
            after.value("apache_oldest_request_seconds") < oldest
                && oldest < started.elapsed().as_secs_f64()
        );
    }
}

#[test]
fn totals_go_on_through_a_reload_and_a_crash_and_start_again_with_a_restart() {
    let (daemon, server) = (Daemon::start(), start("event", ""));
    (0..10).for_each(|_| drop(server.get("/page")));
    let (master, _held) = (server.masters()[0], server.request("/hold"));
    daemon.await_values(
        master,
        &[
            ("apache_accesses_total", 10.0),
            ("apache_requests_in_progress", 1.0),
        ],
    );

    send(master, Signal::USR1);
    let reloaded = daemon.await_values(
        master,
        &[
            ("apache_generation{mpm}", 1.0),
            ("apache_processes{stopping}", 1.0),
            ("apache_workers{busy}", 0.0),
        ],
    );
    reloaded.assert_values(&[
        ("apache_accesses_total", 10.0),
        ("apache_requests_in_progress", 1.0),
    ]);

    server.signal_all(Signal::STOP);
    children(master)
        .into_iter()
        .for_each(|it| send(it, Signal::KILL));
    send(master, Signal::CONT);
    let crashed = daemon.await_values(
        master,
        &[
            ("apache_requests_in_progress", 0.0),
            ("apache_processes{stopping}", 0.0),
            ("apache_workers{idle}", 6.0),
        ],
    );
    assert_eq!(crashed.value("apache_accesses_total"), 10.0);

    send(master, Signal::HUP);
    daemon.await_values(
        master,
        &[
            ("apache_generation{mpm}", 2.0),
            ("apache_workers{idle}", 6.0),
        ],
    );
    (0..7).for_each(|_| drop(server.get("/page")));
    let restarted = daemon.await_values(master, &[("apache_accesses_total", 7.0)]);
    assert!(restarted.reasons().is_empty());
}

#[test]
fn without_extended_status_totals_are_absent_and_list_names_the_setting() {
    let (daemon, server) = (Daemon::start(), start("prefork", "ExtendedStatus Off"));
    server.get("/page");
    let scrape = daemon.await_values(server.masters()[0], &[("apache_workers{idle}", 6.0)]);
    assert!(
        ![
            "apache_accesses",
            "apache_sent",
            "apache_cpu",
            "apache_oldest"
        ]
        .iter()
        .any(|it| scrape.has_prefix(it))
    );
    assert!(
        exporter(&format!("list --pid {}", server.masters()[0]), &[])
            .ok()
            .contains("ExtendedStatus On")
    );
}

#[test]
fn a_peak_between_two_scrapes_is_seen() {
    let (daemon, server) = (Daemon::start(), start("prefork", "ProxyTimeout 3"));
    server.get("/page");
    let master = server.masters()[0];
    assert!(
        daemon
            .await_values(master, &[("apache_workers{idle}", 6.0)])
            .value("apache_peak_busy_workers")
            <= 1.0
    );
    for mut held in [(); 4].map(|()| server.request("/hold")) {
        std::io::copy(&mut held, &mut std::io::sink()).unwrap();
    }
    server.get("/page");
    assert!(
        (4.0..=5.0).contains(
            &daemon
                .await_process(master)
                .value("apache_peak_busy_workers")
        )
    );
}
