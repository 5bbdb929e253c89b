//! Programs that publish through `shm-counters`, in each language.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use shm_counters::Metric;

use crate::support::build::C_PRODUCER;
use crate::support::*;

const BINDING: [&str; 2] = [
    "crates/shm-counters/dotnet/ShmCounters.cs",
    "tests/programs/Ported.cs",
];

/// Its region is in its working directory, and its messages in `errors` there.
fn c_producer(binary: &[u8], variables: &str) -> Launch {
    let script = format!(
        "cp built shop; chmod +x shop; SHM_COUNTERS_DIR=. {variables} exec ./shop 2>errors"
    );
    Launch::new("")
        .with_file("built", binary)
        .through(&["sh", "-ec", &script])
}

fn regions(directory: &Path) -> Vec<PathBuf> {
    let paths = directory.read_dir().unwrap().map(|it| it.unwrap().path());
    paths
        .filter(|it| it.to_str().unwrap().contains("/shm_counters."))
        .collect()
}

fn errors(program: &Program) -> Vec<String> {
    let text = fs::read_to_string(program.directory().join("errors")).unwrap();
    text.lines().map(Into::into).collect()
}

#[track_caller]
fn assert_is_what_the_c_program_wrote(scrape: &Scrape) {
    scrape.assert_values(&[
        ("shop_requests_total{/cart}", 993.0),
        ("shop_busy_seconds_total", 1.5),
        ("shop_queue_depth{a\"b\n}", -2.25),
        ("shop_body_bytes_sum", 1110.0),
        ("web_wait_seconds_sum{eu}", 3.0),
        ("web_wait_seconds_count{eu}", 2.0),
        ("shm_target_up", 1.0),
        ("exported_shm_target_up", 0.0),
    ]);
    assert_eq!(
        scrape.buckets("shop_body_bytes"),
        [(10.0, 1.0), (100.0, 1.0), (f64::INFINITY, 1.0)]
    );
    let depth = scrape.named("shop_queue_depth").next().unwrap();
    assert!(depth.labels.contains_key("exported_pod"));
    assert_eq!(
        (&*depth.help, scrape.info("process_name")),
        ("Say 'how' many.", Some("shop"))
    );
}

/// The file was written by `producer.c`, and must open in every release.
#[test]
fn version_1_of_the_format_stays_readable() {
    assert_is_what_the_c_program_wrote(&dump(&fixture("native/v1-c.bin")));
    let ported = dump(&fixture("native/v1-dotnet.bin"));
    assert_is_what_the_csharp_program_wrote(&ported);
    let raw = exporter("dump --raw", &[&fixture("native/v1-c.bin")]).ok();
    assert!(
        raw.contains("shop_body=[1,1,1,1110.0]\n")
            && raw.contains("Web/Wait{instance_name=\"eu\"}=3000000000\n")
    );
}

#[test]
fn the_library_still_writes_the_bytes_of_version_1() {
    let program = c_producer(&C_PRODUCER, "SHM_COUNTERS_SIZE=4096").start();
    let mut written = fs::read(&regions(program.directory())[0]).unwrap();
    let golden = fs::read(fixture("native/v1-c.bin")).unwrap();
    let pid_and_time = 20..32;
    written[pid_and_time.clone()].copy_from_slice(&golden[pid_and_time]);
    assert_eq!(written, golden);
}

/// It follows `docs/region-format.md` and uses none of our code.
#[test]
fn the_example_in_the_specification_works() {
    let page = fs::read_to_string(project("docs/region-format.md")).unwrap();
    let example = page
        .split("```python\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let script = format!(
        "{example}\nprint('ready', flush=True)\nimport sys; sys.stdin.read(); os.remove(path)"
    );
    let program = Launch::new("/usr/bin/python3 example.py")
        .with_file("example.py", script.as_bytes())
        .start();
    Daemon::start()
        .await_process(program.pid)
        .assert_values(&[("jobs_total{mail}", 42.0)]);
}

