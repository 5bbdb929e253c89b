//! Recognises a JVM, and finds out why it has no hsperfdata.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::options::{LAUNCHER, Options};
use super::{command_line, service_name};
use crate::model::{Problem, Reason};
use crate::procfs::CommandLine;
use crate::source::{Runtime, RuntimeProcess};

/// The JVM appends its user's name to this.
pub const DIRECTORY_PREFIX: &str = "hsperfdata_";
#[rustfmt::skip]
const TOOLS: [&str; 24] = [
    "jar", "jarsigner", "javac", "javadoc", "javap", "jcmd", "jconsole", "jdb", "jdeprscan", "jdeps", "jfr", "jhsdb",
    "jimage", "jinfo", "jlink", "jmap", "jmod", "jpackage", "jps", "jshell", "jstack", "jstat", "keytool", "serialver",
];
const HOME: &str = "/tmp";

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

    fn home(&self) -> Option<&'static Path> {
        Some(Path::new(HOME))
    }

    fn runs_in(&self, code: &BTreeSet<String>) -> bool {
        // A program may link libjvm.so and never start a VM, which is what loads libjava.so.
        let has_started = code.contains("libjava.so") || code.contains(LAUNCHER);
        is_open_j9(code) || (code.contains("libjvm.so") && has_started)
    }

    fn program(&self, command_line: &CommandLine) -> Option<String> {
        command_line::program_of_arguments(&command_line.arguments)
    }

    fn program_by_files(&self, process: &RuntimeProcess<'_>) -> Option<String> {
        command_line::program_of_arguments(&Options::of(process).arguments)
    }

    fn service(&self, process: &RuntimeProcess<'_>) -> Option<String> {
        service_name::find(process)
    }

    fn tools(&self) -> &'static [&'static str] {
        &TOOLS
    }

    fn property(&self, process: &RuntimeProcess<'_>, name: &str) -> Option<String> {
        let options = Options::of(process);
        options
            .property(name)
            .or(options.are_all_known.then_some(""))
            .map(Into::into)
    }

    fn diagnose(&self, runtime_process: &RuntimeProcess<'_>) -> Problem {
        if is_open_j9(runtime_process.code) {
            return Problem::new(
                Reason::UnsupportedRuntime,
                "this JVM is OpenJ9, which writes no hsperfdata",
                "keep monitoring it with jmx_exporter, and exclude it here with a [[target]]; only HotSpot JVMs can be read",
            );
        }
        let options = Options::of(runtime_process);
        let cause = match options.has_changed_file {
            true => {
                "the JVM has mapped no hsperfdata file, and a file of its options has changed or gone since it started, so it does not tell why"
            }
            false => "the JVM has mapped no hsperfdata file",
        };
        disabling_flag(&options)
            .or_else(|| runtime_process.cannot_write_to(Path::new(HOME)))
            .or_else(|| user_directory_fault(runtime_process, Path::new(HOME)))
            .unwrap_or(Problem::new(
                Reason::NoRegion,
                cause,
                "look for -XX:+PerfDisableSharedMem or -XX:-UsePerfData in its options",
            ))
    }
}

pub fn is_open_j9(code: &BTreeSet<String>) -> bool {
    code.iter().any(|name| name.starts_with("libj9vm"))
}

fn disabling_flag(options: &Options) -> Option<Problem> {
    [
        ("-XX:-UsePerfData", "-XX:+UsePerfData"),
        ("-XX:+PerfDisableSharedMem", "-XX:-PerfDisableSharedMem"),
    ]
    .into_iter()
    .find(|&(off, on)| options.strongest_first().find(|&it| it == off || it == on) == Some(off))
    .map(|(flag, _)| {
        Problem::new(
            Reason::Disabled,
            format!("the JVM runs with {flag}, so it writes no hsperfdata"),
            "let the exporter read its memory, which needs no restart. Without that flag, a /tmp on disk can lengthen \
             its pauses, so remove it only if /tmp is a tmpfs",
        )
    })
}

/// A JVM makes no file if another holds a lock on the one of that name.
fn taken_file(process: &RuntimeProcess<'_>, directory: &Path) -> Option<Problem> {
    let path = directory.join(process.credentials.inner_pid.to_string());
    process.root.directory.metadata(&path).ok()?;
    Some(Problem::new(
        Reason::NoRegion,
        format!(
            "{} exists and is not this JVM's, as when a JVM with the same pid in another pid namespace holds it",
            path.display()
        ),
        "give each container its own /tmp, and restart this one",
    ))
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
    // Other JVMs may have their files in the directory, so no remedy removes it.
    let (fault, remedy) = if !metadata.is_dir() {
        ("is not a plain directory", "rename it".into())
    } else if metadata.mode() & 0o022 != 0 {
        ("is writable by other users", "run `chmod 755` on it".into())
    } else if uid != 0 && metadata.uid() != uid {
        (
            "belongs to another user",
            format!("find out who made it, give it to uid {inner_uid} with `chown`"),
        )
    } else {
        return taken_file(runtime_process, &directory);
    };
    Some(Problem::new(
        Reason::UnusableDirectory,
        format!(
            "the JVM's {} {fault}, so it refuses it",
            directory.display()
        ),
        format!("{remedy}, and restart the JVM"),
    ))
}
