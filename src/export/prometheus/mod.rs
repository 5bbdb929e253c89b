//! Encodes a snapshot in the three formats that Prometheus scrapes: text, OpenMetrics and protobuf.

mod by_family;
mod family_index;
mod family_text;
mod format;
mod line_parts;
mod protobuf;
#[cfg(test)]
mod tests;
mod text;

pub use self::by_family::SamplesByFamily;
pub use self::family_index::IndexCache;
pub use self::format::{Chunks, Format, chunks, encode};