#[test]
fn c_programs_arrive_exactly_through_threads_and_a_fork() {
    let daemon = Daemon::start();
    for binary in [&C_PRODUCER, &build::c_producer("libshm_counters.so")] {
        let mut program = c_producer(binary, "").start();
        assert_is_what_the_c_program_wrote(&daemon.await_process(program.pid));
        program.ask("threads");
        program.ask("fork");
        let scrape = daemon.await_process(program.pid);
        scrape.assert_values(&[
            ("shop_requests_total", 2_000_993.0),
            ("shop_body_bytes_count", 2_000_003.0),
            ("shop_body_bytes_sum", 128_001_110.0),
        ]);
        assert!(!scrape.has_prefix("shop_numbered") && scrape.has_prefix("process_cpu"));
        assert_eq!(
            (regions(program.directory()).len(), errors(&program)),
            (1, vec![])
        );
        program.finish();
        assert_eq!(regions(program.directory()), [""; 0].map(PathBuf::from));
    }
}

#[test]
fn a_rust_program_arrives_exactly() {
    const ROLE: &str = "PLAY_THE_PRODUCER";
    if std::env::var_os(ROLE).is_some() {
        let jobs = Metric::new("jobs").label("queue", "mail").counter();
        let waits = Metric::new("wait").unit("seconds").timer(&[0.001, 0.01]);
        let work = || {
            (0..100_000).for_each(|_| (jobs.increment(), waits.observe(Duration::from_millis(1))).0)
        };
        std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(work))));
        Metric::new("jobs_total")
            .label("queue", "mail")
            .counter()
            .add(1);
        Metric::new("shm_vm").gauge().set(f64::MAX);
        println!("\nready");
        return std::io::stdin().lines().for_each(drop);
    }
    let myself = std::env::current_exe().unwrap();
    let line = format!(
        "env {ROLE}=1 {} --nocapture a_rust_program_arrives_exactly",
        myself.display()
    );
    let program = Launch::new(&line).start();
    let scrape = Daemon::start().await_process(program.pid);
    scrape.assert_values(&[
        ("jobs_total{mail}", 800_001.0),
        ("wait_seconds_sum", 800.0),
        ("shm_vm", f64::MAX),
    ]);
    assert_eq!(
        scrape.buckets("wait_seconds"),
        [(0.001, 8e5), (0.01, 0.0), (f64::INFINITY, 0.0)]
    );
}

#[test]
fn a_producer_killed_while_it_appends_leaves_a_sound_file_that_the_next_removes() {
    let directory = scratch();
    let variables = format!(
        "SHM_COUNTERS_DIR={} SHM_COUNTERS_SIZE=2000000",
        directory.path().display()
    );
    let bystander = c_producer(&C_PRODUCER, &variables).contained("").start();
    let [living] = &regions(directory.path())[..] else {
        panic!()
    };
    for millis in 0..10 {
        let mut program = c_producer(&C_PRODUCER, &variables).start();
        program.ask("append");
        std::thread::sleep(Duration::from_millis(millis));
        program.kill();
        let mut left = regions(directory.path());
        assert_eq!(left.len(), 2);
        left.retain(|it| it != living);
        let scrape = dump(&left[0]);
        assert_is_what_the_c_program_wrote(&scrape);
        let numbered = scrape.named("shop_numbered_total");
        assert!(
            numbered
                .filter(|it| it.labels["number"] != it.value.to_string())
                .count()
                <= 1
        );
    }
    drop(bystander);
}

