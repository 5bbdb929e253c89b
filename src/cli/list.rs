//! `shm_exporter list`: what the daemon sees, or would see, and why.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Args;

use super::daemon_client::DaemonReport;
use super::outcome::{Outcome, warn_of_unmatched};
use super::view::{ViewOptions, own_view};
use crate::config::Config;
use crate::export::report::{self, Explanation, TargetReport};
use crate::history::NOT_MONITORED;
use crate::http::ListenAddress;
use crate::model::Problem;
use crate::model::names::printable;
use crate::procfs::{Procfs, own_pid_namespace};

#[derive(Args)]
pub struct Options {
    /// Explain this one process, whatever it runs
    #[arg(long, value_name = "N")]
    pid: Option<u32>,

    /// Print a JSON array
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    view: ViewOptions,
}

pub fn run(options: &Options, config: &Config) -> Outcome {
    let why_scan = match ask_daemon(options, config) {
        Ok((address, report)) => {
            writeln!(
                io::stderr(),
                "This is what the daemon at {address} sees. With --scan, `list` looks for itself."
            )?;
            for warning in &report.warnings {
                writeln!(io::stderr(), "warning: {}", printable(warning))?;
            }
            return print(options, &report.targets, &report.ended, None);
        }
        Err(why_not) => why_not,
    };
    let uid = rustix::process::geteuid().as_raw();
    writeln!(
        io::stderr(),
        "This is what a daemon would see as uid {uid}. `list` has looked for itself, because {why_scan}."
    )?;
    scan(options, config)
}

/// The error says why `list` must look for itself.
fn ask_daemon(options: &Options, config: &Config) -> Result<(ListenAddress, DaemonReport), String> {
    let (address, mut report) = options.view.ask_daemon(config)?;
    if let Some(pid) = options.pid {
        if report.pid_namespace != own_pid_namespace() {
            return Err(format!("the daemon at {address} has other pids"));
        }
        report.targets.retain(|it| it.pid == Some(pid));
        report.ended.clear();
        if report.targets.is_empty() {
            return Err(format!(
                "process {pid} is no target of the daemon at {address}"
            ));
        }
    }
    Ok((address, report))
}

fn scan(options: &Options, config: &Config) -> Outcome {
    let (mut discovery, collector) = own_view(config)?;
    let mut changes = Vec::new();
    // Even one process takes a whole pass, since its slot depends on the others.
    let scan_stats = discovery.pass(&mut changes)?;
    if let Some(pid) = options.pid {
        discovery.examine(pid, &mut changes);
    }
    collector.apply(changes);

    let assessment = collector.assess(None);
    warn_of_unmatched(&assessment.snapshot);
    let (mut entries, mut ended) = report::entries(assessment);
    if let Some(pid) = options.pid {
        ended.clear();
        entries.retain(|entry| entry.pid == Some(pid));
        if entries.is_empty() {
            let problem = discovery.why_not(pid).ok_or(format!(
                "there is no process {pid}; give the pid as this pid namespace sees it"
            ))?;
            entries.push(ignored(pid, &problem));
        }
    }
    print(
        options,
        &entries,
        &ended,
        scan_stats.no_targets_reason.filter(|_| entries.is_empty()),
    )
}

fn print(
    options: &Options,
    entries: &[TargetReport],
    ended: &[TargetReport],
    no_targets_reason: Option<Problem>,
) -> Outcome {
    let mut output = io::stdout().lock();
    if options.json {
        writeln!(output, "{}", serde_json::to_string_pretty(&entries)?)?;
        if let Some(problem) = no_targets_reason {
            writeln!(io::stderr(), "warning: {}", printable(&problem.to_string()))?;
        }
    } else if let Some(problem) = no_targets_reason {
        writeln!(output, "There is no target.")?;
        print_problem(&(&problem).into(), &mut output)?;
    } else {
        let in_trouble = ended.iter().filter(|it| !it.findings.is_empty());
        print_table(
            &Vec::from_iter(entries.iter().chain(in_trouble)),
            &mut output,
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print_table(entries: &[&TargetReport], output: &mut impl Write) -> io::Result<()> {
    let or_dash = |text: Option<&str>| printable(text.unwrap_or("-"));
    let heading = ["PID", "STATE", "SOURCE", "SERIES", "VERSION", "TARGET"].map(String::from);
    let rows = entries.iter().map(|entry| {
        [
            or_dash(entry.pid.map(|pid| pid.to_string()).as_deref()),
            printable(entry.shown_state()),
            or_dash(entry.source.as_deref().filter(|it| !it.is_empty())),
            entry.series.to_string(),
            or_dash(entry.version.as_deref()),
            printable(entry.title()),
        ]
    });
    let rows: Vec<_> = [heading].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..6).filter_map(width).collect();
    let details = [None].into_iter().chain(entries.iter().map(Some));
    for (row, entry) in rows.iter().zip(details) {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}  "));
        writeln!(output, "{}", cells.collect::<String>().trim_end())?;
        let Some(entry) = entry else { continue };
        if let Some(path) = &entry.path {
            writeln!(output, "    path:   {}", printable(path))?;
        }
        // The cause and the remedy below say why a target is not monitored.
        for finding in entry.findings.iter().filter(|it| it.kind != NOT_MONITORED) {
            writeln!(
                output,
                "    found:  {}",
                printable(&format!(
                    "{}. {} {}",
                    finding.kind, finding.text, finding.advice
                ))
            )?;
        }
        entry
            .problems
            .iter()
            .try_for_each(|problem| print_problem(problem, output))?;
        if let Some(hint) = &entry.hint {
            writeln!(output, "    hint:   {}", printable(&hint.cause))?;
            writeln!(output, "    how:    {}", printable(&hint.remedy))?;
        }
        for note in &entry.notes {
            writeln!(output, "    note:   {}", printable(note))?;
        }
    }
    Ok(())
}

fn print_problem(problem: &Explanation, output: &mut impl Write) -> io::Result<()> {
    writeln!(
        output,
        "    cause:  {} ({})",
        printable(&problem.cause),
        printable(&problem.reason)
    )?;
    writeln!(output, "    remedy: {}", printable(&problem.remedy))
}

fn ignored(pid: u32, problem: &Problem) -> TargetReport {
    TargetReport {
        pid: Some(pid),
        name: Procfs::default()
            .stat(pid)
            .map(|stat| stat.command)
            .unwrap_or_default(),
        state: "ignored".into(),
        problems: vec![problem.into()],
        ..TargetReport::default()
    }
}
