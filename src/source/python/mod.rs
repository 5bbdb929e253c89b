//! The multiprocess directories of Python's `prometheus_client`, and of Ruby's
//! `prometheus-client-mmap`. One directory is one target.

mod aggregator;
mod command_line;
mod file_name;
mod key;
mod layout;
mod metrics;
mod retained_totals;
#[cfg(test)]
mod tests;
mod worker_file;

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

use self::aggregator::Aggregator;
use self::file_name::FileName;
use self::worker_file::WorkerDirectory;
use super::{
    Inlet, Inventory, Item, MappedFiles, Pool, PoolFormat, RawValue, ReaderOptions, Source,
};
use crate::model::{Problem, Row, Schema};
use crate::os::{BlockingCall, Directory, ForeignFile, OpenError};
use crate::procfs::{CommandLine, Credentials};

/// Enough for tens of thousands of files.
const TIMEOUT: Duration = Duration::from_secs(2);

pub struct Python;

impl Source for Python {
    fn name(&self) -> &'static str {
        "python"
    }

    fn open_saved(&self, path: &Path, options: &ReaderOptions) -> Option<Arc<dyn Inlet>> {
        let name = path.file_name().filter(|name| self.is_worker_file(name))?;
        let directory = Directory::open_at(rustix::fs::CWD, Path::new(".").join(path.parent()?));
        let directory = WorkerDirectory {
            directory: Arc::new(directory.ok()?),
            on_behalf_of: None,
            only: Some(name.into()),
        };
        Some(PoolReader::new(directory, options))
    }

    fn inventory(&self, file: &ForeignFile, options: &ReaderOptions) -> Result<Inventory, Problem> {
        let copy = worker_file::copy_in_use(file, 0, &options.limits)?;
        let items = layout::entries(&copy)?.into_iter().map(|entry| Item {
            name: String::from_utf8_lossy(entry.key).into(),
            type_name: "double".into(),
            unit: "none",
            variability: Item::variability(false),
            value: Some(RawValue::Double(entry.value)),
        });
        Ok(Inventory {
            items: items.collect(),
            problems: Vec::new(),
        })
    }

    fn pool(&self) -> Option<&dyn PoolFormat> {
        Some(self)
    }
}

impl PoolFormat for Python {
    fn is_worker_file(&self, name: &OsStr) -> bool {
        FileName::parse(name).is_some()
    }

    fn program(&self, command_line: &CommandLine) -> Option<String> {
        command_line::program(command_line)
    }

    fn open(
        &self,
        directory: Arc<Directory>,
        on_behalf_of: Option<Credentials>,
        options: &ReaderOptions,
    ) -> Arc<dyn Pool> {
        let directory = WorkerDirectory {
            directory,
            on_behalf_of,
            only: None,
        };
        PoolReader::new(directory, options)
    }
}

/// Keeps the directory's file system, which may hang, away from the threads that ask.
struct PoolReader {
    aggregator: Arc<Mutex<Aggregator>>,
    reading: BlockingCall,
    maintenance: BlockingCall,
    is_wanted: AtomicBool,
}

impl PoolReader {
    fn new(directory: WorkerDirectory, options: &ReaderOptions) -> Arc<Self> {
        Arc::new(Self {
            aggregator: Arc::new(Mutex::new(Aggregator::new(directory, options.limits))),
            reading: BlockingCall::default(),
            maintenance: BlockingCall::default(),
            is_wanted: AtomicBool::new(true),
        })
    }
}

impl Inlet for PoolReader {
    fn read(&self, row: &mut Row) -> Result<Arc<Schema>, Problem> {
        let aggregator = Arc::clone(&self.aggregator);
        let outcome = self.reading.run(TIMEOUT, move || aggregator.lock().read());
        let (schema, numbers) =
            outcome.map_err(|error| OpenError::from(error).into_problem("the directory"))??;
        row.clear();
        row.numbers.extend(numbers);
        Ok(schema)
    }

    fn set_wanted(&self, is_wanted: bool) {
        self.is_wanted.store(is_wanted, Relaxed);
    }
}

impl Pool for PoolReader {
    fn maintain(&self, mapped_files: Option<MappedFiles>, options: &ReaderOptions) {
        let (aggregator, limits) = (Arc::clone(&self.aggregator), options.limits);
        let is_wanted = self.is_wanted.load(Relaxed);
        let maintain = move || match is_wanted {
            true => aggregator.lock().maintain(mapped_files, limits),
            false => aggregator.lock().clear(),
        };
        // Whatever goes wrong here, the next read reports.
        drop(self.maintenance.run(TIMEOUT, maintain));
    }
}
