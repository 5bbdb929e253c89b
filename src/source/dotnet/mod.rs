//! .NET 8, 9 and 10, whose runtime is called CoreCLR. It has no region, so its counters are read from its memory.
//!
//! They have no symbols, and there are two ways to them. A *getter* is a small native function of the runtime,
//! such as the one behind `GC.CollectionCount`; it is found by name and evaluated. A *static* is a static field
//! of the base library, which is found by name through the runtime's records of types.

mod clr;
mod collector;
mod evaluator;
mod families;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod image;
mod metadata;
mod metrics;
mod overview;
mod reader;
mod runtime;
mod semconv;
mod thread_pool;
mod types;

use std::sync::Arc;

#[cfg(any(test, fuzzing))]
pub use self::fuzz::fuzz;
use super::Source;
use crate::model::SemconvMapping;

pub fn source() -> Source {
    const NAME: &str = "dotnet";
    Source {
        families: families::FAMILIES.to_vec(),
        semconv_mapping: Some(Arc::new(SemconvMapping {
            source: NAME,
            conventions: semconv::list(),
        })),
        overview: Some(&overview::OVERVIEW),
        runtime: Some(&runtime::Dotnet),
        memory: Some(Box::new(reader::ClrMemory)),
        ..Source::named(NAME)
    }
}
