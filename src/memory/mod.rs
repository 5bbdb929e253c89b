//! Loads values from memory that another process is writing.
//!
//! Every byte may change or vanish during a read. No reference into a mapping ever exists:
//! structure is parsed from a private copy, and values are single atomic loads.

mod allocation_guard;
#[allow(unsafe_code)]
mod allocator;
mod cell;
#[allow(unsafe_code)]
mod change_detector;
mod layout_check;
#[allow(unsafe_code)]
mod mapping;
#[allow(unsafe_code)]
mod name_lookup;
#[allow(unsafe_code)]
mod pidfd;
#[allow(unsafe_code)]
mod prefetch;
#[allow(unsafe_code)]
mod sigbus;
mod working_set;

pub use allocation_guard::AllocationGuard;
pub use allocator::{request_trim, take_trim_request, trim_heap, tune_allocator};
pub use cell::{ByteOrder, Cell, PackedCell, Primitive};
pub use change_detector::ChangeDetector;
pub use layout_check::{LayoutCheck, Memory};
pub use mapping::{Mapping, with_untouched_mapping};
pub use name_lookup::use_built_in_name_lookup;
pub use pidfd::wait_status;
pub use prefetch::{prefetch, prefetch_counts, prefetch_values};
pub use sigbus::faults_survived;
pub use working_set::WorkingSet;
