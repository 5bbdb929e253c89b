//! The sources. Each knows one runtime or format, and is one folder and one line in `registry.rs`.
//!
//! A [`Source`] reads any of five things, and implements one trait for each: a file, a directory, a
//! process's memory, a server or a device. Each of those yields a [`Reader`]. No module outside this one names
//! a runtime.

mod apache;
mod counter_type;
mod definition;
mod device_source;
mod directory_source;
mod dotnet;
mod file_source;
mod gc_overview;
mod hotspot;
mod input;
mod inventory;
mod memory_source;
mod mono;
mod nginx;
mod phpfpm;
pub mod process;
mod python;
mod reader;
mod region_format;
mod region_reader;
mod registry;
mod runtime;
mod server;
mod settings;
mod shm_counters;
#[cfg(test)]
pub mod testing;
mod varnish;
mod windows_counter;
mod xtensa;

pub use definition::Source;
pub use device_source::{Connection, Device, DeviceSource};
pub use directory_source::{DirectorySource, MappedFiles, WorkerDirectory};
#[cfg(any(test, fuzzing))]
pub use dotnet::fuzz as fuzz_dotnet;
pub use file_source::{FileSource, HEAD_LENGTH, Region, Writer};
#[cfg(any(test, fuzzing))]
pub use hotspot::{fuzz_launch as fuzz_jvm_launch, fuzz_memory as fuzz_jvm_memory};
pub use input::{Input, Origin};
pub use inventory::{Inventory, Item, RawValue};
pub use memory_source::{MemoryPart, MemorySource};
pub use reader::{BetweenScrapes, Blocking, ParsePermit, Reader, ReaderOptions};
pub use registry::Sources;
pub use runtime::{Runtime, RuntimeProcess, SERVICE_VARIABLE};
pub use server::{Master, ServerProcess, ServerSource};
pub use settings::{MetricNames, Settings, TargetSettings};
#[cfg(any(test, fuzzing))]
pub use {
    apache::fuzz as fuzz_apache, nginx::fuzz as fuzz_nginx, phpfpm::fuzz as fuzz_phpfpm,
    varnish::fuzz as fuzz_varnish,
};
