//! Tests the status page, as headless Chromium sees it, and its JSON.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

const HOSTILE: &str = "<script>document.title='owned'</script><img src=x>\"'&";

#[test]
fn names_from_outside_stay_text_and_the_page_agrees_with_the_scrape() {
    let daemon = Daemon::with_config(
        "discovery.interval = '100ms'\nsampler.tick_ring = true\ntarget = [{ name = { env = 'SHOWN' } }]",
    );
    let mut jvm = Launch::jvm("shown", "-XX:+UseG1GC")
        .through(&["env", &format!("SHOWN={HOSTILE}")])
        .start();
    let mute = Launch::jvm("mute", "-XX:-UsePerfData").start();
    jvm.ask("gc");
    daemon.await_process(mute.pid);
    let scrape = eventually("it has a ring", || {
        daemon
            .process(jvm.pid)
            .filter(|it| it.has_prefix("shm_vm_time"))
    });

    let report: serde_json::Value =
        serde_json::from_str(&daemon.get("/api/targets", &[]).text()).unwrap();
    let entry = |pid| {
        report["targets"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["pid"] == pid)
            .unwrap()
    };
    assert_eq!(
        (
            &entry(jvm.pid)["name"],
            &entry(mute.pid)["problems"][0]["reason"]
        ),
        (&HOSTILE.into(), &"disabled".into())
    );
    assert_eq!(
        entry(jvm.pid)["heap"]["used_bytes"],
        scrape.value("jvm_memory_used_bytes{heap}") as i64
    );
    assert_eq!(entry(jvm.pid)["time_shares"].as_array().unwrap().len(), 5);

    let mut browser = Browser::start();
    browser.open(&format!("http://{}/", daemon.address));
    assert!(browser.await_text("tbody", HOSTILE).contains("of 128 MiB"));
    browser.await_text(".problem", "Remedy: use -XX:+PerfDisableSharedMem");
    let is_clean = "document.querySelectorAll('body script, img').length == 0 && !document.body.innerHTML.includes('EXAMPLE')";
    assert_eq!(browser.evaluate(is_clean), true);
    browser.follow_link(HOSTILE);
    browser.await_text("#target h1", HOSTILE);
    assert_eq!(browser.evaluate(is_clean), true);

    let link = browser.evaluate("document.querySelector('#target dd a').search");
    let alone = Scrape::parse(
        "text",
        &daemon
            .get(&format!("/metrics{}", link.as_str().unwrap()), &[])
            .text(),
    );
    assert!(
        alone.0.len() > 50
            && alone
                .0
                .iter()
                .all(|it| it.labels["process_name"] == HOSTILE)
    );
    let filtered = daemon.get("/?q=%3CSCRIPT", &[]).text();
    assert!(filtered.matches("<tbody>").count() == 1 && !filtered.contains("<SCRIPT"));
    let unknown = daemon.get("/target?id=%3CSCRIPT", &[]);
    assert!(unknown.status == 404 && !unknown.text().contains("<SCRIPT"));
}

