//! Varnish against `varnishstat`.

use std::collections::BTreeMap;
use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::servers::{children, send};
use crate::support::*;

fn admin(server: &WebServer, words: &str) {
    Run::of(&mut server.varnish_tool("varnishadm", words), "").ok();
}

/// The series that prometheus_varnish_exporter makes of a counter.
fn series_of(counter: &str) -> String {
    let lower_case = counter.to_lowercase();
    let name = match lower_case.split('.').collect::<Vec<_>>()[..] {
        ["main", "s_sess"] => "main_sessions_total".into(),
        ["main", "s_fetch"] => "main_fetch_total".into(),
        ["main", name] if name.starts_with("sess_") => format!("main_sessions{{{}}}", &name[5..]),
        ["main", name] if name.starts_with("fetch_") => format!("main_fetch{{{}}}", &name[6..]),
        ["lck", lock, "creat"] => format!("lock_created{{{lock}}}"),
        ["lck", lock, "destroy"] => format!("lock_destroyed{{{lock}}}"),
        ["lck", lock, "locks"] => format!("lock_operations{{{lock}}}"),
        ["vbe", _, backend, name] => format!("backend_{name}{{{backend}}}"),
        [group, instance, name] => format!("{group}_{name}{{{instance}}}"),
        _ => lower_case.replace('.', "_"),
    };
    format!("varnish_{name}")
}

/// The server is stopped meanwhile, so that nothing moves. Only the backends of `configuration` are served.
fn assert_equals_varnishstat(server: &WebServer, daemon: &Daemon, configuration: &str) -> Scrape {
    server.signal_all(Signal::STOP);
    let is_stopped = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("stat"))
            .unwrap()
            .contains(") T ")
    };
    let threads = || {
        server
            .processes()
            .into_iter()
            .flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten())
    };
    eventually("every thread has stopped", || {
        threads().all(is_stopped).then_some(())
    });
    let scrape = daemon.await_process(server.masters()[0]);
    let stat: Value =
        serde_json::from_str(&Run::of(&mut server.varnish_tool("varnishstat", "-j"), "").ok())
            .unwrap();
    server.signal_all(Signal::CONT);

    let counters = stat["counters"].as_object().unwrap().iter();
    let counters = counters.filter(|(name, _)| {
        !name.starts_with("VBE.") || name.starts_with(&format!("VBE.{configuration}."))
    });
    let expected =
        BTreeMap::from_iter(counters.map(|(name, it)| (series_of(name), it["value"].as_f64())));
    assert_eq!(
        BTreeMap::from_iter(expected.keys().map(|it| (it.clone(), scrape.get(it)))),
        expected
    );
    let is_from_a_counter = |it: &&Sample| {
        it.name.starts_with("varnish_")
            && ![
                "varnish_up",
                "varnish_version",
                "varnish_backend_up",
                "varnish_backend_seen_up",
            ]
            .contains(&&*it.name)
    };
    assert_eq!(
        scrape.0.iter().filter(is_from_a_counter).count(),
        expected.len()
    );
    scrape
}

#[test]
fn every_counter_equals_varnishstats_after_load_a_reload_a_crash_and_a_stop() {
    let (daemon, backend) = (Daemon::start(), WebServer::nginx(""));
    let server = WebServer::varnish(&backend.address);
    let manager = server.masters()[0];
    daemon.await_values(
        manager,
        &[
            ("varnish_backend_up{web}", 1.0),
            ("varnish_backend_up{sick}", 0.0),
        ],
    );
    (0..40).for_each(|it| assert_eq!(server.get(&format!("/{}", it % 10)), "ok"));
    daemon.await_values(
        manager,
        &[
            ("varnish_main_cache_hit", 30.0),
            ("varnish_backend_req{web}", 10.0),
        ],
    );
    let scrape = assert_equals_varnishstat(&server, &daemon, "boot");
    let version = &scrape.named("varnish_version").next().unwrap().labels;
    let told = Run::of(tool("varnishd").arg("-V"), "");
    assert!((told.stderr + &told.stdout).contains(&format!(
        "(varnish-{} revision {})",
        version["version"], version["revision"]
    )));

    // This is what `varnishreload` does.
    admin(
        &server,
        &format!(
            "vcl.load reload_20260101_000000_1 {}",
            server.path("conf").display()
        ),
    );
    admin(&server, "vcl.use reload_20260101_000000_1");
    daemon.await_values(
        manager,
        &[
            ("varnish_backend_req{web}", 0.0),
            ("varnish_backend_up{web}", 1.0),
        ],
    );
    (10..17).for_each(|it| drop(server.get(&format!("/{it}"))));
    daemon.await_values(manager, &[("varnish_main_client_req", 47.0)]);
    assert_eq!(
        assert_equals_varnishstat(&server, &daemon, "reload_20260101_000000_1")
            .value("varnish_backend_req{web}"),
        7.0
    );

    admin(&server, "vcl.use boot");
    server.get("/rolled-back");
    daemon.await_values(
        manager,
        &[
            ("varnish_backend_req{web}", 11.0),
            ("varnish_backend_seen_up{sick}", 1.0),
        ],
    );
    admin(&server, "vcl.use reload_20260101_000000_1");
    server.get("/rolled-forward");
    daemon.await_values(manager, &[("varnish_backend_req{web}", 8.0)]);

    send(children(manager)[0], Signal::KILL);
    daemon.await_values(
        manager,
        &[
            ("varnish_mgt_child_start", 2.0),
            ("varnish_main_client_req", 0.0),
            ("varnish_backend_up{web}", 1.0),
        ],
    );
    admin(&server, "status");
    assert_equals_varnishstat(&server, &daemon, "reload_20260101_000000_1");

    admin(&server, "stop");
    let stopped = daemon.await_values(
        manager,
        &[("varnish_up", 0.0), ("varnish_mgt_child_start", 2.0)],
    );
    daemon.await_finding(manager, "child down");
    assert!(!stopped.has_prefix("varnish_main") && stopped.value("shm_target_up") == 1.0);
    let open_files = fs::read_dir(format!("/proc/{}/fd", daemon.pid()))
        .unwrap()
        .filter_map(|it| fs::read_link(it.ok()?.path()).ok());
    assert_eq!(
        open_files
            .filter(|it| it.starts_with(server.directory.path()))
            .count(),
        0
    );
}
