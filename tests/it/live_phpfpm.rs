//! PHP-FPM against its status page, and OPcache against `opcache_get_status()`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Instant;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::servers::{children, fastcgi_answer, send};
use crate::support::*;

const THREE_WORKERS: &str = "pm = static\npm.max_children = 3";

/// Values that move with time lie between the pages before and after, and all others are equal to both.
fn assert_agrees_with_page(server: &WebServer, daemon: &Daemon, master: u32) -> Scrape {
    let page = || serde_json::from_str::<Value>(&server.php_status()).unwrap();
    let (before, scrape, after) = (page(), daemon.await_process(master), page());
    let check = |series: &str, pointer: &str, precision: f64| {
        let [low, high] =
            [&before, &after].map(|it| it.pointer(pointer).unwrap().as_f64().unwrap());
        let value = scrape.value(&format!("phpfpm_{series}"));
        assert!(
            (low - precision..=high + precision).contains(&value),
            "{series} is {value}, and {low} to {high} on the page"
        );
    };
    check("accepted_connections{www}", "/accepted conn", 0.0);
    check("listen_queue_length{www}", "/listen queue len", 0.0);
    for name in [
        "start since",
        "listen queue",
        "max listen queue",
        "idle processes",
        "active processes",
        "total processes",
        "max active processes",
        "max children reached",
        "slow requests",
    ] {
        check(
            &format!("{}{{www}}", name.replace(' ', "_")),
            &format!("/{name}"),
            0.0,
        );
    }
    let workers = before["processes"].as_array().unwrap();
    assert_eq!(
        scrape.named("phpfpm_process_requests").count(),
        workers.len()
    );
    for (index, worker) in workers.iter().enumerate() {
        let of_worker = |it: &&Sample| it.labels.get("child") == Some(&index.to_string());
        let state = scrape
            .named("phpfpm_process_state")
            .filter(of_worker)
            .find(|it| it.value == 1.0)
            .unwrap();
        assert_eq!(state.labels["state"], worker["state"]);
        for (name, precision) in [
            ("requests", 0.0),
            ("request duration", 0.0),
            ("last request cpu", 0.01),
            ("last request memory", 0.0),
        ] {
            let [low, high] =
                [&before, &after].map(|it| it["processes"][index][name].as_f64().unwrap());
            let family = format!("phpfpm_process_{}", name.replace(' ', "_"));
            let value = scrape.named(&family).find(of_worker).unwrap().value;
            assert!(
                (low - precision..=high + precision).contains(&value),
                "{family} is {value}, and {low} to {high} on the page"
            );
        }
    }
    scrape
}

#[test]
fn at_rest_saturated_and_stopped_every_series_is_the_status_pages() {
    let server = WebServer::php_fpm(
        "",
        &format!("{THREE_WORKERS}\nrequest_slowlog_timeout = 1\nslowlog = $DIR/slow"),
    );
    let daemon = Daemon::start();
    (0..20).for_each(|_| assert_eq!(server.run_script("page.php"), "ok"));
    let master = server.masters()[0];
    daemon.await_values(
        master,
        &[
            ("phpfpm_idle_processes{www}", 3.0),
            ("phpfpm_listen_queue_length{www}", 50.0),
        ],
    );
    let at_rest = assert_agrees_with_page(&server, &daemon, master);
    at_rest.assert_values(&[
        ("phpfpm_accepted_connections{www}", 20.0),
        ("phpfpm_oldest_request_seconds{www}", 0.0),
        ("phpfpm_max_children{shop}", 2.0),
    ]);
    assert_eq!(
        Vec::from_iter(at_rest.named("phpfpm_up").map(|it| &it.labels["pool"])),
        ["www", "shop"]
    );
    assert_eq!(
        (
            at_rest.get("phpfpm_listen_queue{shop}"),
            at_rest.info("source")
        ),
        (None, Some("phpfpm"))
    );

    let started = Instant::now();
    let held = [(); 5].map(|()| server.start_script("hold.php"));
    let saturated = [
        ("phpfpm_active_processes{www}", 3.0),
        ("phpfpm_listen_queue{www}", 2.0),
        ("phpfpm_slow_requests{www}", 3.0),
        ("phpfpm_idle_processes{www}", 0.0),
    ];
    daemon.await_values(master, &saturated);
    assert_eq!(
        daemon.await_finding(master, "pool saturated"),
        "All 3 workers of the pool www are busy."
    );
    assert_agrees_with_page(&server, &daemon, master);
    server.signal_all(Signal::STOP);
    let stopped = daemon.await_values(master, &[("shm_target_stopped", 1.0)]);
    stopped.assert_values(&saturated);
    assert!(
        (1.0..started.elapsed().as_secs_f64())
            .contains(&stopped.value("phpfpm_oldest_request_seconds{www}"))
    );

    server.signal_all(Signal::CONT);
    fs::write(server.path("go"), "").unwrap();
    drop(held.map(fastcgi_answer));
    let after = daemon.await_values(master, &[("phpfpm_active_processes{www}", 0.0)]);
    after.assert_values(&[
        ("phpfpm_peak_active_processes{www}", 3.0),
        ("phpfpm_accepted_connections{www}", 25.0),
    ]);
    eventually("the setting is named", || {
        daemon.scrape();
        daemon
            .log()
            .contains("TCP address in `listen`")
            .then_some(())
    });
}

