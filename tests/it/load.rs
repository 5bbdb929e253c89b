//! Large targets and slow clients keep within `limits.memory`, and a JVM beside them is unharmed.
//!
//! Memory is as the kernel counts it. Work is counted in bytes read, since time is noisy.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;

use crate::support::*;

const MIB: usize = 1 << 20;

/// Listed directories, of which the first has a JVM's region.
struct Host {
    root: tempfile::TempDir,
    directories: Vec<PathBuf>,
}

impl Host {
    fn new() -> Self {
        let root = scratch();
        let regions = root.path().join("regions");
        fs::create_dir(&regions).unwrap();
        fs::copy(fixture("hotspot/jdk17-g1.bin"), regions.join("jvm")).unwrap();
        let directories = vec![regions];
        Self { root, directories }
    }

    fn with_regions(self, count: usize, series: usize, families: usize) -> Self {
        for number in 0..count {
            self.add_region(&format!("big{number}"), series, families);
        }
        self
    }

    fn add_region(&self, name: &str, series: usize, families: usize) -> PathBuf {
        let input = LargeInput {
            name,
            series,
            families,
        };
        input.write_region(&self.directories[0])
    }

    fn with_pools(mut self, count: usize, series: usize, families: usize, workers: usize) -> Self {
        for number in 0..count {
            let input = LargeInput {
                name: &format!("pool{number}"),
                series,
                families,
            };
            let pool = input.write_pool(self.root.path(), workers);
            self.directories.push(pool);
        }
        self
    }

    fn config(&self, rest: &str) -> String {
        let directories = &self.directories;
        format!(
            "discovery = {{ processes = false, interval = '100ms', directories = {directories:?} }}\n{rest}"
        )
    }

    /// Returns once the daemon serves `series` of the large inputs.
    fn serve(&self, config: &str, series: usize) -> Daemon {
        let daemon = Daemon::with_config(&self.config(config));
        eventually("the large inputs have settled", || {
            let targets = daemon.get("/api/targets", &[PATIENT]).text();
            (!targets.contains("\"starting\"") && served(&daemon) == series).then_some(())
        });
        // The heap is trimmed in two passes.
        (0..2).for_each(|_| daemon.await_pass());
        daemon
    }
}

const PATIENT: (&str, &str) = ("x-prometheus-scrape-timeout-seconds", "100");

/// Scrapes, checks the JVM, and returns how many series the large inputs have.
#[track_caller]
fn served(daemon: &Daemon) -> usize {
    let body = daemon.get("/metrics", &[PATIENT]).text();
    for line in [
        "shm_target_up{process_name=\"Probe\"} 1",
        "jvm_threads_current{process_name=\"Probe\"} 9",
    ] {
        assert!(body.lines().any(|it| it == line), "no {line}");
    }
    body.matches(",k=\"").count()
}

fn resident(daemon: &Daemon) -> usize {
    daemon.kernel_count("status", "VmRSS") << 10
}

fn peak(daemon: &Daemon) -> usize {
    daemon.kernel_count("status", "VmHWM") << 10
}

/// What a daemon that serves only the JVM has.
fn baseline() -> usize {
    resident(&Host::new().serve("", 0))
}

fn own(daemon: &Daemon) -> Scrape {
    let reply = daemon.get("/metrics?target=~exporter", &[PATIENT]);
    Scrape::parse("text", &reply.text())
}

#[test]
fn a_series_takes_at_most_300_bytes_and_one_of_python_500_and_a_rule_adds_little() {
    const SERIES: usize = 60_000;
    let baseline = baseline();
    let each = |host: &Host, config| (resident(&host.serve(config, SERIES)) - baseline) / SERIES;
    let native = Host::new().with_regions(2, SERIES / 2, 50);
    let rule = "[[rule]]\nseries = '*'\ntarget.name = 'big*'\nlabels.team = 'a'\nhelp = 'From $0.'";
    let (plain, ruled) = (each(&native, ""), each(&native, rule));
    let python = each(&Host::new().with_pools(2, SERIES / 2, 50, 1), "");
    assert!(
        plain <= 300 && ruled <= plain + 60 && python <= 500,
        "{plain} {ruled} {python}"
    );
}

#[test]
fn series_that_are_left_out_or_refused_take_next_to_no_memory() {
    let baseline = baseline();
    let host = Host::new().with_regions(3, 30_000, 1);
    let host = host.with_pools(2, 30_000, 1, 1);
    for limit in ["series_per_target = 1000", "series = 1000"] {
        let daemon = host.serve(&format!("limits.{limit}"), 0);
        // Served, the 150,000 series would take 30 MiB.
        let [now, peak] =
            [resident(&daemon), peak(&daemon)].map(|it| it.saturating_sub(baseline) / MIB);
        assert!(now <= 6 && peak <= 24, "{limit}: {now} and {peak} MiB");
    }
}

