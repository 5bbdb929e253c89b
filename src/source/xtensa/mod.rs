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
pub use self::settings::Devices;
use super::{Connection, Device, DeviceSource, Inventory, ReaderOptions, Source};
use crate::model::Problem;
use crate::os::{ForeignFile, OpenError};

pub fn source(devices: Devices) -> Source {
    Source {
        families: events::families().chain([&metrics::LAST_SEEN]).collect(),
        device: Some(Box::new(devices)),
        inventory: Some(inventory),
        ..Source::named("xtensa")
    }
}

impl DeviceSource for Devices {
    fn devices(&self) -> Vec<Device> {
        let devices = self.0.iter().map(|settings| Device {
            name: settings.name.0.clone(),
            path: settings.path.clone(),
            settings: format!("{settings:?}"),
        });
        devices.collect()
    }

    fn connect(&self, index: usize, options: &ReaderOptions) -> Arc<dyn Connection> {
        match options.no_device_access {
            true => ConsoleReader::read_once(&self.0[index]),
            false => ConsoleReader::start(self.0[index].clone()),
        }
    }

    fn open_log(&self, path: &Path) -> Option<Arc<dyn Connection>> {
        let name = path.file_stem()?.to_string_lossy();
        let board = Board::of_log(&name, &ForeignFile::open_named(path).ok()?).ok()?;
        (!board.is_empty()).then(|| ConsoleReader::with_board(board, None) as _)
    }
}

fn inventory(file: &ForeignFile, _options: &ReaderOptions) -> Result<Inventory, Problem> {
    let board = Board::of_log("", file).map_err(|error| OpenError::Io(error).into_problem("it"))?;
    Ok(metrics::inventory(&board))
}
