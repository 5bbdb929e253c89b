//! Recognises a JVM, and finds out why it has no hsperfdata.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::command_line;
use crate::model::{Problem, Reason};
use crate::procfs::CommandLine;
use crate::source::{Runtime, RuntimeProcess};

/// The JVM appends its user's name to this.
pub const DIRECTORY_PREFIX: &str = "hsperfdata_";
const LAUNCHER: &str = "java";

pub struct Jvm;

impl Runtime for Jvm {
    fn name(&self) -> &'static str {
        "a JVM"
    }

    fn launchers(&self) -> &'static [&'static str] {
        &[LAUNCHER]
    }

    fn own_thread(&self) -> &'static str {
        "VM Thread"
    }

    fn home(&self) -> &'static Path {
        Path::new("/tmp")
    }

    fn runs_in(&self, code: &BTreeSet<String>) -> bool {
        // A program may link libjvm.so and never start a VM, which is what loads libjava.so.
        let has_started = code.contains("libjava.so") || code.contains(LAUNCHER);
        is_open_j9(code) || (code.contains("libjvm.so") && has_started)
    }

    fn program(&self, command_line: &CommandLine) -> Option<String> {
        command_line::program_of_arguments(&command_line.arguments)
    }

    fn property(&self, runtime_process: &RuntimeProcess<'_>, name: &str) -> Option<String> {
        let prefix = format!("-D{name}=");
        let options = options(runtime_process);
        Some(
            options
                .iter()
                .rev()
                .find_map(|it| it.strip_prefix(&prefix))?
                .into(),
        )
    }

    fn diagnose(&self, runtime_process: &RuntimeProcess<'_>) -> Problem {
        if is_open_j9(runtime_process.code) {
            return Problem::new(
                Reason::UnsupportedRuntime,
                "this JVM is OpenJ9, which writes no hsperfdata",
                "run the program on a HotSpot JVM, or monitor it with jmx_exporter",
            );
        }
        disabling_flag(&options(runtime_process))
            .or_else(|| runtime_process.cannot_write_to(self.home()))
            .or_else(|| user_directory_fault(runtime_process, self.home()))
            .unwrap_or(Problem::new(
                Reason::NoRegion,
                "the JVM has mapped no hsperfdata file",
                "look for -XX:+PerfDisableSharedMem or -XX:-UsePerfData in its options",
            ))
    }
}

pub fn is_open_j9(code: &BTreeSet<String>) -> bool {
    code.iter().any(|name| name.starts_with("libj9vm"))
}

/// The JVM's options from every place that it takes them, weakest first.
fn options(runtime_process: &RuntimeProcess<'_>) -> Vec<String> {
    const MAX_FILES: usize = 8;
    let words = |text: Option<String>| -> Vec<String> {
        let lines = text.as_deref().unwrap_or_default().lines();
        let lines = lines.filter(|line| !line.trim_start().starts_with('#'));
        lines.flat_map(command_line::split_quoted).collect()
    };
    let variable = |name| words(runtime_process.process.environment_variable(name));
    let mut files_left = MAX_FILES;
    let mut expand = |options: Vec<String>, prefix: &str| -> Vec<String> {
        let expand_one = |option: String| match option.strip_prefix(prefix) {
            Some(path) if files_left > 0 => {
                files_left -= 1;
                words(runtime_process.root.read_text(Path::new(path)))
            }
            _ => vec![option],
        };
        options.into_iter().flat_map(expand_one).collect()
    };

    let mut options = variable("JAVA_TOOL_OPTIONS");
    let arguments = runtime_process.command_line.arguments.iter();
    if runtime_process.command_line.executable == LAUNCHER {
        let mut line = variable("JDK_JAVA_OPTIONS");
        line.extend(arguments.cloned());
        options.extend_from_slice(command_line::split_at_program(&expand(line, "@")).0);
    } else {
        // The JDK's tools pass an option on when -J precedes it.
        options.extend(arguments.map(|argument| argument.trim_start_matches("-J").to_owned()));
    }
    options.extend(variable("_JAVA_OPTIONS"));
    expand(options, "-XX:VMOptionsFile=")
}

fn disabling_flag(options: &[String]) -> Option<Problem> {
    [
        ("-XX:-UsePerfData", "-XX:+UsePerfData"),
        ("-XX:+PerfDisableSharedMem", "-XX:-PerfDisableSharedMem"),
    ]
    .into_iter()
    .find(|(off, on)| {
        let last = options.iter().rfind(|option| option == off || option == on);
        last.is_some_and(|option| option == off)
    })
    .map(|(flag, _)| {
        Problem::new(
            Reason::Disabled,
            format!("the JVM runs with {flag}, so it writes no hsperfdata"),
            "remove that flag and restart it; a /tmp on tmpfs avoids the disk stalls it is set against",
        )
    })
}

fn user_directory_fault(runtime_process: &RuntimeProcess<'_>, home: &Path) -> Option<Problem> {
    let uid = runtime_process.credentials.uid;
    let inner_uid = runtime_process.process.inner_uid(uid);
    let Some(user) = runtime_process.root.user_name(inner_uid) else {
        return Some(Problem::new(
            Reason::NoPasswdEntry,
            format!(
                "uid {inner_uid} has no entry in the JVM's /etc/passwd, so it writes no hsperfdata"
            ),
            "add a passwd entry for that uid to its image or host, and restart it",
        ));
    };
    let directory = home.join(format!("{DIRECTORY_PREFIX}{user}"));
    let metadata = runtime_process.root.directory.metadata(&directory).ok()?;
    let fault = if !metadata.is_dir() {
        "is not a plain directory"
    } else if metadata.mode() & 0o022 != 0 {
        "is writable by other users"
    } else if uid != 0 && metadata.uid() != uid {
        "belongs to another user"
    } else {
        return None;
    };
    Some(Problem::new(
        Reason::UnusableDirectory,
        format!(
            "the JVM's {} {fault}, so it refuses it",
            directory.display()
        ),
        "remove it and restart the JVM, which then makes its own",
    ))
}
