//! Sources that read a device, such as a serial port, that the configuration names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Reader, ReaderOptions};

pub trait DeviceSource: Send + Sync {
    /// The devices in the configuration, in the order in which `connect` counts them.
    fn devices(&self) -> Vec<Device>;

    fn connect(&self, index: usize, options: &ReaderOptions) -> Arc<dyn Connection>;

    /// Reads a saved log of a device's output. Returns `None` if the file is not one.
    fn open_log(&self, path: &Path) -> Option<Arc<dyn Connection>>;
}

pub struct Device {
    pub name: String,
    pub path: PathBuf,
    /// All of its settings as text. A reload connects anew only if they have changed.
    pub settings: String,
}

/// An open device. It outlives its readers, since opening a port again can reset a board.
pub trait Connection: Send + Sync {
    fn reader(self: Arc<Self>) -> Box<dyn Reader>;
}