#[test]
fn opcache_equals_what_php_reports_when_it_is_protected_full_and_emptied() {
    let daemon = Daemon::start();
    for options in [
        "",
        "-d opcache.protect_memory=1 -d opcache.max_accelerated_files=200 -d opcache.jit_buffer_size=4M",
    ] {
        let server = WebServer::php_fpm(options, THREE_WORKERS);
        let compare = || {
            let status: Value = serde_json::from_str(&server.run_script("opcache.php")).unwrap();
            let scrape = daemon.await_values(
                server.masters()[0],
                &[(
                    "phpfpm_opcache_full",
                    f64::from(status["cache_full"] == true),
                )],
            );
            for (series, pointer) in [
                ("hits_total", "opcache_statistics/hits"),
                ("misses_total", "opcache_statistics/misses"),
                ("restarts_total{memory}", "opcache_statistics/oom_restarts"),
                ("restarts_total{keys}", "opcache_statistics/hash_restarts"),
                (
                    "restarts_total{manual}",
                    "opcache_statistics/manual_restarts",
                ),
                ("scripts", "opcache_statistics/num_cached_scripts"),
                ("keys", "opcache_statistics/num_cached_keys"),
                ("max_keys", "opcache_statistics/max_cached_keys"),
                ("memory_bytes{used}", "memory_usage/used_memory"),
                ("memory_bytes{free}", "memory_usage/free_memory"),
                ("memory_bytes{wasted}", "memory_usage/wasted_memory"),
                (
                    "interned_strings",
                    "interned_strings_usage/number_of_strings",
                ),
                (
                    "interned_strings_free_bytes",
                    "interned_strings_usage/free_memory",
                ),
            ] {
                let expected = status.pointer(&format!("/{pointer}")).unwrap().as_f64();
                assert_eq!(
                    scrape.get(&format!("phpfpm_opcache_{series}")),
                    expected,
                    "{series} with {options:?}"
                );
            }
            scrape
        };
        for number in 0..250 {
            fs::write(server.path(&format!("{number}.php")), "<?php echo 1;").unwrap();
            drop([number, 0].map(|it| server.run_script(&format!("{it}.php"))));
        }
        assert_eq!(
            compare().value("phpfpm_opcache_full"),
            f64::from(!options.is_empty())
        );
        server.run_script("reset.php");
        daemon.await_values(
            server.masters()[0],
            &[("phpfpm_active_processes{www}", 0.0)],
        );
        compare().assert_values(&[
            ("phpfpm_opcache_restarts_total{manual}", 1.0),
            ("phpfpm_opcache_hits_total", 0.0),
        ]);
    }
}

#[test]
fn a_reload_starts_from_zero_and_the_workers_of_a_killed_master_are_no_targets() {
    let daemon = Daemon::with_config("discovery.interval = '200ms'");
    for options in ["--daemonize", "--nodaemonize"] {
        let server = WebServer::php_fpm(options, THREE_WORKERS);
        let targets = || {
            let (scrape, processes) = (daemon.scrape(), server.processes());
            Vec::from_iter(
                processes
                    .into_iter()
                    .filter(|&it| scrape.target("pid", it).is_some()),
            )
        };
        (0..5).for_each(|_| drop(server.run_script("page.php")));
        daemon.await_values(
            server.masters()[0],
            &[("phpfpm_accepted_connections{www}", 5.0)],
        );
        let workers = children(server.masters()[0]);
        send(server.masters()[0], Signal::USR1);
        send(server.masters()[0], Signal::USR2);
        let master = eventually("it has new workers", || {
            assert!(targets().len() <= 1);
            server.masters().into_iter().find(|&it| {
                children(it)
                    .iter()
                    .filter(|it| !workers.contains(it))
                    .count()
                    >= 3
            })
        });
        server.run_script("page.php");
        daemon.await_values(
            master,
            &[
                ("phpfpm_accepted_connections{www}", 1.0),
                ("phpfpm_opcache_scripts", 1.0),
            ],
        );
        assert_eq!(targets(), [master]);
        assert!(
            !fs::read_to_string(format!("/proc/{}/maps", daemon.pid()))
                .unwrap()
                .contains("/dev/zero")
        );

        send(master, Signal::KILL);
        eventually("it has ended", || {
            daemon.process(master).is_none().then_some(())
        });
        assert_eq!(server.run_script("page.php"), "ok");
        daemon.await_pass();
        assert_eq!(targets(), [0; 0]);
    }
}

#[test]
fn the_unused_slots_of_a_large_pool_stay_without_memory() {
    let server = WebServer::php_fpm(
        "",
        "pm = dynamic\npm.max_children = 5000\npm.min_spare_servers = 2\npm.max_spare_servers = 2",
    );
    let (daemon, master) = (Daemon::start(), server.masters()[0]);
    daemon.await_values(
        master,
        &[
            ("phpfpm_total_processes{www}", 2.0),
            ("phpfpm_max_children{www}", 5000.0),
        ],
    );
    let files = fs::read_dir(format!("/proc/{master}/map_files"))
        .unwrap()
        .map(|it| fs::metadata(it.unwrap().path()).unwrap());
    let scoreboard = files
        .into_iter()
        .find(|it| it.nlink() == 0 && it.len() / 1168 / 10 == 500)
        .unwrap();
    assert!(
        scoreboard.blocks() * 512 <= 64 << 10,
        "{} blocks",
        scoreboard.blocks()
    );
}
