//! Facts about the host, and about how much of it the exporter can see.

/// Whether we are in the host's pid namespace, from which no process is hidden.
pub fn sees_whole_host() -> bool {
    const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;
    // Under `hidepid`, other users' processes are missing, and pid 1 with them.
    rustix::fs::stat("/proc/self/ns/pid").is_ok_and(|ns| ns.st_ino == INITIAL_PID_NAMESPACE)
        && rustix::fs::stat("/proc/1/stat").is_ok()
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// A text that differs between any two hosts, and with each boot.
pub fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| host_name())
}

/// The inode of our pid namespace, or 0 if it is unknown.
pub fn own_pid_namespace() -> u64 {
    rustix::fs::stat("/proc/self/ns/pid").map_or(0, |it| it.st_ino)
}
