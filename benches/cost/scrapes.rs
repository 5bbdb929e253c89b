//! What a scrape and the time between scrapes cost, as the host fills up.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::measure::{cpu_per_scrape, medians, millis};
use crate::targets::Targets;
use crate::{count_series, full_or_quick, idle_time, start_daemon, start_floor};

pub fn print() {
    println!(
        "\n| Targets | Series | CPU per scrape | Floor | Ratio | With gzip | Resident | Peak | Floor's peak | Idle CPU |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|");
    for &count in full_or_quick(&[1, 100, 1000, 5000][..], &[100]) {
        let _targets = Targets::start(count, 1);
        let daemon = start_daemon("", count);
        let idle = daemon.share_of_a_core("", || sleep(idle_time()));
        let body = daemon.scrape_text();
        let (series, floor) = (count_series(&body), start_floor(count, &body));
        let cases = [(&daemon, false), (&floor, false), (&daemon, true)];
        let [plain, base, zipped] = cpu_per_scrape(cases, (2000 / count).clamp(1, 400));
        println!(
            "| {count} | {series} | {plain:.2} ms | {base:.2} ms | {:.2} | {zipped:.2} ms | {:.1} MiB | {:.1} MiB | {:.1} MiB | {:.2} % |",
            plain / base,
            daemon.mebibytes("VmRSS:"),
            daemon.mebibytes("VmHWM:"),
            floor.mebibytes("VmHWM:"),
            idle * 100.0,
        );
    }
}

/// In a loop nothing changes between two scrapes, and each finds the last one's data in the processor's cache.
/// Here they are as far apart as real ones, and the targets work meanwhile.
pub fn print_spaced() {
    let count = full_or_quick(1000, 100);
    let targets = Targets::start(count, 1);
    let daemon = start_daemon("", count);
    let floor = start_floor(count, &daemon.scrape_text());
    let [plain, base] = medians(|| {
        targets.work();
        targets.collect(idle_time());
        [&daemon, &floor].map(|server| {
            let before = server.cpu_time("");
            server.scrape_text();
            millis(server.cpu_time("") - before)
        })
    });
    println!(
        "\n| Busy targets | CPU per scrape, {} s apart | Floor | Ratio | Resident |",
        idle_time().as_secs()
    );
    println!("|---|---|---|---|---|");
    let (ratio, resident) = (plain / base, daemon.mebibytes("VmRSS:"));
    println!("| {count} | {plain:.2} ms | {base:.2} ms | {ratio:.2} | {resident:.1} MiB |");
}

pub fn print_crowd() {
    let bystanders = full_or_quick(5000, 100);
    let _bystanders = Targets::bystanders(bystanders);
    let daemon = start_daemon("", 0);
    let idle = daemon.share_of_a_core("", || sleep(idle_time()));
    let mut found = Vec::new();
    let delays = (1..=5).map(|count| {
        let started = Instant::now();
        found.push(Targets::start(1, 1));
        while daemon.targets() < count {
            sleep(Duration::from_millis(20));
        }
        started.elapsed()
    });
    let longest = delays.max().unwrap().as_secs_f64();
    println!(
        "\n| Unrelated processes | Idle CPU | Resident | A new target shows within |\n|---|---|---|---|"
    );
    println!(
        "| {bystanders} | {:.2} % | {:.1} MiB | {longest:.1} s |",
        idle * 100.0,
        daemon.mebibytes("VmRSS:")
    );
}
