//! HotSpot. The files of this folder read its `hsperfdata_<user>/<pid>`, JDK 6 to 25. Those of `vm` read its
//! own memory, JDK 8 to 25.

mod activity;
mod after_gc;
mod clock;
mod collector;
mod command_line;
mod counters;
mod diagnose;
mod families;
mod flags;
mod gc;
mod inventory;
mod layout;
mod manifest;
mod memory;
mod metrics;
mod micrometer;
mod names;
mod options;
mod overview;
mod pauses;
mod perf_data;
mod raw;
mod semconv;
mod service_name;
mod settings;
#[cfg(test)]
mod tests;
mod vm;

use std::sync::Arc;

use self::perf_data::PerfData;
pub use self::settings::{Names, Settings, TargetSettings};
#[cfg(any(test, fuzzing))]
pub use self::vm::capture::fuzz as fuzz_memory;
use super::Source;
use super::region_format::RegionFormat;
use crate::model::SemconvMapping;

pub const NAME: &str = "hotspot";

/// `in_use` are the names that any target may be served under.
pub fn source(in_use: impl Iterator<Item = Names>) -> Source {
    let mut families = Vec::new();
    for family in in_use.flat_map(Names::families) {
        if !families.contains(&family) {
            families.push(family);
        }
    }
    Source {
        families,
        overview: Some(&overview::OVERVIEW),
        semconv_mapping: Some(Arc::new(SemconvMapping {
            source: NAME,
            conventions: semconv::list(),
        })),
        runtime: Some(&diagnose::Jvm),
        file: Some(Box::new(PerfData::default())),
        memory: Some(Box::new(vm::JvmMemory)),
        inventory: Some(PerfData::inventory),
        ..Source::named(NAME)
    }
}

/// Parses the bytes as a file of options, and as a jar.
#[cfg(any(test, fuzzing))]
pub fn fuzz_launch(bytes: &[u8]) {
    command_line::split_file(&String::from_utf8_lossy(bytes));
    manifest::Manifest::of_archive(bytes, bytes.len() as u64)
        .map(|it| it.get("Main-Class").is_some());
}
