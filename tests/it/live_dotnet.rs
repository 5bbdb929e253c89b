//! .NET 8, 9 and 10 against their own readings. `scripts/install-runtimes` installs them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;
use std::time::Instant;

use rustix::process::Signal;

use crate::support::dotnet::{SETTINGS, compile, dotnet_root, libraries_of, only_entry};
use crate::support::*;

const RELEASES: [u32; 3] = [8, 9, 10];
const WORKSTATION: &str = "DOTNET_gcServer=0";
const SERVER: &str = "DOTNET_gcServer=1 DOTNET_GCDynamicAdaptationMode=0";
const DATAS: &str = "DOTNET_gcServer=1 DOTNET_GCDynamicAdaptationMode=1";
const ALLOCATED: &str = "dotnet_gc_heap_total_allocated_bytes_total";
const CONTENTIONS: &str = "dotnet_monitor_lock_contentions_total";

type Readings = BTreeMap<String, f64>;

/// Runs a command of `Runtime.cs`, and returns the runtime's readings under the names of our series.
fn ask(program: &mut Program, command: &str) -> Readings {
    let mut names = vec![
        "assembly_count".to_owned(),
        "gc_last_collection_memory_committed_size_bytes".into(),
    ];
    for generation in ["gen0", "gen1", "gen2", "loh", "poh"] {
        names.extend(
            ["", "fragmentation_"]
                .map(|it| format!("gc_last_collection_heap_{it}size_bytes{{{generation}}}")),
        );
    }
    let others = "thread_pool_thread_count thread_pool_queue_length timer_count process_cpu_count \
        gc_collections_total{gen0} gc_collections_total{gen1} gc_collections_total{gen2} gc_pause_time_seconds_total \
        exceptions_total monitor_lock_contentions_total thread_pool_work_item_count_total gc_heap_total_allocated_bytes_total \
        jit_compiled_methods_total jit_compiled_il_size_bytes_total jit_compilation_time_seconds_total";
    names.extend(others.split(' ').map(String::from));
    let values = Vec::from_iter(
        program
            .ask(command)
            .split(' ')
            .map(|it| it.parse::<f64>().unwrap()),
    );
    assert_eq!(names.len(), values.len());
    let readings = names.into_iter().zip(values).filter(|it| it.1 >= 0.0);
    let in_our_units = |(name, value): (String, f64)| {
        (
            format!("dotnet_{name}"),
            if name.contains("seconds") {
                value / 1e7
            } else {
                value
            },
        )
    };
    readings.map(in_our_units).collect()
}

/// The runtime compiles and retires threads in the background, so only a scrape between two equal readings is judged.
#[track_caller]
fn assert_agrees(daemon: &Daemon, program: &mut Program, variables: &str) -> Scrape {
    let (truth, scrape) = eventually("the program is at rest", || {
        let before = ask(program, "read");
        let scrape = daemon.process(program.pid)?;
        (ask(program, "read") == before).then_some((before, scrape))
    });
    assert_eq!(scrape.reasons(), [""; 0]);
    let mut found = Readings::from_iter(truth.keys().map(|it| (it.clone(), scrape.value(it))));
    // The runtime's own total leaves out the heaps that DATAS has retired.
    if variables == DATAS && found[ALLOCATED] > truth[ALLOCATED] {
        found.insert(ALLOCATED.into(), truth[ALLOCATED]);
    }
    assert_eq!(found, truth, "{variables}");
    assert_eq!(
        scrape.has_prefix("dotnet_gc_last"),
        truth.keys().any(|it| it.starts_with("dotnet_gc_last"))
    );
    scrape
}

