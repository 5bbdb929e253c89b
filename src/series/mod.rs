//! Computes the values of a reader's series, and keeps their state from one read to the next.

mod background_reader;
mod compiled_schema;
mod counter;
mod dependency_table;
mod histogram_estimator;
mod last_read;
mod per_target_limits;
mod reader_state;
mod series_state;
mod settings;
#[cfg(test)]
mod tests;
mod value_state;

pub use self::background_reader::PendingRead;
pub use self::compiled_schema::{CompiledSchema, SeriesConfig};
pub use self::per_target_limits::PerTargetLimits;
pub use self::reader_state::ReaderState;
pub use self::series_state::Reading;
#[cfg(test)]
pub use self::series_state::SeriesState;
pub use self::settings::SamplerSettings;
