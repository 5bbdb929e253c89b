//! What procfs tells about a process. Nothing here knows a runtime or a format.

mod cgroup;
mod command_line;
mod cpu_clock;
mod credentials;
mod exits;
mod host;
mod kubelet;
mod maps;
mod memory_limit;
mod process;
mod process_table;
mod program;
mod root;
mod stat;
#[cfg(test)]
pub mod testing;
mod threads;
mod time_namespace;
mod usage;

pub use command_line::CommandLine;
pub use credentials::Credentials;
pub use exits::{ExitWatch, ExitWatcher, Waker};
pub use host::{boot_id, host_name, sees_whole_host};
pub use kubelet::KubeletLogs;
pub use maps::{MappedFile, Maps};
pub use memory_limit::own_memory_limit;
pub use process::{Process, is_gone};
pub use process_table::Procfs;
pub use program::Program;
pub use root::Root;
pub use stat::Stat;
pub use threads::{Threads, TooManyThreads};
pub use usage::{Usage, UsageMeter};

#[cfg(any(test, fuzzing))]
pub fn parse_as_every_file(bytes: &[u8]) -> CommandLine {
    let text = String::from_utf8_lossy(bytes);
    Stat::parse(bytes).map(|stat| stat.started());
    Credentials::parse(&text, 1);
    credentials::translate(&text, 1000);
    cgroup::parse(&text);
    time_namespace::parse_monotonic_offset(&text);
    maps::Line::parse(bytes);
    threads::name_if_runnable(bytes);
    usage::parse_max_descriptors(bytes);
    CommandLine::parse(&text, String::new(), None)
}
