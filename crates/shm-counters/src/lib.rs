//! Publishes metrics in shared memory, where `shm_exporter` finds them by itself. The program
//! needs no port, thread or HTTP stack.
//!
//! ```
//! use shm_counters::Metric;
//!
//! let served = Metric::new("shop_requests")
//!     .help("Requests served.")
//!     .label("route", "/cart")
//!     .counter();
//! served.increment();
//! assert_eq!(served.get(), 1);
//! ```
//!
//! Registering takes a lock, so keep the handle: it is `Copy`, and an update through it is
//! lock-free and allocates nothing. Nothing here fails. Where a series cannot be published, its
//! handle does nothing, the region counts it, and standard error gets one message for each cause.
//!
//! In a forked child, inherited handles publish nothing. Registering again gives it its own region.
//!
//! | Variable | Default | |
//! |---|---|---|
//! | `SHM_COUNTERS_DIR` | `/dev/shm` | Where the region is made |
//! | `SHM_COUNTERS_SIZE` | `1048576` | Its size in bytes, from 4096 to 8388608 |

#![warn(missing_docs)]

#[allow(unsafe_code)]
mod ffi;
mod format;
mod handles;
#[allow(unsafe_code)]
mod lifecycle;
mod metric;
#[allow(unsafe_code)]
mod region;
mod registry;
mod report;
mod sweep;

pub use handles::{Counter, FloatCounter, Gauge, Histogram, PerformanceCounter, Timer};
pub use metric::{DEFAULT_BUCKETS, Metric, WindowsType};
#[doc(hidden)]
pub use report::write_line;

/// Names the program in place of its executable. It has an effect only before the first
/// registration. An empty name leaves the choice to the exporter.
pub fn set_program(name: &str) {
    lifecycle::with_registry(|registry| registry.set_program(name));
}
