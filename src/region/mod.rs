//! Opens and reads files that another process owns and is writing.
//!
//! Every byte may change or vanish during a read. No reference into a mapping ever exists:
//! structure is parsed from a private copy, and values are single atomic loads.

#[allow(unsafe_code)]
mod allocator;
mod blocking_call;
mod cached_fd;
mod cell;
#[allow(unsafe_code)]
mod change_detector;
mod deferred_close;
mod directory;
mod fd_budget;
mod foreign_file;
mod layout_check;
#[allow(unsafe_code)]
mod mapping;
#[allow(unsafe_code)]
mod sigbus;

pub use allocator::{trim_heap, tune_allocator};
pub use blocking_call::BlockingCall;
pub use cached_fd::CachedFd;
pub use cell::{ByteOrder, Cell, Primitive};
pub use change_detector::ChangeDetector;
pub use directory::Directory;
pub use fd_budget::FdBudget;
pub use foreign_file::{FileId, ForeignFile, OpenError};
pub use layout_check::{LayoutCheck, Memory};
pub use mapping::{Mapping, with_untouched_mapping};
pub use sigbus::faults_survived;