#[test]
fn a_full_region_or_a_mistake_drops_series_counts_them_and_says_so_once() {
    let mut program = c_producer(&C_PRODUCER, "SHM_COUNTERS_SIZE=8192").start();
    let daemon = Daemon::start();
    daemon.await_process(program.pid);
    for command in ["misuse", "flood", "misuse"] {
        program.ask(command);
    }
    let scrape = daemon.await_process(program.pid);
    assert_is_what_the_c_program_wrote(&scrape);
    let kept = scrape
        .named("shop_numbered_total")
        .filter(|it| it.value == 2.0)
        .count();
    assert!(kept > 100);
    assert_eq!(
        scrape.value("shm_counters_dropped_series_total"),
        (1003 - kept) as f64
    );
    assert_eq!(scrape.reasons(), ["overflow"]);
    let [mistake, full] = &errors(&program)[..] else {
        panic!()
    };
    assert!(mistake.contains("give it a name") && full.contains("raise SHM_COUNTERS_SIZE"));
}

#[test]
fn what_a_program_prints_to_a_closed_stream_does_not_reach_its_region() {
    let script = "cp built shop; chmod +x shop; echo ready; SHM_COUNTERS_DIR=. exec ./shop >&-";
    let mut program = Launch::new("")
        .with_file("built", &C_PRODUCER)
        .through(&["sh", "-ec", script])
        .start();
    program.tell("forge");
    let daemon = Daemon::start();
    eventually("it has gone on", || {
        daemon.process(program.pid)?.get("shop_long")
    });
}

#[test]
fn without_a_region_the_program_runs_on_with_one_message() {
    for setup in [
        "mount -o remount,ro /dev/shm",
        "mount -o remount,size=8k /dev/shm",
    ] {
        let launch = c_producer(&C_PRODUCER, "SHM_COUNTERS_DIR=").contained(setup);
        assert_runs_on(launch.start(), "cannot make a region in \"/dev/shm\"");
    }
    let script = "cp built shop; chmod +x shop; ulimit -f 8; exec ./shop 2>errors";
    let limited = Launch::new("")
        .with_file("built", &C_PRODUCER)
        .through(&["sh", "-ec", script]);
    assert_runs_on(limited.start(), "file too large");
}

fn assert_runs_on(mut program: Program, expected: &str) {
    assert_eq!([program.ask("threads"), program.ask("flood")], ["done"; 2]);
    let messages = errors(&program);
    assert!(
        messages.len() == 1 && messages[0].contains(expected),
        "{messages:?}"
    );
}

#[track_caller]
fn assert_is_what_the_csharp_program_wrote(scrape: &Scrape) {
    scrape.assert_values(&[
        ("shop_orders_total{Zürich}", 100.0),
        ("shop_orders_total{Oslo}", 20.0),
        ("shop_carts{Oslo}", 3.0),
        ("shop_carts{Zürich}", 0.0),
        ("shop_checkout_seconds_sum{Oslo}", 0.25),
        ("shop_checkout_seconds_count{Oslo}", 1.0),
        ("rawfraction_value_ratio", 0.5),
        ("averagecount64_value_count", 4.0),
        ("averagetimer32_value_seconds_count", 4.0),
        ("timer100nsinverse_value_idle_seconds_total", 2.0),
    ]);
    // Every type but these two was given 2 items or 2 seconds.
    let is_two = |it: &&Sample| {
        it.help.contains("/Value (") && it.value == 2.0 && !it.labels.contains_key("le")
    };
    assert_eq!(scrape.0.iter().filter(is_two).count(), 26);
}

fn check_csharp(launch: Launch, source: &str) {
    let daemon = Daemon::start();
    let mut program = launch.start();
    daemon.await_pass();
    let scrape = daemon.await_process(program.pid);
    assert_is_what_the_csharp_program_wrote(&scrape);
    assert!((2.0..600.0).contains(&scrape.value("elapsedtime_value_seconds")));
    assert_eq!(
        [scrape.info("source"), scrape.info("process_name")],
        [Some(source), Some("Ported")]
    );
    let mut orders_after = |commands: &[&str]| {
        commands.iter().for_each(|it| drop(program.ask(it)));
        let scrape = daemon.await_process(program.pid);
        ["Zürich", "Oslo"].map(|it| scrape.get(&format!("shop_orders_total{{{it}}}")))
    };
    assert_eq!(orders_after(&["remove", "order"]), [Some(60.0), Some(20.0)]);
    assert_eq!(orders_after(&["remove"]), [None, Some(20.0)]);
    assert_eq!(orders_after(&["order"]), [Some(60.0), Some(20.0)]);
    assert_eq!(
        orders_after(&["remove elsewhere", "order"]),
        [Some(60.0), Some(20.0)]
    );
}

