//! Recognises a Mono process, and finds out why it has no shared area.

use std::collections::BTreeSet;
use std::path::Path;

use crate::model::{Problem, Reason};
use crate::procfs::CommandLine;
use crate::source::{Runtime, RuntimeProcess};

const OFF_SWITCH: &str = "MONO_DISABLE_SHARED_AREA";
const HOME: &str = "/dev/shm";

pub struct MonoRuntime;

impl Runtime for MonoRuntime {
    fn name(&self) -> &'static str {
        "Mono"
    }

    fn launchers(&self) -> &'static [&'static str] {
        &["mono", "mono-sgen", "mono-boehm"]
    }

    fn own_thread(&self) -> &'static str {
        "SGen worker"
    }

    fn home(&self) -> Option<&'static Path> {
        Some(Path::new(HOME))
    }

    fn runs_in(&self, code: &BTreeSet<String>) -> bool {
        const LIBRARIES: [&str; 5] = [
            "libmono.so",
            "libmono-2.0.so",
            "libmonosgen-2.0.so",
            "libmonoboehm-2.0.so",
            "libmonobdwgc-2.0.so",
        ];
        code.iter().any(|name| {
            self.launchers().contains(&name.as_str())
                || LIBRARIES.iter().any(|library| name.starts_with(library))
        })
    }

    fn program(&self, command_line: &CommandLine) -> Option<String> {
        let mut arguments = command_line.arguments.iter();
        let assembly = loop {
            match arguments.next()?.as_str() {
                "--config" => drop(arguments.next()),
                option if option.starts_with('-') => {}
                assembly => break Path::new(assembly),
            }
        };
        // Anything else may be the value of an option that we do not know.
        let extension = assembly.extension()?.to_ascii_lowercase();
        let name = assembly.file_stem()?.to_string_lossy();
        (extension == "exe" || extension == "dll").then(|| name.into_owned())
    }

    fn diagnose(&self, runtime_process: &RuntimeProcess<'_>) -> Problem {
        if runtime_process.environment.get(OFF_SWITCH).is_some() {
            return Problem::new(
                Reason::Disabled,
                format!("{OFF_SWITCH} is set, so Mono keeps its counters to itself"),
                "unset that variable and restart the program; even 0 or nothing counts as set",
            );
        }
        runtime_process
            .cannot_write_to(Path::new(HOME))
            .unwrap_or(Problem::new(
                Reason::NoRegion,
                "the Mono runtime has mapped no shared area",
                "check that it was built with shared performance counters",
            ))
    }
}
