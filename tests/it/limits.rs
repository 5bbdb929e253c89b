//! `[limits]`, and the daemon's own descriptors and memory.

use std::collections::HashSet;
use std::fs;
use std::process::Command;

use crate::support::*;

const GREEDY: u32 = 4001;
const MODEST: u32 = 4002;

/// It may have 512 MiB of data and a minute of CPU.
fn capped(descriptors: &str, config: &str) -> Daemon {
    let mut command = Command::new("prlimit");
    command
        .args([
            "--data=536870912",
            "--cpu=60",
            &format!("--nofile={descriptors}"),
        ])
        .arg(binary());
    Daemon::with_command(command, &format!("discovery.interval = '100ms'\n{config}"))
}

fn await_states(daemon: &Daemon, expected: [f64; 3]) {
    eventually("the targets have settled", || {
        let scrape = daemon.scrape();
        (["up", "down", "refused"].map(|it| scrape.value(&format!("shm_exporter_targets{{{it}}}")))
            == expected)
            .then_some(())
    });
}

fn listed(config: &str) -> String {
    let directory = scratch();
    fs::write(directory.path().join("a.toml"), config).unwrap();
    exporter("list --config", &[&directory.path().join("a.toml")]).ok()
}

#[test]
fn past_the_limit_on_targets_the_greediest_user_gives_way_and_comes_back() {
    alone(|| {
        let (herd, config) = (Herd::new(), "limits.targets = 4");
        let mut greedy = herd.start(10, GREEDY);
        let daemon = capped("1024:", config);
        await_states(&daemon, [4.0, 0.0, 6.0]);
        let modest = herd.start(2, MODEST);
        await_states(&daemon, [4.0, 0.0, 8.0]);
        assert!(
            modest
                .iter()
                .chain(&greedy[..2])
                .all(|it| daemon.process(it.pid).is_some())
        );
        assert_eq!(listed(config).matches("raise limits.targets").count(), 8);
        greedy.drain(..9).for_each(drop);
        await_states(&daemon, [3.0, 0.0, 0.0]);
        daemon
            .await_process(greedy[0].pid)
            .assert_values(&[("shop_requests_total", 993.0)]);
    });
}

#[test]
fn past_the_limit_on_all_series_the_greediest_gives_way_and_comes_back() {
    alone(|| {
        let (herd, config) = (Herd::new(), "limits.series = 2170");
        let mut greedy = herd.start(2, GREEDY);
        greedy.iter_mut().for_each(|it| drop(it.ask("flood")));
        let daemon = capped("1024:", config);
        await_states(&daemon, [2.0, 0.0, 0.0]);
        let modest = herd.start(3, MODEST);
        await_states(&daemon, [4.0, 1.0, 0.0]);
        let refused = daemon.await_process(greedy[1].pid);
        assert!(refused.reasons() == ["too_large"] && !refused.has_prefix("shop_"));
        assert!(listed(config).contains("raise limits.series,"));
        drop(modest);
        await_states(&daemon, [2.0, 0.0, 0.0]);
    });
}

#[test]
fn a_target_that_takes_a_crowded_out_ones_place_is_judged_for_itself() {
    let directory = scratch();
    let plant = |name, capture| {
        let draft = directory.path().join("draft");
        fs::copy(fixture(capture), &draft).unwrap();
        fs::rename(draft, directory.path().join(name)).unwrap();
    };
    let config = format!(
        "limits.series = 300\ndiscovery.processes = false\ndiscovery.directories = [{:?}]",
        directory.path()
    );
    let daemon = capped("1024:", &config);
    for (name, capture, expected) in [
        ("mono.1", "hotspot/jdk17-g1.bin", [1.0, 0.0, 0.0]),
        ("mono.2", "hotspot/jdk17-g1.bin", [1.0, 1.0, 0.0]),
        ("mono.2", "hotspot/jdk17-g1.bin", [1.0, 1.0, 0.0]),
        ("mono.2", "native/v1-c.bin", [2.0, 0.0, 0.0]),
    ] {
        plant(name, capture);
        daemon.await_pass();
        await_states(&daemon, expected);
    }
}

