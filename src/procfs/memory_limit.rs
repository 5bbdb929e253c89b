//! The memory limit of the daemon's own cgroup, in version 1 or 2.

use std::fs;
use std::path::Path;

/// Returns `None` if there is no limit, or none that can be seen.
pub fn own_memory_limit() -> Option<usize> {
    let cgroups = fs::read_to_string("/proc/self/cgroup").ok()?;
    memory_limit(&cgroups, Path::new("/sys/fs/cgroup"))
}

/// The lowest limit of the cgroup and those above it. A container without a cgroup namespace has its
/// own cgroup at the root of the mount, and the directories between do not exist.
fn memory_limit(cgroups: &str, mount: &Path) -> Option<usize> {
    // Version 1 writes "no limit" as a number near the largest.
    const NO_LIMIT: usize = 1 << 62;
    let mut limits = Vec::new();
    for line in cgroups.lines() {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|it| it == "memory") => {
                (mount.join("memory"), "memory.limit_in_bytes")
            }
            _ => continue,
        };
        for cgroup in Path::new(path.trim_start_matches('/')).ancestors() {
            let text = fs::read_to_string(mount.join(cgroup).join(file)).unwrap_or_default();
            limits.extend(text.trim().parse::<usize>());
        }
    }
    limits.into_iter().min().filter(|&it| it < NO_LIMIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_the_daemon_counts_in_either_version() {
        let mount = tempfile::tempdir().unwrap();
        for (path, content) in [
            ("pod/memory.max", "1000\n"),
            ("pod/exporter/memory.max", "max\n"),
            ("free/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory/unit/memory.limit_in_bytes", "2000\n"),
        ] {
            let path = mount.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        let limit = |cgroups| memory_limit(cgroups, mount.path());
        assert_eq!(limit("0::/pod/exporter\n"), Some(1000));
        assert_eq!(limit("0::/free\n"), None);
        assert_eq!(
            limit("5:cpu:/pod\n4:memory:/unit/hidden\n0::/\n"),
            Some(2000)
        );
        assert_eq!(limit("4:memory:/\n"), None);
    }
}
