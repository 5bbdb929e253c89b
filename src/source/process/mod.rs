//! What the kernel tells about any process: its usage, its threads, its cgroup and whether it is stopped.

mod cgroup_meter;
mod families;
mod group_name;
mod overview;
mod reader;
mod thread_groups;
mod thread_meter;

pub use self::families::{
    CPU, FAMILIES, MAX_FDS, OPEN_FDS, RESIDENT, START_TIME, STOPPED, VIRTUAL,
};
pub use self::group_name::group_of_thread;
pub use self::overview::OVERVIEW;
pub use self::reader::{Detail, ProcessReader};
pub use self::thread_groups::OTHER as OTHER_GROUP;