#[test]
fn a_target_past_its_own_limits_loses_only_what_is_too_much() {
    alone(|| {
        let mut program = Herd::new().start(1, 0).remove(0);
        program.ask("flood");
        program.ask("forge");
        let config = "[limits]\nseries_per_target = 500\nlabel_length = 100";
        let daemon = capped("1024:", config);
        let scrape = daemon.await_process(program.pid);
        scrape.assert_values(&[("shop_busy_seconds_total", 1.5), ("shm_target_up", 1.0)]);
        assert!(
            scrape.reasons() == ["too_large"]
                && !scrape.has_prefix("shop_numbered")
                && !scrape.has_prefix("shop_long")
        );
        let listing = listed(config);
        assert!(
            listing.contains("so shop_numbered and 0 more")
                && listing.contains("raise limits.label_length"),
            "{listing}"
        );
        daemon.reload("limits.region_bytes = 4096");
        daemon.await_process(program.pid).assert_values(&[
            ("shm_target_up", 0.0),
            ("shm_target_problem{too_large}", 1.0),
        ]);
        daemon.reload("");
        assert_eq!(
            daemon
                .await_process(program.pid)
                .named("shop_numbered_total")
                .count(),
            1000
        );
    });
}

/// `config` must give the process over 200 lines through the buckets of its histograms alone.
#[track_caller]
fn assert_buckets_count_as_series(config: &str, pid: u32, small_series: &str) {
    let own_lines = |scrape: &Scrape| {
        let is_own = |it: &&Sample| !it.name.starts_with("shm_target_");
        scrape.0.iter().filter(is_own).count()
    };
    let daemon = Daemon::with_config(config);
    let unlimited = daemon.await_process(pid);
    assert!(own_lines(&unlimited) > 200 && unlimited.reasons().is_empty());

    daemon.reload(&format!("limits.series_per_target = 200\n{config}"));
    let limited = daemon.await_process(pid);
    assert!(own_lines(&limited) <= 200, "{} lines", own_lines(&limited));
    assert_eq!(limited.reasons(), ["too_large"]);
    limited.assert_values(&[
        ("shm_target_up", 1.0),
        (small_series, unlimited.value(small_series)),
    ]);
}

fn hundred_bounds() -> Vec<u32> {
    (1..=100).collect()
}

#[test]
fn each_bucket_of_a_sampled_histogram_counts_toward_the_limit() {
    let mut writer = Launch::writer().start();
    writer.map_capture("hotspot/jdk17-g1.bin");
    let config = format!("sampler.time_buckets = {:?}", hundred_bounds());
    assert_buckets_count_as_series(&config, writer.pid, "jvm_threads_current");
}

#[test]
fn each_bucket_of_a_histogram_that_a_rule_makes_counts_toward_the_limit() {
    let mut mono = Launch::mono("Joined").start();
    let counters = ["A ms", "A calls", "B ms", "B calls", "Carts"];
    let declared = counters.map(|it| format!("{it}|NumberOfItems64"));
    mono.ask(&format!("create|Joined|{}", declared.join("|")));
    for counter in counters {
        mono.ask(&format!("add|Joined|{counter}|1"));
    }
    let config = format!(
        "[[rule]]
        counter = 'Joined/* ms'
        count = 'Joined/$1 calls'
        name = 'step_duration_seconds'
        labels = {{ step = '$1' }}
        buckets = {:?}",
        hundred_bounds()
    );
    assert_buckets_count_as_series(&config, mono.pid, "mono_joined_carts");
}