#[test]
fn each_further_worker_of_a_pool_takes_a_few_bytes_for_a_series() {
    let with = |workers| resident(&Host::new().with_pools(1, 2000, 1, workers).serve("", 2000));
    let each = with(101).saturating_sub(with(1)) / (100 * 2000);
    assert!(each <= 20, "{each}");
}

#[test]
fn near_the_memory_limit_the_greediest_give_way_and_come_back_and_that_shows() {
    // A debug build has more code than a release, which the limit must leave room for.
    let limit = baseline().next_multiple_of(MIB) + 36 * MIB;
    let host = Host::new().with_regions(12, 30_000, 50);
    host.add_region("modest", 10, 1);
    let config = host.config(&format!("limits.memory = '{}MiB'", limit / MIB));
    let daemon = Daemon::with_config(&config);
    let (series, own) = (served(&daemon), own(&daemon));
    let limited = own.value("shm_exporter_limited_targets{memory}") as usize;
    assert_eq!(series, 10 + (12 - limited) * 30_000);
    assert!((1..12).contains(&limited) && peak(&daemon) <= limit);
    assert_eq!(own.value("shm_exporter_memory_limit_bytes"), limit as f64);

    let file = host.root.path().join("config.toml");
    fs::write(&file, config).unwrap();
    let listing = exporter("list --config", &[&file]).ok();
    assert!(listing.contains("raise limits.memory"), "{listing}");
    daemon.write_config(&host.config(""));
    daemon.signal(rustix::process::Signal::HUP);
    eventually("all are back", || {
        (served(&daemon) == 360_010).then_some(())
    });
}

#[test]
fn ended_targets_that_no_push_takes_are_bounded_and_their_loss_is_counted() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap();
    let (host, address) = (Host::new(), closed.local_addr().unwrap());
    let config = format!("limits.memory = '80MiB'\notlp.endpoint = 'http://{address}'");
    let daemon = host.serve(&config, 0);
    let run_jobs = |numbers: std::ops::Range<usize>| {
        for number in numbers {
            let region = host.add_region(&format!("job{number}"), 15_000, 1);
            eventually("it is served", || (served(&daemon) > 0).then_some(()));
            fs::remove_file(region).unwrap();
            eventually("it is gone", || (served(&daemon) == 0).then_some(()));
        }
        (0..2).for_each(|_| daemon.await_pass());
        resident(&daemon)
    };
    let (before, after) = (run_jobs(0..4), run_jobs(4..14));
    assert!(after < before + 3 * MIB, "{before} {after}");
    assert!(own(&daemon).value("shm_exporter_otlp_lost_targets_total") >= 10.0);
}

#[test]
fn clients_that_stop_reading_hold_only_their_share() {
    let host = Host::new().with_regions(1, 60_000, 50);
    // The label makes the page larger than the kernel's buffers for a connection.
    let config = format!(
        "limits.memory = '96MiB'\n[[target]]\nmatch.name = 'big*'\nlabels.a = '{}'",
        "x".repeat(200)
    );
    let daemon = host.serve(&config, 60_000);
    let before = resident(&daemon);
    let stall = |_| {
        let mut client = TcpStream::connect(&daemon.address).unwrap();
        client.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
        client.read_exact(&mut [0]).unwrap();
        client
    };
    let _clients = Vec::from_iter((0..30).map(stall));
    assert!(resident(&daemon) < before + 10 * MIB);
    assert_eq!(served(&daemon), 60_000);
}

#[test]
fn a_scrape_of_one_target_does_no_work_for_busy_regions_with_many_rules() {
    let host = Host::new();
    let regions = ["big0", "big1"].map(|name| host.add_region(name, 20_000, 50));
    let rule = |it| format!("[[rule]]\nseries = '*_other{it}_*'\naction = 'drop'\n");
    let daemon = host.serve(&String::from_iter((0..100).map(rule)), 40_000);
    let before = daemon.kernel_count("io", "rchar");
    for count in 1..9 {
        regions.iter().for_each(|it| announce_change(it, count));
        assert_eq!(daemon.get("/metrics?target=Probe", &[]).status, 200);
    }
    let size = fs::metadata(&regions[0]).unwrap().len() as usize;
    assert!(daemon.kernel_count("io", "rchar") - before < size);
    assert_eq!(served(&daemon), 40_000);
}

#[test]
fn the_sampler_parses_no_large_region_however_often_it_changes() {
    let host = Host::new();
    let input = LargeInput {
        name: "busy",
        series: 2000,
        families: 50,
    };
    let region = input.write_sampled_region(&host.directories[0]);
    let daemon = host.serve("", 2000);
    let before = daemon.kernel_count("io", "rchar");
    for count in 1..20 {
        announce_change(&region, count);
        daemon.await_pass();
    }
    let size = fs::metadata(&region).unwrap().len() as usize;
    assert!(daemon.kernel_count("io", "rchar") - before < size);
    assert_eq!(served(&daemon), 2000);
}
