//! The multiprocess directories of Python's `prometheus_client`, and of Ruby's
//! `prometheus-client-mmap`. One directory is one target.

mod aggregator;
mod application;
mod command_line;
mod file_name;
mod key;
mod keys;
mod layout;
mod metrics;
mod pool_reader;
mod retained_totals;
#[cfg(test)]
mod tests;
mod worker_file;

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use self::file_name::FileName;
use self::pool_reader::PoolReader;
use super::{
    DirectorySource, Inventory, Item, RawValue, Reader, ReaderOptions, Source, WorkerDirectory,
};
use crate::memory::AllocationGuard;
use crate::model::Problem;
use crate::os::ForeignFile;
use crate::procfs::CommandLine;

pub fn source() -> Source {
    Source {
        directory: Some(Box::new(Multiprocess)),
        inventory: Some(inventory),
        ..Source::named("python")
    }
}

struct Multiprocess;

impl DirectorySource for Multiprocess {
    fn is_worker_file(&self, name: &OsStr) -> bool {
        FileName::parse(name).is_some()
    }

    fn program(&self, command_line: &CommandLine) -> Option<String> {
        command_line::program(command_line)
    }

    fn application(&self, command_line: &CommandLine, directory: &Path) -> Option<String> {
        application::name(command_line, directory)
    }

    /// Python's `multiprocessing` starts its workers, or the server that forks them, with a line of code.
    fn is_spawned_by_master(&self, command_line: &CommandLine) -> bool {
        let is_starter = |it: &String| {
            it == "--multiprocessing-fork"
                || it.contains("from multiprocessing.forkserver import main")
        };
        command_line.arguments.last().is_some_and(is_starter)
    }

    fn open(&self, directory: &Arc<WorkerDirectory>, options: &ReaderOptions) -> Box<dyn Reader> {
        Box::new(PoolReader::new(Arc::clone(directory), options.limits))
    }
}

fn inventory(file: &ForeignFile, options: &ReaderOptions) -> Result<Inventory, Problem> {
    let copy = worker_file::copy(
        file,
        0,
        &options.limits,
        &mut AllocationGuard::new(&options.limits),
    )?;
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
