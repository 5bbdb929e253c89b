//! Computes the values of a reader's series, and keeps their state from one read to the next.

mod counter;
mod histogram_estimator;
mod reader_state;
mod series_state;
mod settings;

pub use self::reader_state::ReaderState;
pub use self::series_state::{Reading, SeriesConfig, SeriesState};
pub use self::settings::SamplerSettings;
