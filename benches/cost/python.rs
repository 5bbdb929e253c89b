//! The daemon beside Python's own collector, on a real pool.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use crate::measure::{Server, cpu_per_scrape, medians};
use crate::peer::{Peer, program, project, run};

pub fn print() {
    let directory = tempfile::tempdir().unwrap();
    let python = |role| {
        let mut command = Command::new(project("target/tools/bin/python3"));
        command
            .arg(program("pool.py"))
            .arg(role)
            .env("PROMETHEUS_MULTIPROC_DIR", directory.path());
        command
    };
    run(&mut python("bury"));
    let mut worker = Peer::start(&mut python("live"));
    worker.hear();
    let caching = Server::new_daemon("");
    let unseeing = Server::new_daemon(&format!(
        "discovery = {{ processes = false, directories = [{:?}] }}",
        directory.path()
    ));
    for daemon in [&caching, &unseeing] {
        assert!(
            daemon
                .scrape_text()
                .lines()
                .any(|it| it.starts_with("requests_total") && it.ends_with(" 501.0"))
        );
    }
    // It caches the files in its second pass.
    sleep(Duration::from_secs(3));
    let [library] = medians(|| [worker.ask("collect")]);
    let [cached, uncached] = cpu_per_scrape([(&caching, false), (&unseeing, false)], 20);
    let between = caching.share_of_a_core("", || sleep(crate::idle_time()));
    println!(
        "\n| 500 dead workers and a living one | CPU per scrape | Times less |\n|---|---|---|"
    );
    println!("| Python's own collector | {library:.0} ms | 1 |");
    println!(
        "| The exporter, with {:.2} % of a core between scrapes | {cached:.2} ms | {:.0} |",
        between * 100.0,
        library / cached
    );
    println!(
        "| The exporter, seeing no worker | {uncached:.2} ms | {:.0} |",
        library / uncached
    );
}
