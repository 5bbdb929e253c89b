//! nginx, which keeps the numbers of its `stub_status` page in one page of shared memory.

mod counter_page;
mod families;
mod overview;
mod semconv;

use std::sync::Arc;
use std::time::Duration;

use self::counter_page::CounterPage;
#[cfg(any(test, fuzzing))]
pub use self::counter_page::fuzz;
use super::server::{MappingReader, Master, ServerProcess, ServerSource};
use super::{Reader, ReaderOptions, Source};
use crate::process_memory::{TextPattern, find_in_executable};

pub fn source() -> Source {
    Source::of_server(
        "nginx",
        &Nginx,
        families::FAMILIES,
        semconv::list(),
        &overview::OVERVIEW,
    )
}

struct Nginx;

impl ServerSource for Nginx {
    fn is_executable(&self, name: &str) -> bool {
        name.starts_with("nginx") || name.starts_with("openresty")
    }

    fn version_pattern(&self) -> TextPattern {
        TextPattern {
            prefix: "nginx version: ",
            rest: r"^\w+/(\d[\d.]+)",
        }
    }

    /// With `master_process off` there is no title, and only its age tells the server from a command.
    fn is_serving(&self, process: &ServerProcess<'_>) -> bool {
        let line = process.command_line;
        let is_test = line
            .arguments
            .iter()
            .any(|it| it.starts_with("-t") || it.starts_with("-T"));
        line.called.starts_with("nginx: master")
            || (process.age > Duration::from_secs(10) && !is_test)
    }

    fn open(&self, master: &Arc<Master>, _: &ReaderOptions) -> Box<dyn Reader> {
        let program = Arc::clone(&master.program);
        let page_text = TextPattern {
            prefix: "Active connections: ",
            rest: "()",
        };
        let has_module = move || find_in_executable(&program.process, page_text).is_some();
        MappingReader::open(
            master,
            &Self,
            CounterPage {
                has_module: Box::new(has_module),
            },
        )
    }
}
