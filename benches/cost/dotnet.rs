//! The daemon on a .NET process, beside a JVM in the same run.

use std::fs;
use std::process::Command;
use std::thread::sleep;

use rustix::process::Signal;

use crate::measure::{Server, cpu_per_scrape, medians};
use crate::peer::{Peer, project};
use crate::{dotnet_build, idle_time, jvm};

pub fn print() {
    let directory = tempfile::tempdir().unwrap();
    let assembly = dotnet_build::compile(&project("tests/programs/Runtime.cs"), 8, None);
    fs::write(directory.path().join("Runtime.dll"), assembly).unwrap();
    fs::write(
        directory.path().join("Runtime.runtimeconfig.json"),
        dotnet_build::SETTINGS,
    )
    .unwrap();
    let mut command = Command::new(dotnet_build::dotnet_root(10).join("dotnet"));
    let mut program = Peer::start(command.arg("Runtime.dll").current_dir(&directory));
    program.hear();
    for command in ["garbage 200", "work 100", "timers 10", "contend 2"] {
        program.tell(command);
        program.hear();
    }
    jvm::compile(directory.path());
    let mut jvm = jvm::java(directory.path(), "Jvm");
    jvm.hear();
    let [of_dotnet, of_jvm] = ["dotnet", "hotspot"].map(|source| {
        let daemon = Server::daemon(&format!(
            "target = [{{ match.source = '{source}', action = 'include' }}]"
        ));
        daemon.assert_targets(1);
        daemon
    });
    assert!(
        of_dotnet
            .scrape_text()
            .contains("\ndotnet_thread_pool_queue_length{")
    );
    let [scrape, base] = cpu_per_scrape([(&of_dotnet, false), (&of_jvm, false)], 400);
    drop(of_jvm);
    println!("\n| With one .NET process | |\n|---|---|");
    println!(
        "| CPU per scrape, and against one JVM's | {scrape:.2} ms, {:.2} |",
        scrape / base
    );
    println!("| Resident | {:.1} MiB |", of_dotnet.mebibytes("VmRSS:"));
    println!(
        "| Idle CPU | {:.2} % |",
        of_dotnet.share_of_a_core("", || sleep(idle_time())) * 100.0
    );
    let [alone, watched] = medians(|| {
        of_dotnet.signal(Signal::STOP);
        let alone = program.ask("throughput 1000");
        of_dotnet.signal(Signal::CONT);
        program.tell("throughput 1000");
        of_dotnet.scrape_text();
        [alone, program.hear().parse().unwrap()]
    });
    println!(
        "| The program's throughput while sampled and scraped each second, against unwatched | {:.3} |",
        watched / alone
    );
}
