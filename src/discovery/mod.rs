//! Finds targets among the processes, in directories and in the configuration, and notices when
//! they end. It runs on one thread, and reports what it finds as a list of [`Change`]s.

mod deleted_pools;
mod devices;
mod directories;
mod discovered_target;
mod ignored_process;
mod inspect;
mod listing;
mod naming;
mod no_targets;
mod passes;
mod pool_directory;
mod pool_leader;
mod pools;
mod process_details;
mod process_scanner;
mod restart_watch;
mod saved_files;
mod servers;
mod settings;
mod target_limit;
#[cfg(test)]
mod tests;
mod tracked_process;

pub use self::discovered_target::{Availability, Change, DiscoveredTarget, Location, TargetKey};
pub use self::passes::{Discovery, ScanStats};
pub use self::saved_files::{open_saved, saved_files};
pub use self::settings::Settings;
