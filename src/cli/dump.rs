//! `shm_exporter dump`: saved regions, as metrics or as raw counters.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;

use super::outcome::{Outcome, complain, warn_of_unmatched};
use crate::config::Config;
use crate::discovery::{Change, DiscoveredTarget, Location, TargetKey, open_saved, saved_files};
use crate::export::prometheus::{self, Format};
use crate::model::names::printable;
use crate::model::{Problem, Reason};
use crate::os::ForeignFile;
use crate::targets::Collector;

#[derive(Args)]
pub struct Options {
    /// Print every counter of one region as name=value, as `jstat -snap` does. This shows the
    /// command line and JVM options, which may hold passwords and other secrets
    #[arg(long)]
    pub raw: bool,

    /// With --raw: print a JSON array that adds each counter's type, unit and variability
    #[arg(long, requires = "raw")]
    json: bool,

    /// A region of any name, a directory of them, a multiprocess directory or a console log
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
}

/// Prints what is sound, and fails if anything was not.
pub fn run(options: &Options, config: &Config) -> Outcome {
    let mut report = Report::default();
    let mut output = BufWriter::new(io::stdout().lock());
    match options.paths.as_slice() {
        [path] if options.raw => print_raw(path, options.json, config, &mut report, &mut output)?,
        paths => print_metrics(paths, config, &mut report, &mut output)?,
    }
    output.flush()?;
    Ok(if report.has_failed {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn print_metrics(
    paths: &[PathBuf],
    config: &Config,
    report: &mut Report,
    output: &mut impl Write,
) -> io::Result<()> {
    let sources = config.sources();
    let files = paths
        .iter()
        .filter_map(|path| report.ok(path, saved_files(path, &sources)));
    let files: Vec<_> = files.flatten().collect();
    let collector = Collector::new(config.collect_config());
    for (position, path) in (0..).zip(files) {
        if let Some(discovered) = report.ok(&path, open_saved(&path, &sources)) {
            let key = TargetKey {
                created: Duration::from_secs(position),
                location: Location::Path(path),
            };
            collector.apply([Change::Found(key, Arc::new(discovered))]);
        }
    }
    let snapshot = collector.snapshot(None);
    warn_of_unmatched(&snapshot);
    for target in &snapshot.targets {
        let path = target
            .identity
            .info
            .path
            .as_deref()
            .unwrap_or(Path::new(""));
        target
            .problems
            .iter()
            .for_each(|problem| report.add(path, problem));
    }
    prometheus::encode(snapshot, Format::Text, output)
}

fn print_raw(
    path: &Path,
    json: bool,
    config: &Config,
    report: &mut Report,
    output: &mut impl Write,
) -> io::Result<()> {
    let sources = config.sources();
    let list = |discovered: DiscoveredTarget| {
        let file = ForeignFile::open_named(path).map_err(|error| error.into_problem("it"))?;
        let inventory = discovered.inputs.iter().find_map(|it| it.source.inventory);
        inventory
            .map(|list| list(&file, &sources.options))
            .transpose()
    };
    if let Some(inventory) = report
        .ok(path, open_saved(path, &sources).and_then(list))
        .flatten()
    {
        inventory
            .problems
            .iter()
            .for_each(|problem| report.add(path, problem));
        if json {
            serde_json::to_writer_pretty(&mut *output, &inventory.items)?;
            return writeln!(output);
        }
        let is_terminal = io::stdout().is_terminal();
        for item in inventory.items {
            let Some(value) = item.value else { continue };
            let line = format!("{}={value}", item.name);
            writeln!(
                output,
                "{}",
                if is_terminal { printable(&line) } else { line }
            )?;
        }
    }
    Ok(())
}

#[derive(Default)]
struct Report {
    has_failed: bool,
}

impl Report {
    fn add(&mut self, path: &Path, problem: &Problem) {
        let message = format!("{}: {problem}", path.display());
        // With these the file is sound, and holds just what its runtime wrote.
        if let Reason::Overflow
        | Reason::UnknownCollector
        | Reason::InvalidValue
        | Reason::TypeConflict
        | Reason::RuleConflict = problem.reason
        {
            let _ = writeln!(io::stderr(), "warning: {}", printable(&message));
        } else {
            self.has_failed = true;
            complain(message);
        }
    }

    fn ok<T>(&mut self, path: &Path, outcome: Result<T, Problem>) -> Option<T> {
        outcome.inspect_err(|problem| self.add(path, problem)).ok()
    }
}
