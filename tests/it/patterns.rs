//! Tests the limits on the memory of patterns.

use std::fs;

use crate::support::*;

fn rule(regex: &str) -> String {
    format!("[[rule]]\nseries = {{ regex = '{regex}' }}\naction = 'drop'\n")
}

fn check_config(config: &str) -> Run {
    let directory = scratch();
    let file = directory.path().join("a.toml");
    fs::write(&file, config).unwrap();
    exporter("check-config", &[&file])
}

/// Serves one saved region under `rules`.
fn serving(rules: &str) -> (Daemon, tempfile::TempDir) {
    let directory = scratch();
    let region = directory.path().join("jvm");
    fs::copy(fixture("hotspot/jdk17-g1.bin"), region).unwrap();
    let config = format!(
        "discovery = {{ processes = false, directories = [{:?}] }}\n{rules}",
        directory.path()
    );
    (Daemon::with_config(&config), directory)
}

#[test]
fn a_pattern_far_above_real_use_is_refused_with_its_line() {
    let glob = format!("[[rule]]\nseries = '{}'\n", "*a".repeat(500));
    for (config, expected) in [
        (rule(&"(a?)".repeat(500)), "500 groups"),
        (glob, "500 groups or wildcards"),
        (rule(&"(a{500})".repeat(100)), "over 16 MiB to match"),
        (rule(&"a".repeat(200_000)), "over 128 KiB"),
    ] {
        let run = check_config(&(rule("a") + &config));
        let is_explained = run.stderr.contains("a.toml:5:10") && run.stderr.contains(expected);
        assert!(run.status == 1 && is_explained, "{run:#?}");
    }
    let run = check_config(&rule("(?:a{100}){100}").repeat(1000));
    let is_explained = run
        .stderr
        .contains(":10: rule.series: with this one the patterns");
    assert!(run.status == 1 && is_explained, "{run:#?}");
}

#[test]
fn a_reload_refuses_such_a_pattern_and_keeps_the_old_rules() {
    let (daemon, _directory) = serving(&rule("jvm_threads_.*"));
    daemon.reload(&rule(&"(a?)".repeat(500)));
    assert!(daemon.log().contains("config.toml:2:10"));
    let scrape = daemon.scrape();
    assert!(scrape.has_prefix("jvm_memory_") && !scrape.has_prefix("jvm_threads_"));
}

#[test]
fn long_lists_of_names_and_a_thousand_ordinary_rules_are_valid() {
    let names = |count, ending| {
        let names = (0..count).map(|number| format!("shop_checkout_step_{number}_seconds{ending}"));
        Vec::from_iter(names).join("|")
    };
    let ordinary = rule(r"(?<app>[a-z]+)_(http|grpc)_(\w{1,32})_([0-9a-f]{8})_seconds(_total)?");
    let lists = rule(&names(2000, "")) + &rule(&names(80, "(_total)?"));
    check_config(&(lists + &ordinary.repeat(998))).ok();
}

#[test]
fn the_memory_of_matching_does_not_grow_with_the_number_of_tables() {
    // Matching takes over 400 KiB for each of these, and so 400 MiB if each kept its own.
    let regex = format!("x{}", "(a?)".repeat(60));
    let table = format!("[[target]]\nmatch.name = {{ regex = '{regex}' }}\nname = 'other'\n");
    let (daemon, _directory) = serving(&table.repeat(1000));
    eventually("it is served", || {
        daemon.scrape().get("jvm_threads_current")
    });
    let status = fs::read_to_string(format!("/proc/{}/status", daemon.pid())).unwrap();
    let mut words = status.split_once("VmHWM:").unwrap().1.split_whitespace();
    let peak: usize = words.next().unwrap().parse().unwrap();
    assert!(peak < 100 << 10, "{peak} KiB");
}
