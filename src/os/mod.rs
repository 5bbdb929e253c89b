//! What the other modules need from the operating system: clocks, files and threads.

mod blocking_call;
mod cached_fd;
pub mod clock;
mod directory;
mod fd_budget;
mod foreign_file;
pub mod panics;
pub mod thread_pool;

pub use blocking_call::BlockingCall;
pub use cached_fd::{CachedFd, PinnedFd};
pub use directory::Directory;
pub use fd_budget::FdBudget;
pub use foreign_file::{FileId, ForeignFile, OpenError, REMOTE_TIMEOUT};
