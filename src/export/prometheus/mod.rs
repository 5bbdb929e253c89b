//! Encodes a snapshot in the three formats that Prometheus scrapes: text, OpenMetrics and protobuf.

mod by_family;
mod format;
mod protobuf;
#[cfg(test)]
mod tests;
mod text;

pub use self::by_family::SamplesByFamily;
pub use self::format::{Chunks, Format, chunks, encode};