/// Every series repeats its family's help and every bucket its series' labels, if nothing stops it.
#[test]
fn a_small_region_cannot_make_a_huge_scrape() {
    let text = |text: &[u8]| [&(text.len() as u32).to_le_bytes(), text].concat();
    let record = |kind: u32, body: Vec<u8>| {
        let length = (8 + body.len()).next_multiple_of(8);
        [
            &(length as u32).to_le_bytes()[..],
            &kind.to_le_bytes(),
            &body,
            &[0; 8],
        ]
        .concat()[..length]
            .to_vec()
    };
    let bounds = (0..255)
        .flat_map(|it| f64::from(it).to_le_bytes())
        .collect();
    let head = [&[3, 0, 255, 0, 0, 0, 0, 0][..], &1_f64.to_le_bytes()].concat();
    let family = [
        head,
        bounds,
        text(b"huge"),
        text(b""),
        text(&[b'h'; 1 << 20]),
        text(b""),
        text(b""),
    ];
    let mut region = fs::read(fixture("native/v1-c.bin")).unwrap()[..128].to_vec();
    region.extend(record(1, family.concat()));
    for number in 0..1500 {
        let labels = [
            1_u32.to_le_bytes().into(),
            text(b"a"),
            text(format!("{number:2000}").as_bytes()),
        ];
        region.extend(record(
            2,
            [&128_u64.to_le_bytes()[..], &[0; 257 * 8], &labels.concat()].concat(),
        ));
    }
    let length = (region.len() as u32).to_le_bytes();
    [16, 32]
        .iter()
        .for_each(|&at| region[at..at + 4].copy_from_slice(&length));
    let directory = scratch();
    fs::write(directory.path().join("shm_counters.1"), region).unwrap();
    let daemon = capped(
        "1024:",
        &format!(
            "discovery.processes = false\ndiscovery.directories = [{:?}]",
            directory.path()
        ),
    );
    let scrape = daemon.scrape();
    assert!(scrape.reasons().contains(&"too_large") && !scrape.has_prefix("huge"));
}

#[test]
fn the_soft_limit_on_descriptors_does_not_count_and_the_hard_one_is_survived() {
    alone(|| {
        let herd = Herd::new();
        let _greedy = herd.start(400, GREEDY);
        await_states(&capped("1024:", ""), [400.0, 0.0, 0.0]);
        let daemon = capped("128:128", "");
        let modest = herd.start(1, MODEST);
        await_states(&daemon, [16.0, 0.0, 385.0]);
        daemon
            .await_process(modest[0].pid)
            .assert_values(&[("shop_requests_total", 993.0)]);

        let limit = |to: &str| {
            Run::of(
                Command::new("prlimit").args([&format!("--pid={}", daemon.pid()), to]),
                "",
            )
            .ok()
        };
        limit("--nofile=8:128");
        let late = herd.start(1, MODEST);
        eventually("it has run out", || {
            daemon.log().contains("Too many open files").then_some(())
        });
        limit("--nofile=128:128");
        eventually("it has recovered", || {
            daemon.process(late[0].pid)?.get("shop_requests_total")
        });
    });
}

#[test]
fn the_tick_ring_keeps_open_at_most_an_eighth_of_the_descriptors() {
    const LIMIT: usize = 512;
    alone(|| {
        let writers = [(); 3].map(|()| {
            let mut writer = Launch::writer().start();
            writer.map_capture("hotspot/jdk17-g1.bin");
            writer.ask("threads 50");
            writer
        });
        let daemon = capped(&format!("{LIMIT}:{LIMIT}"), "sampler.tick_ring = true");
        let await_ticks = |pid| {
            let ticks = || {
                let scrape = daemon.await_process(pid);
                assert_eq!(
                    (scrape.value("shm_target_up"), scrape.reasons()),
                    (1.0, vec![])
                );
                scrape
                    .named("shm_vm_ticks_total")
                    .map(|it| it.value)
                    .sum::<f64>()
            };
            let before = ticks();
            eventually("its ring ticks", || (ticks() > before).then_some(()));
        };
        let open_stat_files = || -> HashSet<_> {
            writers.iter().for_each(|it| await_ticks(it.pid));
            let descriptors = fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap();
            let files = descriptors.filter_map(|it| fs::read_link(it.ok()?.path()).ok());
            files
                .filter(|it| it.starts_with("/proc") && it.ends_with("stat"))
                .collect()
        };
        // A file that is open only for one read is not in every listing.
        let kept = (0..3)
            .map(|_| open_stat_files())
            .reduce(|a, b| &a & &b)
            .unwrap();
        assert!(
            kept.len() <= LIMIT / 8,
            "{} stat files stay open",
            kept.len()
        );
    });
}

