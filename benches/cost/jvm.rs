//! The daemon on a real JVM, beside what users would do otherwise.

use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::measure::{Server, cpu_per_scrape, medians, millis};
use crate::peer::{Peer, program, run};
use crate::{idle_time, start_daemon, start_floor};

const FIELDS: &str = "field = [{ path = 'Jvm.requests', name = 'requests' }, { path = 'Jvm.sessions', name = 'sessions' }]";

pub fn compile(classes: &Path) {
    run(Command::new("javac")
        .arg("-d")
        .arg(classes)
        .arg(program("Jvm.java")));
}

pub fn java(classes: &Path, words: &str) -> Peer {
    Peer::start(
        Command::new("java")
            .arg("-cp")
            .arg(classes)
            .args(words.split(' ')),
    )
}

pub fn print() {
    let directory = tempfile::tempdir().unwrap();
    let classes = directory.path();
    compile(classes);
    let mut jvm = java(classes, "-XX:+UseSerialGC -Xmx2g Jvm");
    let address = jvm.hear();
    let daemon = start_daemon(FIELDS, 1);
    let idle = daemon.share_of_a_core("", || sleep(idle_time()));
    let body = daemon.scrape_text();
    assert!(body.contains("\njvm_threads_deadlocked{") && body.contains("\nsessions{"));
    let floor = start_floor(1, &body);
    let [scrape, base] = cpu_per_scrape([(&daemon, false), (&floor, false)], 400);
    let (resident, peak) = (daemon.mebibytes("VmRSS:"), daemon.mebibytes("VmHWM:"));
    let [rested] = medians(|| {
        [after_a_rest(
            || daemon.cpu_time(""),
            || drop(daemon.scrape_text()),
        )]
    });
    let [rested_floor] = medians(|| {
        [after_a_rest(
            || floor.cpu_time(""),
            || drop(floor.scrape_text()),
        )]
    });
    let each_further = kibibytes_per_jvm(classes, &daemon);

    daemon.signal(Signal::STOP);
    let mut client = java(classes, &format!("-XX:-UsePerfData Jvm {address}"));
    // Until the JIT has compiled both ends.
    client.ask("2000");
    let both = |jvm: &Peer, client: &Peer| jvm.cpu_time() + client.cpu_time();
    let mut read_by_jmx = |times: u32| {
        let before = both(&jvm, &client);
        client.ask(&times.to_string());
        [millis(both(&jvm, &client) - before) / f64::from(times)]
    };
    let [jmx] = medians(|| read_by_jmx(100));
    let [rested_jmx] = medians(|| {
        sleep(REST);
        read_by_jmx(1)
    });
    let [jstat] = medians(|| {
        let before = cpu_time_of_children();
        run(Command::new("jstat").args(["-J-XX:-UsePerfData", "-snap", &jvm.pid().to_string()]));
        [cpu_time_of_children() - before]
    });
    println!(
        "\n| One reading of a JVM | CPU, in a loop | Against a scrape | CPU, a second apart | Against a scrape |\n|---|---|---|---|---|"
    );
    for (way, looped, apart) in [
        ("A scrape", scrape, rested),
        ("The floor", base, rested_floor),
        ("JMX", jmx, rested_jmx),
        ("`jstat -snap`", jstat, jstat),
    ] {
        println!(
            "| {way} | {looped:.2} ms | {:.2} | {apart:.2} ms | {:.2} |",
            looped / scrape,
            apart / rested
        );
    }

    daemon.signal(Signal::CONT);
    println!("\n| With one JVM | |\n|---|---|");
    println!("| Resident, and its peak | {resident:.1} MiB, {peak:.1} MiB |");
    println!("| Each further JVM | {each_further:.0} KiB |");
    println!("| Idle CPU | {:.2} % |", idle * 100.0);
    print_pause(&daemon, &mut jvm, client);
    print_throughput(&daemon, &mut jvm);

    jvm.ask("threads");
    // The first walks use up the credit that the daemon has saved.
    sleep(REST);
    (0..3).for_each(|_| daemon.assert_targets(1));
    let scrape_for_a_minute = || {
        for _ in 0..4 {
            sleep(Duration::from_secs(crate::full_or_quick(15, 1)));
            assert!(daemon.scrape_text().contains("\njvm_threads_deadlocked{"));
        }
    };
    println!(
        "| All CPU with 2,000 threads and a scrape every 15 s | {:.2} % |",
        daemon.share_of_a_core("", scrape_for_a_minute) * 100.0
    );
    drop((daemon, jvm));

    let mut jvm = java(classes, "-XX:+PerfDisableSharedMem Jvm");
    jvm.hear();
    let idle = start_daemon("", 1).share_of_a_core("", || sleep(idle_time()));
    println!(
        "| Idle CPU if the JVM has no file | {:.2} % |",
        idle * 100.0
    );
}

/// After this long the processor's caches are cold, and the daemon has kept no result.
const REST: Duration = Duration::from_millis(1100);

fn after_a_rest(cpu_time: impl Fn() -> Duration, work: impl FnOnce()) -> f64 {
    sleep(REST);
    let before = cpu_time();
    work();
    millis(cpu_time() - before)
}

fn kibibytes_per_jvm(classes: &Path, daemon: &Server) -> f64 {
    const COUNT: usize = 20;
    let before = daemon.mebibytes("VmRSS:");
    let start = |_| {
        let mut jvm = java(classes, "-Xmx32m Jvm");
        jvm.hear();
        jvm
    };
    let _jvms = Vec::from_iter((0..COUNT).map(start));
    sleep(Duration::from_secs(6));
    assert_eq!(
        daemon.scrape_text().matches("\nsessions{").count(),
        1 + COUNT
    );
    (daemon.mebibytes("VmRSS:") - before) * 1024.0 / COUNT as f64
}

fn print_pause(daemon: &Server, jvm: &mut Peer, mut client: Peer) {
    jvm.ask("fill");
    jvm.tell("collect");
    sleep(Duration::from_millis(100));
    client.tell("1");
    let [first, second] = [(); 2].map(|()| {
        let (started, body) = (Instant::now(), daemon.scrape_text());
        let is_paused = |line: &str| {
            line.starts_with("jvm_gc_pause_in_progress_seconds") && !line.ends_with(" 0.0")
        };
        assert!(
            body.lines().any(is_paused),
            "the scrape missed the collection"
        );
        millis(started.elapsed())
    });
    let (by_jmx, pause) = (client.hear(), jvm.hear());
    println!(
        "| During a full collection of {pause} ms: a scrape, the next, and JMX | {first:.0} ms, {second:.0} ms, {by_jmx} ms |"
    );
}

fn print_throughput(daemon: &Server, jvm: &mut Peer) {
    let [alone, watched] = medians(|| {
        daemon.signal(Signal::STOP);
        let alone = jvm.ask("work");
        daemon.signal(Signal::CONT);
        jvm.tell("work");
        daemon.scrape_text();
        [alone, jvm.hear().parse().unwrap()]
    });
    println!(
        "| The JVM's throughput while sampled and scraped each second, against unwatched | {:.3} |",
        watched / alone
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
