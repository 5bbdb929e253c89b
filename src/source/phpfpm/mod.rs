//! PHP-FPM, which keeps a scoreboard for each pool of workers, and OPcache, which holds their compiled scripts.

mod families;
mod metrics;
mod opcache;
mod overview;
mod scoreboard;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::metrics::FpmFormat;
use super::server::{MappingReader, Master, ServerProcess, ServerSource};
use super::{Reader, ReaderOptions, Source};
use crate::process_memory::TextPattern;

pub fn source() -> Source {
    Source::of_server(
        "phpfpm",
        &PhpFpm,
        families::FAMILIES,
        Vec::new(),
        &overview::OVERVIEW,
    )
}

struct PhpFpm;

impl ServerSource for PhpFpm {
    /// Distributions call it `php-fpm`, `php-fpm8.2` or `php82-fpm`.
    fn is_executable(&self, name: &str) -> bool {
        name.starts_with("php") && name.contains("-fpm")
    }

    fn version_pattern(&self) -> TextPattern {
        TextPattern {
            prefix: "X-Powered-By: PHP/",
            rest: r"^(\d+\.\d+\.\d+)",
        }
    }

    /// It takes this title once it has made its scoreboards.
    fn is_serving(&self, process: &ServerProcess<'_>) -> bool {
        process.command_line.called.starts_with("php-fpm: master")
    }

    fn open(&self, master: &Arc<Master>, options: &ReaderOptions) -> Box<dyn Reader> {
        MappingReader::open(
            master,
            &Self,
            FpmFormat::new(master.program.process.monotonic_lead(), options.limits),
        )
    }
}

/// The bytes are tried beside a sound pool too, since OPcache is not served without one.
#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    let pool = include_bytes!(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/phpfpm/pool-8.2.bin"
    ));
    for mappings in [&[bytes][..], &[pool, bytes]] {
        drop(super::server::fixture::read(
            &mut FpmFormat::new(0.0, Default::default()),
            mappings,
        ));
    }
}