/// Serves the daemon under `/ops/shm/`, and nothing anywhere else. Returns the address of that path.
fn behind_a_prefix(daemon: &Daemon, directory: &std::path::Path) -> (Background, String) {
    let address = free_address();
    let temporary = String::from_iter(
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|it| format!("{it}_temp_path {it};")),
    );
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {temporary} proxy_buffering off;
         server {{ listen {address}; location /ops/shm/ {{ proxy_pass http://{}/; }} location / {{ return 404; }} }} }}",
        daemon.address
    );
    fs::write(directory.join("conf"), config).unwrap();
    let proxy = Background::start(
        tool("nginx")
            .args(["-e", "log", "-c", "conf", "-p"])
            .arg(directory),
    );
    let base = format!("http://{address}/ops/shm/");
    eventually("the proxy answers", || get(&base, &[]));
    (proxy, base)
}

#[test]
fn an_incident_is_followed_live_on_a_phone_in_the_dark_behind_a_path_prefix() {
    let daemon = Daemon::with_config(
        "discovery.interval = '100ms'\ntarget = [{ match.name = 'paged', action = 'include' }]",
    );
    let (directory, mut jvm) = (scratch(), Launch::incident("paged", "").start());
    let (_proxy, base) = behind_a_prefix(&daemon, directory.path());
    jvm.ask("work 300 orders-worker-1");
    daemon.await_process(jvm.pid);
    let mut browser = Browser::start();
    let phone = json!({ "width": 360, "height": 700, "deviceScaleFactor": 2, "mobile": true });
    browser.call("Emulation.setDeviceMetricsOverride", phone);
    browser.call(
        "Emulation.setEmulatedMedia",
        json!({ "features": [{ "name": "prefers-color-scheme", "value": "dark" }] }),
    );
    let fits_and_is_dark =
        "[document.documentElement.scrollWidth, getComputedStyle(document.body).backgroundColor]";

    browser.open(&format!("{base}?q=paged"));
    browser.await_text("h1", "No findings");
    let before = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    jvm.ask("deadlock");
    jvm.ask("thrash");
    assert!(
        browser
            .await_text(".finding", "paged: deadlocked for")
            .contains("2 threads wait")
    );
    let since =
        browser.evaluate("Date.parse(document.querySelector('.finding time').dateTime) / 1000");
    assert!(since.as_u64().unwrap() >= before);
    assert_eq!(
        browser.evaluate(fits_and_is_dark),
        json!([360, "rgb(20, 23, 28)"])
    );

    browser.follow_link("paged");
    browser.await_text(".finding", "GC thrashing");
    // Serial collects on the VM thread.
    browser.await_text("figure", "VM Thread");
    jvm.signal(Signal::KILL);
    browser.await_text(".finding", "was killed by a signal");
    // 64 MiB, less one survivor space.
    assert!(
        browser
            .await_text("figure", "old generation after collection")
            .contains("limit 62 MiB")
    );
    let drawn = "[...document.querySelectorAll('figure')].filter(it => it.querySelector('path.line0').getTotalLength() > 0)";
    assert_eq!(
        browser.evaluate(&format!(
            "{drawn}.map(it => it.querySelector('svg').ariaLabel).slice(0, 6)"
        )),
        json!([
            "Heap",
            "Time in GC pauses",
            "Length of GC pauses",
            "Java threads",
            "CPU by thread group",
            "Memory"
        ])
    );
    assert_eq!(
        browser.evaluate(fits_and_is_dark),
        json!([360, "rgb(20, 23, 28)"])
    );

    drop(daemon);
    eventually("it says that it is out of date", || {
        (browser.evaluate("offline.hidden") == false).then_some(())
    });
    let strays = Vec::from_iter(
        browser
            .requests
            .iter()
            .filter(|it| !it.starts_with(&base) && *it != "data:,"),
    );
    assert!(
        strays.is_empty() && browser.errors.is_empty(),
        "{strays:?} {:?}",
        browser.errors
    );
}

#[test]
fn a_full_heap_a_frozen_process_and_a_crash_loop_are_findings_under_every_set_of_names() {
    let daemon = Daemon::with_config(
        "discovery.interval = '100ms'
         target = [{ match.name = 'full-old', hotspot.names = '0.16' }, { match.name = 'full-micro', hotspot.names = 'micrometer' }]",
    );
    for name in ["full-new", "full-old", "full-micro"] {
        let mut jvm = Launch::incident(name, "").start();
        daemon.await_process(jvm.pid);
        jvm.ask("heap");
        assert!(
            daemon
                .await_finding(jvm.pid, "heap nearly full")
                .ends_with("of 43 MiB).")
        );
        let entry = daemon
            .targets()
            .into_iter()
            .find(|it| it["pid"] == jvm.pid)
            .unwrap();
        // Serial keeps one of its survivor spaces empty.
        assert_eq!(entry["heap"]["max_bytes"], (64 << 20) - (2176 << 10));
        jvm.freeze();
        daemon.await_finding(jvm.pid, "frozen");
    }
    for exits in 1..=3 {
        let mut jvm = Launch::incident("crasher", "").start();
        daemon.await_process(jvm.pid);
        jvm.tell("exit 1");
        daemon.await_value("crasher", "shm_target_exits_total{error}", exits.into());
    }
    let page = daemon.get("/?q=crasher", &[]).text();
    assert!(
        page.contains("It has exited 3 times in a row. The last process ended with an error"),
        "{page}"
    );
    let list = exporter(
        &format!("list --web.listen-address {}", daemon.address),
        &[],
    )
    .ok();
    assert!(
        list.contains("crasher\n    found:  restarting. It has exited 3 times"),
        "{list}"
    );
}
