//! Reads another process's own memory, for every source.
//!
//! - It reads only through `/proc/<pid>/mem`, opened read-only. Nothing here stops or signals a process.
//! - A read can wait for swap or a file system, so it must run on the thread pool.
//! - The process runs on meanwhile, and controls every byte. Each piece of work therefore goes through a
//!   [`MemoryView`], which bounds its reads, and repeated work through a [`CpuBudget`].
//!
//! Only 64-bit little-endian processes are read.

mod address_space;
mod cpu_budget;
mod executable;
mod library;
mod memory_file;
mod memory_view;
mod private_symbols;

pub use address_space::{Address, AddressSpace, EXECUTABLE, Fault, check};
pub use cpu_budget::CpuBudget;
pub use executable::{TextPattern, executable_exports, find_in_executable, is_64_bit};
pub use library::{Export, Library};
pub use memory_file::ProcessMemory;
pub use memory_view::MemoryView;
#[cfg(any(test, fuzzing))]
pub use private_symbols::find_in as find_private_symbols;
