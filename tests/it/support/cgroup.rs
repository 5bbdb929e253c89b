//! A cgroup for a test's own processes, in whichever version the host has.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Launch, eventually};

const MOUNT: &str = "/sys/fs/cgroup";

pub struct Cgroup {
    path: PathBuf,
    is_v2: bool,
}

impl Cgroup {
    /// With the controller `memory`, `cpu` or `freezer`. `unified` asks for version 2, with no controller.
    pub fn new(controller: &str) -> Self {
        let (of_controller, name) = (
            Path::new(MOUNT).join(controller),
            format!("shm-test-{}", fastrand::u64(..)),
        );
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own_path = own.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers
                .split(',')
                .any(|it| it == controller)
                .then_some(path)
        });
        let parent = match own_path {
            Some(path) => of_controller.join(path.trim_start_matches('/')),
            None if of_controller.exists() => of_controller,
            None => MOUNT.into(),
        };
        let path = parent.join(name);
        fs::create_dir(&path).expect("the tests need root and a writable /sys/fs/cgroup");
        Self {
            path,
            is_v2: own_path.is_none(),
        }
    }

    pub fn with_memory_limit(bytes: usize) -> Self {
        let cgroup = Self::new("memory");
        cgroup.write(["memory.limit_in_bytes", "memory.max"], &bytes.to_string());
        // Without this, a host with swap would not kill.
        let _ = fs::write(cgroup.file(["memory.swappiness", "memory.swap.max"]), "0");
        cgroup
    }

    /// The quota is of each period of 100 ms.
    pub fn set_cpu_quota(&self, millis: u32) {
        self.write(
            ["cpu.cfs_quota_us", "cpu.max"],
            &(1000 * millis).to_string(),
        );
    }

    /// Returns once the kernel says that it is so.
    pub fn set_frozen(&self, is_frozen: bool) {
        let text =
            [["THAWED", "FROZEN"], ["0", "1"]][usize::from(self.is_v2)][usize::from(is_frozen)];
        self.write(["freezer.state", "cgroup.freeze"], text);
        eventually("the freezer has acted", || {
            self.read(["freezer.state", "cgroup.events"])
                .trim_end()
                .ends_with(text)
                .then_some(())
        });
    }

    /// Each of these takes a file's name in version 1 and in version 2.
    pub fn read(&self, names: [&str; 2]) -> String {
        fs::read_to_string(self.file(names)).unwrap()
    }

    fn write(&self, names: [&str; 2], text: &str) {
        fs::write(self.file(names), text).unwrap();
    }

    fn file(&self, names: [&str; 2]) -> PathBuf {
        self.path.join(names[usize::from(self.is_v2)])
    }
}

/// It must outlive its processes.
impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.path);
    }
}

impl Launch {
    pub fn in_cgroup(self, cgroup: &Cgroup) -> Self {
        let script = format!(
            "echo $$ > {}/cgroup.procs; exec \"$@\"",
            cgroup.path.display()
        );
        self.through(&["sh", "-ec", &script, "sh"])
    }
}
