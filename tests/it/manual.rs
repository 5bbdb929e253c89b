//! Tries what the manual tells an operator to type.

use std::collections::BTreeSet;
use std::fs;

use crate::prometheus::Prometheus;
use crate::support::*;

fn page(path: &str) -> String {
    fs::read_to_string(project(path)).unwrap()
}

fn scrape_jobs(page: &str) -> &str {
    let start = page.find("scrape_configs:\n").unwrap();
    page[start..].split("```").next().unwrap()
}

#[test]
fn the_readmes_jobs_give_each_process_an_instance_and_the_symptoms_have_valid_queries_and_alerts() {
    let readme = page("README.md");
    assert!(page("docs/getting-started.md").contains(scrape_jobs(&readme)));
    let daemon = Daemon::with_config(
        "discovery.interval = '100ms'\ntarget = [{ match.name = 'taught', action = 'include' }]",
    );
    let jvms = [(); 2].map(|()| Launch::jvm("taught", "").start());
    jvms.iter()
        .for_each(|it| drop(daemon.await_process(it.pid)));
    let jobs = scrape_jobs(&readme).replace("localhost:19810", &daemon.address);
    let prometheus =
        Prometheus::with_file(&format!("global: {{scrape_interval: 1s}}\n{jobs}"), false);
    eventually("each has its own instance", || {
        prometheus.query("count(sum by (instance) (jvm_memory_max_bytes{area='heap'})) == 2 and count(shm_target_running == 2) == 1")
    });

    let (symptoms, alerts, reference) = (
        page("docs/symptoms.md"),
        page("deploy/prometheus/alerts.yml"),
        page("docs/metrics.md"),
    );
    let rows = symptoms
        .lines()
        .filter(|it| it.starts_with("| ") && it.contains('`'));
    let mut named = BTreeSet::new();
    for row in rows {
        let cells = Vec::from_iter(row.split(" | "));
        let query = cells[1].trim_matches('`');
        assert_eq!(
            prometheus.query(&format!("vector(1) or ({query})")),
            Some(1.0),
            "{query}"
        );
        let words = query.split(|it: char| !it.is_alphanumeric() && it != '_');
        // Varnish names most of its series itself.
        for name in words.filter(|it| {
            it.matches('_').count() > 1 && !it.ends_with("over_time") && !it.starts_with("varnish_")
        }) {
            let family = ["_bucket", "_sum"]
                .iter()
                .fold(name, |name, it| name.trim_end_matches(it));
            assert!(reference.contains(&format!("`{family}`")), "{name}");
        }
        named.extend(cells[2].split('`').skip(1).step_by(2));
    }
    assert_eq!(
        named,
        alerts
            .lines()
            .filter_map(|it| it.trim().strip_prefix("- alert: "))
            .collect()
    );
}
