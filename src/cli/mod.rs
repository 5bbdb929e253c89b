//! Parses the command line, and runs the daemon or one command.

mod daemon_client;
mod discovery_loop;
mod dump;
mod fields;
mod health;
mod list;
mod logging;
#[cfg(test)]
mod manual;
mod outcome;
mod serve;
mod top;
mod view;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::outcome::{Outcome, complain};
use crate::config::Config;
use crate::http::ListenAddress;
use crate::os::panics;

/// Reads the counters of this host's JVMs, .NET, Mono, Python and web servers from outside, serves them
/// to Prometheus, and pushes them by OTLP.
///
/// With no command, it runs until SIGTERM or SIGINT, and reloads its configuration on SIGHUP.
/// Exit status: 0 fine, 1 failed, 2 wrong usage.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// TOML configuration file; none is needed
    #[arg(
        long,
        global = true,
        env = "SHM_EXPORTER_CONFIG",
        hide_env_values = true,
        value_name = "FILE"
    )]
    config: Option<PathBuf>,

    /// Address to serve on, as host:port or :port, or "none" to push only [default: 127.0.0.1:19810]
    #[arg(long = "web.listen-address", value_name = "ADDR")]
    listen: Option<ListenAddress>,

    #[command(flatten)]
    logging: logging::Options,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Show each target with its state, and the cause and remedy of any problem
    List(list::Options),
    /// Show the targets and what is wrong with them, live
    Top(top::Options),
    /// Print the metrics or raw counters of saved counter files
    Dump(dump::Options),
    /// List the numbers in a process's heap that a [[field]] table can export
    Fields(fields::Options),
    /// Ask a daemon on this host whether it is ready
    Health {
        /// The address that the daemon was given, if any
        #[arg(long = "web.listen-address", value_name = "ADDR")]
        listen: Option<ListenAddress>,
    },
    /// Check a configuration file
    CheckConfig {
        /// The file to check
        file: PathBuf,
    },
}

/// Runs the program with the process's arguments, and returns its exit status.
pub fn run() -> ExitCode {
    crate::memory::use_built_in_name_lookup();
    let arguments = Arguments::parse();
    arguments.logging.start(arguments.command.is_none());
    panics::log_locations();
    raise_descriptor_limit();
    dispatch(arguments).unwrap_or_else(|error| {
        let closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
        if error.downcast_ref().is_some_and(closed_pipe) {
            return ExitCode::SUCCESS;
        }
        complain(error);
        ExitCode::FAILURE
    })
}

fn dispatch(arguments: Arguments) -> Outcome {
    let config = || Config::load(arguments.config.as_deref());
    match arguments.command {
        None => serve::run(arguments.config, arguments.listen),
        Some(Command::Health { listen }) => {
            health::run(&config()?.server, listen.or(arguments.listen))
        }
        Some(_) if arguments.listen.is_some() => {
            wrong_usage("--web.listen-address applies only when no command is given")
        }
        Some(Command::List(options)) => list::run(&options, &config()?),
        Some(Command::Top(options)) => top::run(&options, &config()?),
        Some(Command::Dump(options)) if options.raw && options.paths.len() > 1 => {
            wrong_usage("--raw takes one file")
        }
        Some(Command::Dump(options)) => dump::run(&options, &config()?),
        Some(Command::Fields(options)) => fields::run(&options, &config()?),
        Some(Command::CheckConfig { file }) => {
            for warning in Config::load_for_serving(Some(&file))?.config.warnings() {
                writeln!(io::stderr(), "warning: {warning}")?;
            }
            writeln!(io::stdout(), "{}: valid", file.display())?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn wrong_usage(message: &str) -> ! {
    Arguments::command()
        .error(ErrorKind::ArgumentConflict, message)
        .exit()
}

/// A target needs three or four descriptors, and the usual soft limit is 1,024.
fn raise_descriptor_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let raised = Rlimit {
        current: maximum,
        maximum,
    };
    if let Err(error) = setrlimit(Resource::Nofile, raised) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}
