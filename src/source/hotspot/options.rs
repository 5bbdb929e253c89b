//! Gathers a JVM's options from its command line, its variables and the files that those name.
//!
//! A file that has changed since the JVM started is no evidence of what the JVM read.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::command_line::{split_at_program, split_file, split_quoted};
use crate::os::clock;
use crate::source::RuntimeProcess;

pub const LAUNCHER: &str = "java";
const MAX_FILES: usize = 8;
/// A process's start is known to 10 ms, and a script may write the file between that and its `exec`.
const START_TOLERANCE_SECONDS: f64 = 0.1;
/// Stands for a file whose content is not known.
const UNKNOWN_FILE: &str = "@";

pub struct Options {
    /// They are in the order in which a later one overrides an earlier one.
    options: Vec<String>,
    /// The launcher's arguments, with the content of each `@file` in its place.
    pub arguments: Vec<String>,
    pub has_changed_file: bool,
    /// A program that embeds the JVM can pass it any options.
    pub are_all_known: bool,
}

impl Options {
    pub fn of(process: &RuntimeProcess<'_>) -> Self {
        let variable = |name| split_quoted(process.environment.get(name).unwrap_or_default());
        let mut files_left = MAX_FILES;
        let mut expand = |option: String, prefix: &str| match option.strip_prefix(prefix) {
            Some(path) if files_left > 0 => {
                files_left -= 1;
                read_unchanged(process, path.as_ref()).unwrap_or_else(|| vec![UNKNOWN_FILE.into()])
            }
            Some(_) => vec![UNKNOWN_FILE.into()],
            None => vec![option],
        };

        let (mut options, mut arguments) = (variable("JAVA_TOOL_OPTIONS"), Vec::new());
        let given = process.command_line.arguments.iter();
        let is_launcher = process.command_line.executable == LAUNCHER;
        if is_launcher {
            for argument in variable("JDK_JAVA_OPTIONS")
                .into_iter()
                .chain(given.cloned())
            {
                // After the program, an `@` is the program's business.
                match argument.starts_with('@') && split_at_program(&arguments).1.is_empty() {
                    true => arguments.extend(expand(argument, "@")),
                    false => arguments.push(argument),
                }
            }
            options.extend_from_slice(split_at_program(&arguments).0);
        } else {
            // The JDK's tools pass an option on when -J precedes it.
            options.extend(given.map(|argument| argument.trim_start_matches("-J").to_owned()));
        }
        options.extend(variable("_JAVA_OPTIONS"));
        let options = Vec::from_iter(
            options
                .into_iter()
                .flat_map(|it| expand(it, "-XX:VMOptionsFile=")),
        );
        let has_changed_file = options.iter().any(|it| it == UNKNOWN_FILE);
        Self {
            options,
            arguments,
            has_changed_file,
            are_all_known: is_launcher && !has_changed_file,
        }
    }

    /// Ends at an unknown file, which may have overridden the options before it.
    pub fn strongest_first(&self) -> impl Iterator<Item = &str> {
        let options = self.options.iter().rev().map(String::as_str);
        options.take_while(|&it| it != UNKNOWN_FILE)
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.strongest_first()
            .find_map(|it| it.strip_prefix("-D")?.strip_prefix(name)?.strip_prefix('='))
    }
}

fn read_unchanged(process: &RuntimeProcess<'_>, path: &Path) -> Option<Vec<String>> {
    let (text, metadata) = process.root.read_text(path)?;
    // Unlike the time of modification, this one also moves when an older file is put in its place.
    let changed = metadata.ctime() as f64 + metadata.ctime_nsec() as f64 / 1e9;
    let started = clock::unix_seconds()
        - clock::since_boot()
            .saturating_sub(process.started)
            .as_secs_f64();
    split_file(&text).filter(|_| changed <= started + START_TOLERANCE_SECONDS)
}
