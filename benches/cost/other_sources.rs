//! One target of each source that has no table of its own, beside the floor.

use std::fs;
use std::process::Command;
use std::thread::sleep;

use rustix::process::{Pid, Signal, kill_process};

use crate::large_inputs::LargeInput;
use crate::measure::cpu_per_scrape;
use crate::peer::{Peer, project, run};
use crate::{count_series, full_or_quick, idle_time, start_daemon, start_floor};

pub fn print() {
    println!("\n| One target | Series | CPU per scrape | Floor | Ratio | Resident | Idle CPU |");
    println!("|---|---|---|---|---|---|---|");
    let directory = tempfile::tempdir().unwrap();
    let here = directory.path();

    let source = project("deploy/compose/apps/Billing.cs");
    run(Command::new("mcs")
        .arg("-out:Billing.exe")
        .arg(source)
        .current_dir(here));
    let mono = Peer::start(Command::new("mono").arg("Billing.exe").current_dir(here));
    print_row(
        "Mono, timing 6 operations a second",
        "",
        "mono_billing_render_seconds_count",
    );
    // It never ends by itself, and a signal leaves its region behind.
    kill_process(Pid::from_raw(mono.pid() as i32).unwrap(), Signal::KILL).unwrap();
    fs::remove_file(format!("/dev/shm/mono.{}", mono.pid())).unwrap();
    drop(mono);

    let regions = here.join("regions");
    fs::create_dir(&regions).unwrap();
    LargeInput {
        name: "shop",
        series: 200,
        families: 50,
    }
    .write_region(&regions);
    let config = format!("discovery = {{ processes = false, directories = [{regions:?}] }}");
    print_row("A region in our own format", &config, ",k=\"");

    let log = project("tests/fixtures/xtensa/console.seed");
    let config =
        format!("discovery.processes = false\nxtensa = [{{ name = 'board', path = {log:?} }}]");
    print_row("The log of an ESP32 board", &config, "xtensa_cycles_total");
}

/// A scrape must hold `proof`, which shows that the source is read.
fn print_row(name: &str, config: &str, proof: &str) {
    let daemon = start_daemon(config, 1);
    let idle = 100.0 * daemon.share_of_a_core("", || sleep(idle_time()));
    let body = daemon.scrape_text();
    assert!(body.contains(proof), "{body}");
    let floor = start_floor(1, &body);
    let [scrape, base] =
        cpu_per_scrape([(&daemon, false), (&floor, false)], full_or_quick(400, 10));
    println!(
        "| {name} | {} | {scrape:.2} ms | {base:.2} ms | {:.2} | {:.1} MiB | {idle:.2} % |",
        count_series(&body),
        scrape / base,
        daemon.mebibytes("VmRSS:")
    );
}