#[test]
fn a_reused_pid_inherits_nothing() {
    alone(|| {
        let (herd, daemon) = (Herd::new(), Daemon::start());
        let mut first = herd.start(1, 0).remove(0);
        first.ask("threads");
        daemon
            .await_process(first.pid)
            .assert_values(&[("shop_requests_total", 2_000_993.0)]);
        daemon.signal(rustix::process::Signal::STOP);
        first.kill();
        fs::write("/proc/sys/kernel/ns_last_pid", (first.pid - 1).to_string()).unwrap();
        let second = herd.start(1, 0).remove(0);
        daemon.signal(rustix::process::Signal::CONT);
        assert_eq!(second.pid, first.pid);
        let scrape = daemon.await_process(second.pid);
        scrape.assert_values(&[
            ("shop_requests_total", 993.0),
            ("shop_body_bytes_count", 3.0),
        ]);
        assert_eq!(scrape.info("slot"), None);
    });
}

#[derive(Debug)]
struct ResourceUsage {
    descriptors: usize,
    threads: usize,
    /// Without the threads' stacks.
    mappings: usize,
    heap_kib: usize,
}

#[test]
#[ignore = "slow"]
fn after_ten_thousand_processes_all_is_back_where_it_began() {
    const BATCH: usize = 100;
    /// A stack, a signal stack, and a guard page for each.
    const MAPPINGS_PER_THREAD: usize = 4;
    /// When full, glibc's cache for one thread holds 7 chunks of each of 64 sizes, up to 1 KiB.
    const CACHE_KIB_PER_THREAD: usize = 240;
    alone(|| {
        let daemon = Daemon::start();
        let herd = Herd::new();
        let await_up = |count: usize| {
            let line = format!("shm_exporter_targets{{state=\"up\"}} {count}\n");
            eventually("it has caught up", || {
                daemon
                    .get("/metrics", &[])
                    .text()
                    .contains(&line)
                    .then_some(())
            });
        };
        let read = |name| fs::read_to_string(format!("/proc/{}/{name}", daemon.pid())).unwrap();
        let churn = |batches| {
            for _ in 0..batches {
                let mut programs = herd.start(BATCH, 0);
                await_up(BATCH);
                programs.iter_mut().step_by(2).for_each(Program::kill);
            }
            await_up(0);
            eventually("the sampler has let go", || {
                (!read("maps").contains("shm_counters")).then_some(())
            });
            // The heap is trimmed in two passes.
            (0..2).for_each(|_| daemon.await_pass());
            // One may be caught in the middle of a pass.
            let descriptors = (0..10)
                .map(|_| daemon.scrape().value("shm_exporter_open_fds") as usize)
                .min()
                .unwrap();
            let threads = daemon.kernel_count("status", "Threads");
            ResourceUsage {
                descriptors,
                threads,
                mappings: read("maps").lines().count() - MAPPINGS_PER_THREAD * threads,
                heap_kib: daemon.kernel_count("status", "RssAnon"),
            }
        };
        // The allocator's caches pin a few pages, and more as they fill up during the first few thousand.
        let (first, before) = (churn(2), churn(5_000 / BATCH));
        let after = churn(10_000 / BATCH);
        println!("{first:?} {before:?} {after:?}");
        assert_eq!(after.descriptors, first.descriptors);
        assert!(after.mappings <= first.mappings + 2);
        // The pools start a thread when two calls happen to overlap, and keep it. A leak of one for
        // each batch would be far more than this.
        assert!(after.threads <= first.threads + 4);
        assert!(after.heap_kib < first.heap_kib + 2048);
        // A thread that started late is still filling its cache. Apart from that, one leaked
        // allocation for each process would be more than this.
        let new_caches = CACHE_KIB_PER_THREAD * after.threads.saturating_sub(first.threads);
        assert!(after.heap_kib < before.heap_kib + new_caches + 300);
    });
}
