//! Tests the status page, as headless Chromium sees it, and its JSON.

use std::process::Command;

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

    let profile = scratch();
    let mut chromium = Command::new("chromium");
    chromium.args("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --dump-dom".split(' '));
    chromium.args(
        rustix::process::geteuid()
            .is_root()
            .then_some("--no-sandbox"),
    );
    chromium
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .arg(format!("http://{}/", daemon.address));
    let dom = Run::of(&mut chromium, "").ok();
    assert!(dom.contains("<bdi>&lt;script&gt;document.title='owned'&lt;/script&gt;&lt;img src=x&gt;\"'&amp;</bdi>"), "{dom}");
    assert!(!dom.contains("<script") && !dom.contains("<img") && !dom.contains("EXAMPLE"));
    assert!(
        dom.contains("of 128 MiB") && dom.contains("Remedy: </b>use -XX:+PerfDisableSharedMem")
    );

    let link = dom
        .split("href=\"")
        .find(|it| it.starts_with("/metrics?target=%3Cscript"))
        .unwrap();
    let alone = Scrape::parse(
        "text",
        &daemon.get(link.split('"').next().unwrap(), &[]).text(),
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
}
