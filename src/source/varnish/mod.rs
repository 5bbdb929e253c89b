//! Varnish, which keeps its counters, and a description of them, in files in its working directory.
//!
//! Its master is called the *manager*, and has one *child* that serves the requests.

mod active_configuration;
mod description;
mod families;
mod index;
mod names;
mod overview;
mod reader;
mod segments;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

#[cfg(any(test, fuzzing))]
pub use self::reader::fuzz;
use super::server::{Master, ServerProcess, ServerSource};
use super::{Reader, ReaderOptions, Source};
use crate::process_memory::TextPattern;

pub fn source() -> Source {
    Source::of_server(
        "varnish",
        &Varnish,
        families::FAMILIES,
        Vec::new(),
        &overview::OVERVIEW,
    )
}

struct Varnish;

impl ServerSource for Varnish {
    fn is_executable(&self, name: &str) -> bool {
        name.starts_with("varnishd")
    }

    fn version_pattern(&self) -> TextPattern {
        TextPattern {
            prefix: "varnish-",
            rest: r"^(?:plus-)?(\d[\w.]+ revision \w+)",
        }
    }

    fn is_counter_file(&self, path: &Path) -> bool {
        path.parent()
            .is_some_and(|it| it.ends_with(reader::MANAGER))
    }

    /// With `-C` it only compiles a configuration.
    fn is_serving(&self, process: &ServerProcess<'_>) -> bool {
        !process.mappings.is_empty()
            && !process
                .command_line
                .arguments
                .iter()
                .any(|it| it.starts_with("-C"))
    }

    fn needs_memory(&self) -> bool {
        false
    }

    fn open(&self, master: &Arc<Master>, options: &ReaderOptions) -> Box<dyn Reader> {
        Box::new(reader::VarnishReader::new(master, options.limits))
    }
}
