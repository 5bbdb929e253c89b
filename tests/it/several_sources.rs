//! One process with regions of two sources, of which one fails.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::support::*;

const CAPTURE: &str = "hotspot/jdk17-g1.bin";

struct Both {
    daemon: Daemon,
    /// Its commands `truncate` and `restore` act on its hsperfdata.
    jvm: Program,
    native_region: File,
}

impl Both {
    fn start() -> Self {
        let mut jvm = Launch::writer().start();
        let prefix = jvm.directory().join("shm_counters.").display().to_string();
        jvm.ask(&format!(
            "map {} {prefix}",
            fixture("native/v1-c.bin").display()
        ));
        jvm.map_capture(CAPTURE);
        let native_region = File::options()
            .write(true)
            .open(format!("{prefix}{}", jvm.pid))
            .unwrap();
        let daemon = Daemon::start();
        daemon.await_process(jvm.pid).assert_values(&[
            ("shm_target_up", 1.0),
            ("jvm_threads_current", 9.0),
            ("shop_requests_total", 993.0),
        ]);
        Self {
            daemon,
            jvm,
            native_region,
        }
    }

    fn scrape(&self) -> Scrape {
        self.daemon.process(self.jvm.pid).unwrap()
    }

    #[track_caller]
    fn assert_up(&self, target: f64, hotspot: f64, native: f64) {
        self.scrape().assert_values(&[
            ("shm_target_up", target),
            ("shm_target_source_up{hotspot}", hotspot),
            ("shm_target_source_up{native}", native),
        ]);
    }

    #[track_caller]
    fn assert_cause_starts_with(&self, start: &str) {
        let targets = self.daemon.targets();
        let target = targets.iter().find(|it| it["pid"] == self.jvm.pid).unwrap();
        let cause = target["problems"][0]["cause"].as_str().unwrap();
        assert!(cause.starts_with(start), "{cause}");
    }
}

#[test]
fn a_jvm_keeps_its_name_and_its_other_region_while_its_hsperfdata_is_truncated() {
    let mut both = Both::start();
    let before = both.scrape();
    assert!(before.info("version").unwrap().starts_with("17."));
    both.jvm.ask("truncate 5000");
    let after = both.scrape();
    assert_eq!(
        [after.info("process_name"), after.info("version")],
        [Some("Probe"), before.info("version")]
    );
    assert_eq!(after.value("shop_requests_total"), 993.0);
    assert!(!after.has_prefix("jvm_"));
}

#[test]
fn a_truncated_hsperfdata_takes_the_target_down_and_is_named_as_the_cause() {
    let mut both = Both::start();
    both.jvm.ask("truncate 5000");
    both.assert_up(0.0, 0.0, 1.0);
    both.assert_cause_starts_with("hotspot: ");
    both.jvm.ask("restore");
    both.assert_up(1.0, 1.0, 1.0);
}

#[test]
fn a_corrupt_second_region_takes_the_target_down_and_is_named_as_the_cause() {
    let both = Both::start();
    // The format's version is at offset 8, and is never 0.
    let set_version = |version: u32| {
        both.native_region
            .write_all_at(&version.to_le_bytes(), 8)
            .unwrap()
    };
    set_version(0);
    assert_eq!(both.scrape().reasons(), ["corrupt"]);
    both.assert_up(0.0, 1.0, 0.0);
    both.assert_cause_starts_with("native: ");
    set_version(1);
    both.assert_up(1.0, 1.0, 1.0);
}

#[test]
fn only_a_target_with_several_sources_has_a_series_for_each() {
    let both = Both::start();
    let mut plain = Launch::writer().start();
    plain.map_capture(CAPTURE);
    let sources = |pid| {
        let scrape = both.daemon.await_process(pid);
        let series = scrape.named("shm_target_source_up");
        let mut sources = Vec::from_iter(series.map(|it| it.labels["source"].clone()));
        sources.sort();
        sources
    };
    assert_eq!(sources(plain.pid), [""; 0]);
    assert_eq!(sources(both.jvm.pid), ["hotspot", "native"]);
}
