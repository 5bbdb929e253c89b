//! The daemon beside what users would do otherwise, on real runtimes.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::measure::{Server, cpu_per_scrape, medians, millis};
use crate::peer::{Peer, program, project, run};

pub fn print_jvm() {
    let classes = tempfile::tempdir().unwrap();
    run(Command::new("javac")
        .arg("-d")
        .arg(classes.path())
        .arg(program("Jvm.java")));
    let java = |words: &str| {
        Peer::start(
            Command::new("java")
                .arg("-cp")
                .arg(classes.path())
                .args(words.split(' ')),
        )
    };
    let mut jvm = java("-XX:+UseSerialGC -Xmx2g Jvm");
    let address = jvm.hear();
    let daemon = crate::start_daemon("", 1);
    // Before there is a client, which is a target too.
    let [scrape] = cpu_per_scrape([(&daemon, false)], 400);

    let mut client = java(&format!("-XX:-UsePerfData Jvm {address}"));
    // Until the JIT has compiled both ends.
    client.ask("3000");
    let [in_target, in_client] = medians(|| {
        let before = [jvm.cpu_time(), client.cpu_time()];
        client.ask("100");
        [jvm.cpu_time() - before[0], client.cpu_time() - before[1]].map(|it| millis(it) / 100.0)
    });
    let [jstat] = medians(|| {
        let before = cpu_time_of_children();
        run(Command::new("jstat").args(["-J-XX:-UsePerfData", "-snap", &jvm.pid().to_string()]));
        [cpu_time_of_children() - before]
    });
    println!(
        "\n| One reading of a JVM | CPU | Of that, in the JVM | Against a scrape |\n|---|---|---|---|"
    );
    for (way, total, inside) in [
        ("A scrape", scrape, 0.0),
        ("JMX", in_target + in_client, in_target),
        ("`jstat -snap`", jstat, 0.0),
    ] {
        println!(
            "| {way} | {total:.2} ms | {inside:.2} ms | {:.0} |",
            total / scrape
        );
    }

    let [alone, watched] = medians(|| {
        daemon.signal(Signal::STOP);
        let alone = jvm.ask("work");
        daemon.signal(Signal::CONT);
        jvm.tell("work");
        daemon.scrape_text();
        [alone, jvm.hear().parse().unwrap()]
    });
    println!("\n| The JVM | |\n|---|---|");
    println!(
        "| Its throughput while sampled and scraped each second, against unwatched | {:.3} |",
        watched / alone
    );

    jvm.ask("fill");
    jvm.tell("collect");
    sleep(Duration::from_millis(100));
    client.tell("1");
    let started = Instant::now();
    let body = daemon.scrape_text();
    let (scraped, by_jmx, pause) = (millis(started.elapsed()), client.hear(), jvm.hear());
    let is_paused = |line: &str| {
        line.starts_with("jvm_gc_pause_in_progress_seconds") && !line.ends_with(" 0.0")
    };
    assert!(
        body.lines().any(is_paused),
        "the scrape missed the collection"
    );
    println!(
        "| During a full collection of {pause} ms: a scrape, and JMX | {scraped:.1} ms, {by_jmx} ms |"
    );

    drop(client);
    jvm.ask("threads");
    daemon.assert_targets(1);
    let [crowded] = cpu_per_scrape([(&daemon, false)], 400);
    println!(
        "| CPU per scrape with 2,000 threads, against idle | {:.1} |",
        crowded / scrape
    );
}

/// In milliseconds, of those that have been waited for.
fn cpu_time_of_children() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    let ticks: f64 = fields
        .skip(13)
        .take(2)
        .map(|it| it.parse::<f64>().unwrap())
        .sum();
    ticks * 1000.0 / rustix::param::clock_ticks_per_second() as f64
}

pub fn print_python() {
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
    let between = caching.share_of_a_core("", || sleep(Duration::from_secs(12)));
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