#[test]
#[ignore = "needs scripts/install-runtimes"]
fn at_rest_starved_and_stopped_every_series_is_the_runtimes_own() {
    let daemon = Daemon::start();
    let other_collector = "DOTNET_GCName=libclrgc.so DOTNET_EnableDiagnostics=0";
    for (release, variables) in RELEASES
        .into_iter()
        .flat_map(|it| [WORKSTATION, SERVER, DATAS, other_collector].map(|with| (it, with)))
    {
        let mut program = Launch::dotnet(release, "Resting", variables).start();
        let fresh = assert_agrees(&daemon, &mut program, variables);
        let version = program.ask("version");
        let info = ["process_name", "source", "version"].map(|it| fresh.info(it).unwrap());
        assert_eq!(info, ["Resting", "dotnet", &version]);
        for command in [
            "keep 20",
            "garbage 300",
            "gc 1",
            "gc 2",
            "throw 7",
            "contend 4",
            "work 50",
            "timers 9",
            "assemblies 3",
            "starve 100",
        ] {
            ask(&mut program, command);
        }
        let starved = assert_agrees(&daemon, &mut program, variables);
        assert!(starved.value("dotnet_thread_pool_queue_length") >= 200.0);
        let collections: f64 = starved
            .named("dotnet_gc_collections_total")
            .map(|it| it.value)
            .sum();
        starved.assert_values(&[
            ("dotnet_gc_pause_duration_seconds_count", collections),
            (
                "dotnet_gc_pause_duration_seconds_sum",
                starved.value("dotnet_gc_pause_time_seconds_total"),
            ),
            ("dotnet_gc_pause_in_progress_seconds", 0.0),
        ]);

        program.freeze();
        let stopped = daemon.await_process(program.pid);
        program.signal(Signal::CONT);
        for series in [
            CONTENTIONS,
            "dotnet_thread_pool_queue_length",
            "dotnet_timer_count",
        ] {
            assert_eq!(stopped.value(series), starved.value(series));
        }
        let usage = Vec::from_iter(
            program
                .ask("usage")
                .split(' ')
                .map(|it| it.parse::<f64>().unwrap()),
        );
        for (mode, ticks) in [("user", usage[0]), ("system", usage[1])] {
            let behind = ticks / 1e7
                - stopped.value(&format!("dotnet_process_cpu_time_seconds_total{{{mode}}}"));
            assert!((-0.011..0.3).contains(&behind), "{mode}: {behind}");
        }
        assert!(
            (0.8..1.05)
                .contains(&(stopped.value("dotnet_process_memory_working_set_bytes") / usage[2]))
        );
    }
}

/// The `dotnet_*` series of one scrape, without the strict parser, which would take most of the time.
fn quick_scrape(daemon: &Daemon, name: &str) -> Readings {
    let body = daemon.get("/metrics", &[]).text();
    let lines = body
        .lines()
        .filter(|it| it.starts_with("dotnet_") && it.contains(name) && !it.contains("_bucket"));
    let reading = |line: &str| {
        let (series, value) = line.rsplit_once("\"} ").unwrap();
        let (family, last_label) = (
            series.split('{').next().unwrap(),
            series.rsplit('"').next().unwrap(),
        );
        let has_own_label = series.contains("gc_heap_generation") || series.contains("cpu_mode");
        (
            if has_own_label {
                format!("{family}{{{last_label}}}")
            } else {
                family.into()
            },
            value.parse().unwrap(),
        )
    };
    lines.map(reading).collect()
}

#[test]
#[ignore = "needs scripts/install-runtimes"]
fn under_constant_collection_no_total_falls_and_each_lies_between_the_runtimes_readings() {
    // The seven cases together take over ten thousand.
    const SCRAPES: usize = 1_500;
    let daemon = Daemon::with_config(
        "discovery.interval = '100ms'\ntarget = [{ match.name = 'Loaded', action = 'include' }]",
    );
    let cases = RELEASES
        .into_iter()
        .flat_map(|it| [(it, WORKSTATION), (it, SERVER)])
        .chain([(10, DATAS)]);
    for (release, variables) in cases {
        let mut program = Launch::dotnet(release, "Loaded", variables).start();
        daemon.await_process(program.pid);
        ask(&mut program, "load 2");
        let (mut highest, mut complete) = (Readings::new(), 0);
        for turn in 0..SCRAPES {
            let before = (turn % 50 == 0).then(|| ask(&mut program, "read"));
            let found = quick_scrape(&daemon, "Loaded");
            complete += usize::from(found.contains_key("dotnet_thread_pool_work_item_count_total"));
            let truth = before.map(|it| (it, ask(&mut program, "read")));
            for (name, &value) in found.iter().filter(|it| it.0.contains("_total")) {
                let context = format!("{name} on {release} with {variables}");
                assert!(
                    highest.insert(name.clone(), value) <= Some(value),
                    "{context} fell"
                );
                let Some((low, high)) = truth
                    .as_ref()
                    .and_then(|it| it.0.get(name).zip(it.1.get(name)))
                else {
                    continue;
                };
                // Sums over threads are not atomic, in the runtime or here. The program also reads its counts one by one.
                let slack = match name.as_str() {
                    ALLOCATED if variables == DATAS => continue,
                    ALLOCATED => 100_000.0,
                    CONTENTIONS => 3.0,
                    _ if name.contains("collections") || name.contains("exceptions") => 2.0,
                    _ => 0.0,
                };
                assert!(
                    (low - slack..=high + slack).contains(&value),
                    "{context}: {value} is not in {low}..{high}"
                );
            }
        }
        let collections = highest["dotnet_gc_collections_total{gen2}"];
        assert!(
            complete > SCRAPES * 9 / 10 && collections > 20.0,
            "{complete} {collections}"
        );
        ask(&mut program, "release");
    }
}

