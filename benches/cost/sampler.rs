//! What the sampler's thread costs.

use std::thread::sleep;

use crate::targets::Targets;
use crate::{idle_time, start_daemon};

pub fn print() {
    const REGIONS: usize = 1000;
    const THREADS: usize = 200;
    println!("\n| The sampler's thread | Share of a core | Each |\n|---|---|---|");
    let print = |case: &str, share: f64, visits_per_second: usize, what: &str| {
        let micros = share * 1e6 / visits_per_second as f64;
        println!(
            "| {case} | {:.2} % | {micros:.2} µs per {what} |",
            share * 100.0
        );
    };
    {
        let targets = Targets::start(REGIONS, 1);
        let daemon = start_daemon("", REGIONS);
        let at_rest = daemon.share_of_a_core("sampler", || sleep(idle_time()));
        print(
            &format!("{REGIONS} regions at rest"),
            at_rest,
            REGIONS * 20,
            "region and poll",
        );
        let busy = daemon.share_of_a_core("sampler", || targets.collect(idle_time()));
        print(
            "The same, each with a pause every second",
            busy,
            REGIONS * 20,
            "region and poll",
        );
        let body = daemon.scrape_text();
        let counts = body.lines().filter(|it| {
            it.starts_with("jvm_gc_pause_duration_seconds_count") && it.contains("Young")
        });
        assert_eq!(
            counts.filter(|it| !it.ends_with(" 0")).count(),
            REGIONS,
            "pauses were lost"
        );
    }
    let _targets = Targets::start_with_busy(1, THREADS, 2);
    let daemon = start_daemon("sampler.tick_ring = true", 1);
    let ticking = daemon.share_of_a_core("sampler", || sleep(idle_time()));
    print(
        &format!("The tick ring of a process with {THREADS} threads, 2 of them busy"),
        ticking,
        100,
        "tick",
    );
}
