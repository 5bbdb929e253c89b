//! What procfs tells about a process. Nothing here knows a runtime or a format.

mod cgroup;
mod cgroup_directory;
mod command_line;
mod cpu_clock;
mod credentials;
mod exits;
mod host;
mod host_load;
mod kubelet;
mod maps;
mod memory_limit;
mod placement;
mod process;
mod process_table;
mod program;
mod root;
mod sockets;
mod stat;
#[cfg(test)]
pub mod testing;
mod thread_times;
mod threads;
mod time_namespace;
mod usage;

pub use cgroup::Cgroup;
pub use cgroup_directory::{CgroupReporter, CgroupUsage};
pub use command_line::{CommandLine, Environment};
pub use credentials::Credentials;
pub use exits::{ExitWatcher, Waker};
pub use host::{boot_id, host_name, own_pid_namespace, sees_whole_host};
pub use host_load::HostLoad;
pub use kubelet::KubeletLogs;
pub use maps::{MappedFile, Maps, is_anonymous};
pub use memory_limit::own_memory_limit;
pub use process::{Process, is_gone};
pub use process_table::Procfs;
pub use program::{Exit, GroupsOfThreads, Program};
pub use root::Root;
pub use stat::Stat;
pub use thread_times::ThreadTime;
pub use threads::{Threads, TooManyThreads};
pub use usage::{Usage, UsageMeter};

#[cfg(any(test, fuzzing))]
pub fn parse_as_every_file(bytes: &[u8]) -> CommandLine {
    let text = String::from_utf8_lossy(bytes);
    Stat::parse(bytes).map(|stat| stat.started());
    Credentials::parse(&text, 1);
    credentials::translate(&text, 1000);
    HostLoad::parse(&text, &text);
    placement::parse(&text);
    sockets::parse_listener(&text);
    Environment(text.to_string()).is_overwritten();
    cgroup_directory::value_of(&text, "oom_kill");
    time_namespace::parse_monotonic_offset(&text);
    maps::Line::parse(bytes);
    threads::name_if_runnable(bytes);
    usage::parse_max_descriptors(bytes);
    CommandLine::parse(&text, String::new(), None)
}
