//! What the daemon and the libraries cost, each beside its baseline.
//!
//! `scripts/bench` runs it. This program also plays the targets and the floor.

mod dotnet;
#[path = "../../tests/it/support/dotnet.rs"]
mod dotnet_build;
mod floor;
mod jvm;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/support/large_inputs.rs"]
mod large_inputs;
mod measure;
mod other_sources;
mod page;
mod peer;
mod publishing;
mod pushes;
mod python;
mod sampler;
mod scrapes;
mod series;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/support/servers.rs"]
mod servers;
mod targets;
mod web_servers;

use std::process::Command;
use std::time::Duration;

use measure::Server;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Takes the second with the argument `quick`, which only proves that every table can be made.
fn full_or_quick<T>(full: T, quick: T) -> T {
    if std::env::args().any(|it| it == "quick") {
        quick
    } else {
        full
    }
}

/// Two of discovery's periods for checking a process.
fn idle_time() -> Duration {
    Duration::from_secs(full_or_quick(12, 1))
}

const TABLES: [(&str, fn()); 13] = [
    ("scrapes", scrapes::print),
    ("spaced", scrapes::print_spaced),
    ("crowd", scrapes::print_crowd),
    ("series", series::print),
    ("jvm", jvm::print),
    ("dotnet", dotnet::print),
    ("python", python::print),
    ("servers", web_servers::print),
    ("others", other_sources::print),
    ("page", page::print),
    ("publishing", publishing::print),
    ("sampler", sampler::print),
    ("pushes", pushes::print),
];

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["target", directory, threads, busy] => targets::play(
            directory.as_ref(),
            threads.parse().unwrap(),
            busy.parse().unwrap(),
        ),
        ["floor", targets, series] => {
            floor::serve(targets.parse().unwrap(), series.parse().unwrap())
        }
        ["increments"] => publishing::time_increments(),
        ref words => {
            raise_descriptor_limit();
            let prints_all = !TABLES.iter().any(|(name, _)| words.contains(name));
            let wanted = TABLES
                .iter()
                .filter(|(name, _)| prints_all || words.contains(name));
            wanted.for_each(|(_, print)| print());
        }
    }
}

/// The daemon inherits it, and needs it for 5,000 targets. Only root can raise the hard limit.
fn raise_descriptor_limit() {
    let hard = getrlimit(Resource::Nofile).maximum;
    let raise = |to| {
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: to,
                maximum: to,
            },
        )
    };
    raise(hard.map(|it| it.max(65_536)))
        .or_else(|_| raise(hard))
        .unwrap();
}

fn myself() -> Command {
    Command::new(std::env::current_exe().unwrap())
}

fn start_daemon(config: &str, count: usize) -> Server {
    let daemon = Server::daemon(config);
    daemon.assert_targets(count);
    daemon
}

/// Serves as many series as the daemon has in `body`.
fn start_floor(targets: usize, body: &str) -> Server {
    let mut command = myself();
    command.args([
        "floor",
        &targets.to_string(),
        &count_series(body).to_string(),
    ]);
    Server::start(command)
}

fn count_series(body: &str) -> usize {
    body.lines().filter(|line| !line.starts_with('#')).count()
}
