//! Whole scrapes, compared with the files in `tests/golden`, so that no change of output goes
//! unnoticed. Other tests show that the values are right. `UPDATE_GOLDEN=1` rewrites the files.

use std::fs;
use std::path::Path;

use crate::support::*;

/// Each file of the listed directory, and the capture that it is a copy of.
const REGIONS: [(&str, &str); 7] = [
    ("a", "hotspot/jdk17-g1.bin"),
    ("b", "hotspot/jdk8-cms.bin"),
    ("c", "hotspot/jdk21-zgcgen.bin"),
    ("d", "mono/all-types-6.8.bin"),
    ("e", "mono/odd-names-6.12.bin"),
    ("f", "native/v1-c.bin"),
    ("g", "native/v1-dotnet.bin"),
];

const RULES: &str = r#"
hotspot.names = "0.16"
labels.identity = ["process_name"]
sampler.time_buckets = [0.01, 1]

[[target]]
match = { source = "mono" }
action = "exclude"

[[target]]
match = { source = "hotspot" }
name = "orders"
labels = { team = "shop" }

[[rule]]
series = "jvm_{memory,classes,compil}*"
action = "drop"

[[rule]]
counter = "sun.cls.{methodBytes,linkedClasses}"

[[rule]]
series = "jvm_threads_{current,daemon}"
name = "threads"
labels = { which = "$1" }

[[rule]]
series = "jobs_total"
scale = 0.5
"#;

/// Starts a daemon on a directory with a region of each kind, a broken one and a worker's file.
fn daemon_on_captures(directory: &Path, config: &str) -> Daemon {
    // Targets are served oldest first. Running the worker now makes the directory clearly the oldest.
    let mut worker = tool("python3");
    worker
        .arg(project("tests/programs/pool.py"))
        .args(["serve", "1"])
        .env("PROMETHEUS_MULTIPROC_DIR", directory);
    Run::of(&mut worker, "job\njob\njob\n").ok();
    for (name, capture) in REGIONS {
        fs::copy(fixture(capture), directory.join(name)).unwrap();
    }
    let truncated = &fs::read(directory.join("a")).unwrap()[..4000];
    fs::write(directory.join("h"), truncated).unwrap();
    Daemon::with_config(&format!(
        "discovery = {{ processes = false, directories = [{directory:?}] }}\n{config}"
    ))
}

/// Hides what differs from run to run: the directory's name, and the exporter's own values.
fn without_variable_parts(body: &str, directory: &Path) -> String {
    let name = directory.file_name().unwrap().to_str().unwrap();
    let body = body.replace(name, "DIRECTORY");
    let is_variable = |line: &str| {
        line.starts_with("shm_exporter_")
            && !["targets", "series", "rule_matches"]
                .iter()
                .any(|name| line["shm_exporter_".len()..].starts_with(name))
    };
    let lines = body.lines().map(|line| match line.rsplit_once(' ') {
        Some((series, _)) if is_variable(line) => format!("{series} VALUE\n"),
        _ => format!("{line}\n"),
    });
    lines.collect()
}

#[track_caller]
fn assert_golden(name: &str, actual: &str) {
    let path = project("tests/golden").join(name);
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        fs::write(&path, actual).unwrap();
    }
    let expected = fs::read_to_string(&path).unwrap();
    for (number, (actual, expected)) in (1..).zip(actual.lines().zip(expected.lines())) {
        assert_eq!(actual, expected, "line {number} of {name}");
    }
    assert_eq!(actual.len(), expected.len(), "the length of {name}");
}

#[test]
fn a_scrape_with_the_defaults_is_unchanged() {
    let directory = scratch();
    let daemon = daemon_on_captures(directory.path(), "");
    let body = daemon.get("/metrics", &[("accept", OPENMETRICS)]).text();
    Scrape::parse("openmetrics", &body);
    let body = without_variable_parts(&body, directory.path());
    assert_golden("defaults.openmetrics.txt", &body);
}

#[test]
fn a_scrape_with_rules_is_unchanged() {
    let directory = scratch();
    let daemon = daemon_on_captures(directory.path(), RULES);
    let body = daemon.get("/metrics", &[]).text();
    Scrape::parse("text", &body);
    assert_golden(
        "rules.txt",
        &without_variable_parts(&body, directory.path()),
    );
}

#[test]
fn the_dump_of_a_console_log_is_unchanged() {
    let body = exporter("dump", &[&fixture("xtensa/console.seed")]).ok();
    let body = body.replace(env!("CARGO_MANIFEST_DIR"), "PROJECT");
    assert_golden("console.txt", &body);
}
