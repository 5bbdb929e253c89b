//! `shm_exporter fields`: the paths that a `[[field]]` can have in one process, with their values.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;

use super::outcome::Outcome;
use crate::config::Config;
use crate::model::names::printable;
use crate::model::{FieldPath, Number};
use crate::process_memory::ProcessMemory;
use crate::procfs::{self, Procfs, Program};
use crate::rules::Pattern;
use crate::source::MemorySource;

const MAX_LINES: usize = 100_000;

#[derive(Args)]
pub struct Options {
    /// The process to look into
    #[arg(long, value_name = "N")]
    pid: u32,

    /// The start of the paths to list, or a glob such as '*.pool.*'. A longer start lists deeper paths
    pattern: Option<String>,
}

pub fn run(options: &Options, config: &Config) -> Outcome {
    let (pid, sources) = (options.pid, config.sources());
    if sources.options.no_memory_access {
        return Err(
            "the configuration has discovery.read_memory = false; run this without it".into(),
        );
    }
    let describe = |error: io::Error| match procfs::is_gone(&error) {
        true => format!("there is no process {pid}; give the pid as this pid namespace sees it"),
        false => format!("cannot read process {pid}: {error}"),
    };
    let process = Procfs::default().open(pid).map_err(describe)?;
    let (stat, credentials) = (
        process.stat().map_err(describe)?,
        process.credentials().map_err(describe)?,
    );
    let program = Arc::new(Program::new(process, stat));
    let memory = ProcessMemory::open(&program, credentials).map_err(|it| it.to_string())?;
    let maps = program.process.maps(|_| false).map_err(describe)?;
    let mut of_memory = sources.iter().filter_map(|it| it.memory.as_deref());
    let source = of_memory.find(|it| it.is_in(&maps, &program.process)).ok_or(format!(
        "process {pid} holds no runtime whose fields can be read; `shm_exporter list` shows the targets"
    ))?;

    let text = &*without_dollars(options.pattern.as_deref().unwrap_or_default().trim());
    let count = match text.split_once(['*', '?']) {
        Some((prefix, _)) => {
            // In a path, brackets hold an index. In a glob they would be a set of characters.
            let glob = Pattern::glob(&text.replace('[', "[[]"))?;
            print(source, &memory, prefix, |path| glob.matches(path))?
        }
        None => match print(source, &memory, text, |path| path.starts_with(text))? {
            0 if !text.is_empty() => print(source, &memory, "", |path| path.contains(text))?,
            count => count,
        },
    };
    match count {
        0 => Err(
            "no path matches. A path is listed only if it ends at most three steps after its static field, or after \
            the start that the pattern spells out, and once the program has used its class"
                .into(),
        ),
        MAX_LINES => Err(format!("stopped after {MAX_LINES} paths; give a longer pattern").into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// A nested class may be written with a dot, which is also easier to type in a shell.
fn without_dollars(path: &str) -> String {
    path.replace('$', ".")
}

/// Returns how many paths it has printed.
fn print(
    source: &dyn MemorySource,
    memory: &ProcessMemory,
    prefix: &str,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<usize, Box<dyn std::error::Error>> {
    let (mut output, mut written, mut count) = (io::stdout().lock(), Ok(()), 0);
    let mut visit = |path: &FieldPath, number| {
        let path = printable(&path.to_string());
        if is_wanted(&without_dollars(&path)) {
            count += 1;
            written = match number {
                Number::Int(value) => writeln!(output, "{path} {value}"),
                Number::Float(value) => writeln!(output, "{path} {value:?}"),
            };
        }
        written.is_ok() && count < MAX_LINES
    };
    source
        .list_fields(memory, prefix, &mut visit)
        .map_err(|it| it.to_string())?;
    written?;
    Ok(count)
}