fn beside_the_library(launch: Launch) -> Launch {
    launch.with_file(
        "libshm_counters.so",
        &fs::read(build::library("libshm_counters.so")).unwrap(),
    )
}

#[test]
fn ported_code_runs_under_monos_jit_with_or_without_the_library() {
    let launch = || {
        Launch::new("mono Ported.exe")
            .with_file("Ported.exe", &build::assembly("Ported.exe", &BINDING))
    };
    check_csharp(beside_the_library(launch()), "mono,native");
    let mut alone = launch()
        .through(&["sh", "-c", "exec \"$@\" 2>errors", "sh"])
        .start();
    assert_eq!(alone.ask("order"), "done");
    assert!(
        matches!(&errors(&alone)[..], [only] if only.contains("cannot load libshm_counters.so"))
    );
}

#[test]
#[ignore = "slow: it compiles the class library"]
fn ported_code_runs_under_monos_full_ahead_of_time_compilation() {
    // In this mode Mono loads every assembly that another refers to.
    let script = "for it in mscorlib System System.Configuration System.Core System.Numerics System.Security \
            System.Xml Mono.Security; do cp /usr/lib/mono/4.5/$it.dll .; done
        export MONO_PATH=$PWD
        ls *.dll *.exe | xargs -n 1 -P 2 mono -O=-all,gshared --aot=full,nodebug >/dev/null
        exec mono --full-aot Ported.exe";
    let launch = Launch::new("").with_file("Ported.exe", &build::assembly("Ported.exe", &BINDING));
    check_csharp(
        beside_the_library(launch).through(&["sh", "-ec", script]),
        "mono,native",
    );
}

#[test]
#[ignore = "needs the .NET SDK: scripts/install-runtimes"]
fn ported_code_runs_under_modern_dotnet() {
    let (directory, dotnet) = (scratch(), dotnet::dotnet_root(10).join("dotnet"));
    let sources = BINDING.map(|it| format!("<Compile Include='{}'/>", project(it).display()));
    let description = format!(
        "<Project Sdk='Microsoft.NET.Sdk'><PropertyGroup><OutputType>Exe</OutputType><Nullable>enable</Nullable>\
         <TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework><NuGetAudit>false</NuGetAudit>\
         <LangVersion>latest</LangVersion></PropertyGroup><ItemGroup>{}</ItemGroup></Project>",
        sources.concat()
    );
    fs::write(directory.path().join("Ported.csproj"), description).unwrap();
    let variables = [
        ("DOTNET_CLI_TELEMETRY_OPTOUT", "1"),
        ("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1"),
        ("DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE", "1"),
    ];
    let mut compile = Command::new(&dotnet);
    compile
        .args([
            "build",
            "--disable-build-servers",
            "--source",
            ".",
            "-o",
            "out",
        ])
        .current_dir(&directory);
    let log = Run::of(
        compile
            .envs(variables)
            .env("DOTNET_CLI_HOME", directory.path()),
        "",
    )
    .ok();
    assert!(!log.contains("ShmCounters.cs("), "{log}");
    let out = directory.path().join("out");
    fs::copy(
        build::library("libshm_counters.so"),
        out.join("libshm_counters.so"),
    )
    .unwrap();
    let line = format!(
        "env {}=1 {} {}/Ported.dll",
        variables[1].0,
        dotnet.display(),
        out.display()
    );
    check_csharp(Launch::new(&line), "native,dotnet");
}
