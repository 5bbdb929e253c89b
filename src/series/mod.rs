//! Computes the values of a reader's series, and keeps their state from one read to the next.

mod background_reader;
mod counter;
mod histogram_estimator;
mod reader_state;
mod series_state;
mod settings;

pub use self::background_reader::PendingRead;
pub use self::reader_state::ReaderState;
#[cfg(test)]
pub use self::series_state::SeriesState;
pub use self::series_state::{Reading, SeriesConfig};
pub use self::settings::SamplerSettings;