#[test]
#[ignore = "needs scripts/install-runtimes"]
fn allocation_is_still_counted_after_datas_has_retired_a_heap() {
    const MIB: f64 = 1024.0 * 1024.0;
    let daemon = Daemon::start();
    let mut program = Launch::dotnet(10, "Adapting", DATAS).start();
    daemon.await_process(program.pid);
    ask(&mut program, "load 2");
    eventually("it has allocated much", || {
        daemon
            .process(program.pid)?
            .get(ALLOCATED)
            .filter(|&it| it > 3000.0 * MIB)
    });
    ask(&mut program, "release");
    let (before, mut sent) = (daemon.await_process(program.pid).value(ALLOCATED), 0.0);
    for _ in 0..100 {
        ask(&mut program, "garbage 5");
        sent += 5.0 * MIB;
    }
    let grown = daemon.await_process(program.pid).value(ALLOCATED) - before;
    assert!(
        (sent..sent + 20.0 * MIB).contains(&grown),
        "{grown} of {sent}"
    );
}

#[test]
#[ignore = "needs scripts/install-runtimes"]
fn a_process_that_is_stopped_in_a_collection_shows_the_pause_and_withholds_what_may_be_moving() {
    let daemon = Daemon::start();
    for (release, variables) in [(8, WORKSTATION), (9, SERVER), (10, WORKSTATION)] {
        let mut program = Launch::dotnet(release, "Pausing", variables).start();
        ask(&mut program, "chain 8");
        let in_pause = |it: &Scrape| {
            it.get("dotnet_gc_pause_in_progress_seconds")
                .filter(|&it| it > 0.0)
        };
        let asked = eventually("it is stopped in a pause", || {
            program.signal(Signal::CONT);
            ask(&mut program, "gc-later 50");
            let asked = Instant::now();
            std::thread::sleep(std::time::Duration::from_millis(70));
            program.freeze();
            in_pause(&daemon.process(program.pid)?).map(|_| asked)
        });
        let scrape = eventually("the pause has lasted", || {
            daemon
                .process(program.pid)
                .filter(|it| in_pause(it) > Some(0.5))
        });
        assert!(in_pause(&scrape).unwrap() < asked.elapsed().as_secs_f64());
        assert_eq!(scrape.reasons(), ["collecting"]);
        assert!(scrape.value(ALLOCATED) > 1e8 && !scrape.has_prefix("dotnet_thread_pool"));
    }
}

#[test]
#[ignore = "needs scripts/install-runtimes"]
fn every_way_to_publish_a_program_is_found_and_named_in_a_container_too() {
    let (daemon, directory) = (Daemon::start(), scratch());
    let host_model = only_entry(&dotnet_root(10).join("sdk")).join("Microsoft.NET.HostModel.dll");
    for (name, content) in [
        (
            "Package.dll",
            &*compile(&project("tests/programs/Package.cs"), 10, Some(&host_model)),
        ),
        (
            "Microsoft.NET.HostModel.dll",
            &fs::read(&host_model).unwrap(),
        ),
        ("Package.runtimeconfig.json", SETTINGS.as_bytes()),
        ("Packed.runtimeconfig.json", SETTINGS.as_bytes()),
        ("Packed.dll", &build::DOTNET),
    ] {
        fs::write(directory.path().join(name), content).unwrap();
    }
    let hosts = only_entry(&dotnet_root(10).join("packs/Microsoft.NETCore.App.Host.linux-x64"))
        .join("runtimes/linux-x64/native");
    let mut package = Command::new(dotnet_root(10).join("dotnet"));
    package
        .arg("Package.dll")
        .args([hosts, libraries_of(10)])
        .args(["./Packed.dll", "."]);
    Run::of(package.current_dir(&directory), "").ok();
    fs::rename(
        directory.path().join("apphost/Packed"),
        directory.path().join("apphost/renamed"),
    )
    .unwrap();
    for executable in [
        "apphost/renamed",
        "self-contained/Packed",
        "single-file/Packed",
        "self-contained-single-file/Packed",
    ] {
        let variables = format!(
            "DOTNET_ROOT={} DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_EnableDiagnostics=0",
            dotnet_root(10).display()
        );
        let line = format!(
            "env {variables} {} EXAMPLE-2",
            directory.path().join(executable).display()
        );
        let mut program = Launch::new(&line).contained("").start();
        ask(&mut program, "gc 2");
        assert_eq!(
            assert_agrees(&daemon, &mut program, "").info("process_name"),
            Some("Packed"),
            "{executable}"
        );
    }
}

