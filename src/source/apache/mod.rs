//! Apache httpd, which keeps the state of each worker in a scoreboard.

mod families;
mod layout;
mod metrics;
mod overview;
mod scoreboard;
mod semconv;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use self::metrics::ApacheFormat;
use super::server::{MappingReader, Master, ServerProcess, ServerSource};
use super::{Reader, ReaderOptions, Source};
use crate::process_memory::{TextPattern, find_in_executable};
use crate::procfs::is_anonymous;

pub fn source() -> Source {
    Source::of_server(
        "apache",
        &Apache,
        families::FAMILIES,
        semconv::list(),
        &overview::OVERVIEW,
    )
}

struct Apache;

impl ServerSource for Apache {
    fn is_executable(&self, name: &str) -> bool {
        name.starts_with("apache2") || name.starts_with("httpd")
    }

    fn version_pattern(&self) -> TextPattern {
        TextPattern {
            prefix: "Apache/",
            rest: r"^(\d+\.\d+\.\d+)",
        }
    }

    /// With `ScoreBoardFile`, it is a POSIX or System V segment.
    fn is_counter_file(&self, path: &Path) -> bool {
        let text = path.to_str().unwrap_or_default();
        is_anonymous(path) || text.starts_with("/SYSV") || text.contains("/dev/shm/ShM.")
    }

    fn is_serving(&self, process: &ServerProcess<'_>) -> bool {
        !process.mappings.is_empty()
    }

    fn open(&self, master: &Arc<Master>, options: &ReaderOptions) -> Box<dyn Reader> {
        let version = master.version.clone();
        let master_for_mpm = Arc::clone(master);
        MappingReader::open(
            master,
            &Self,
            ApacheFormat::new(
                &version,
                Box::new(move || find_mpm(&master_for_mpm)),
                options.limits,
            ),
        )
    }
}

/// The MPM is the module that runs the workers. It is loaded as a library, or built in under its file's name.
fn find_mpm(master: &Master) -> Option<&'static str> {
    const MPMS: [(&str, &str); 3] = [
        ("event", "\0event.c\0"),
        ("worker", "\0worker.c\0"),
        ("prefork", "\0prefork.c\0"),
    ];
    let is_loaded = |name| master.code.contains(&format!("mod_mpm_{name}.so"));
    let is_built_in = |prefix| {
        find_in_executable(&master.program.process, TextPattern { prefix, rest: "()" }).is_some()
    };
    let mpm = MPMS
        .iter()
        .find(|it| is_loaded(it.0))
        .or_else(|| MPMS.iter().find(|it| is_built_in(it.1)));
    mpm.map(|it| it.0)
}

#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    drop(super::server::fixture::read(
        &mut ApacheFormat::new("2.4.62", Box::new(|| Some("event")), Default::default()),
        &[bytes],
    ));
}
