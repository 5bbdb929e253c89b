//! The performance monitor of Xtensa cores, as ESP-IDF prints it on a board's console.

mod board;
mod console;
mod console_reader;
mod events;
mod metrics;
mod port;
mod register;
mod settings;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use self::board::Board;
use self::console_reader::ConsoleReader;
pub use self::settings::Settings;
use super::{Device, Inlet, Inventory, ReaderOptions, Source};
use crate::model::{Family, Problem};
use crate::os::{ForeignFile, OpenError};

pub struct Xtensa(pub Vec<Settings>);

impl Source for Xtensa {
    fn name(&self) -> &'static str {
        "xtensa"
    }

    fn open_saved(&self, path: &Path, _wishes: &ReaderOptions) -> Option<Arc<dyn Inlet>> {
        let name = path.file_stem()?.to_string_lossy();
        let board = Board::of_log(&name, &ForeignFile::open_named(path).ok()?).ok()?;
        (!board.is_empty()).then(|| ConsoleReader::with_board(board, None) as _)
    }

    fn inventory(&self, file: &ForeignFile, _wishes: &ReaderOptions) -> Result<Inventory, Problem> {
        let board =
            Board::of_log("", file).map_err(|error| OpenError::from(error).into_problem("it"))?;
        Ok(metrics::inventory(&board))
    }

    fn families(&self) -> Vec<&'static Family> {
        events::families().chain([&metrics::LAST_SEEN]).collect()
    }

    fn devices(&self, options: &ReaderOptions) -> Vec<Device> {
        let open = if options.no_device_access {
            ConsoleReader::read_once
        } else {
            ConsoleReader::start
        };
        let device = |settings: Settings| Device {
            name: settings.name.0.clone(),
            path: settings.path.clone(),
            settings: format!("{settings:?}"),
            open: Box::new(move || open(settings.clone())),
        };
        self.0.iter().cloned().map(device).collect()
    }
}