#[test]
#[ignore = "needs scripts/install-runtimes"]
fn a_push_has_the_instruments_of_the_runtimes_own_meter() {
    let mut receiver = Receiver::start(&[]);
    let mut program = Launch::dotnet(10, "Pushed", "").start();
    ask(&mut program, "gc 2");
    let expected = BTreeSet::from_iter(program.ask("instruments").split(' ').map(String::from));
    let _daemon = Daemon::with_config(&format!(
        "otlp = {{ endpoint = 'http://{}', interval = '1s' }}",
        receiver.address("http")
    ));
    let pushed = receiver.next_push_of("Pushed");
    let describe = |it: &Point| {
        let attributes = String::from_iter(
            it.attributes
                .iter()
                .map(|(key, value)| format!("{key}={value}")),
        );
        format!("{}|{}|{attributes}", it.name, it.unit)
    };
    assert_eq!(
        BTreeSet::from_iter(
            pushed
                .points
                .iter()
                .filter(|it| it.name.starts_with("dotnet."))
                .map(describe)
        ),
        expected
    );
    assert_eq!(pushed.attributes["process.runtime.name"], ".NET");
}

#[test]
#[ignore = "needs scripts/install-runtimes"]
fn a_release_that_is_unknown_or_not_what_it_says_is_reported_and_never_guessed_at() {
    let (daemon, root) = (Daemon::start(), scratch());
    Run::of(
        Command::new("cp")
            .arg("-rT")
            .args([&dotnet_root(9), root.path()]),
        "",
    )
    .ok();
    let library =
        only_entry(&root.path().join("shared/Microsoft.NETCore.App")).join("libcoreclr.so");
    let original = fs::read(&library).unwrap();
    let at = original
        .windows(13)
        .position(|it| it == b"@(#)Version 9")
        .unwrap()
        + 12;
    for (major, cause) in [(b'7', "this is .NET 7.0."), (b'8', "cannot be read")] {
        fs::write(
            &library,
            [&original[..at], &[major], &original[at + 1..]].concat(),
        )
        .unwrap();
        let launch = Launch::new(&format!("{}/dotnet Odd.dll", root.path().display()))
            .with_file("Odd.dll", &build::DOTNET);
        let program = launch
            .with_file("Odd.runtimeconfig.json", SETTINGS.as_bytes())
            .start();
        let scrape = eventually("it is reported", || {
            daemon
                .process(program.pid)
                .filter(|it| it.reasons() == ["unknown_version"])
        });
        assert!(scrape.value("shm_target_up") == 0.0 && !scrape.has_prefix("dotnet_"));
        assert!(daemon.log().contains(cause));
    }
}

#[test]
#[ignore = "needs scripts/install-runtimes"]
fn without_its_memory_a_process_is_left_out_with_a_hint_and_raises_no_alert() {
    let program = Launch::dotnet(8, "Closed", "").start();
    let pid = program.pid.to_string();
    let unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"];
    for (through, config, hint) in [
        (&["env"][..], "discovery.read_memory = false", "read_memory"),
        (&unprivileged, "", "CAP_SYS_PTRACE"),
    ] {
        let mut list = Command::new(through[0]);
        list.args(&through[1..])
            .args([binary(), "list", "--pid", &pid, "--config", "/dev/stdin"]);
        let listed = Run::of(&mut list, config).ok();
        assert!(
            listed.contains("excluded") && listed.contains("Closed") && listed.contains(hint),
            "{listed}"
        );
    }
}

#[test]
#[ignore = "needs scripts/install-runtimes"]
fn its_row_of_the_dashboard_has_data() {
    let (daemon, mut program) = (Daemon::start(), Launch::dotnet(10, "Graphed", "").start());
    let prometheus = crate::prometheus::Prometheus::scraping(&daemon.address, false);
    crate::deployment::assert_dashboard_has_data(&prometheus, Some("dotnet_"), || {
        drop(ask(&mut program, "gc 0"))
    });
}
