//! Finds the directories of a process's cgroup: one in version 2, and one for each controller in version 1.
//!
//! The path in `/proc/<pid>/cgroup` depends on our cgroup namespace, and what is mounted on our
//! container. So each place where the directory may be is tried, and it must list the process.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{CWD, FsWord};

use super::cgroup_directory::CgroupDirectory;
use super::{Process, Root};
use crate::model::{Interner, keyed_hash};
use crate::os::{Directory, FileId};

const MOUNT: &str = "/sys/fs/cgroup";
/// The types that `statfs` gives for version 1 and version 2.
const FILE_SYSTEMS: [FsWord; 2] = [0x0027_e0eb, 0x6367_7270];
const CONTROLLERS: [&str; 3] = ["memory", "cpu", "freezer"];
const MAX_DEPTH: usize = 16;
const MAX_LISTING: u64 = 1 << 20;

static DIRECTORIES: Interner<CgroupDirectory> = Interner::new();

/// The root cgroup has no directories here, since it has no limits and stands for the whole host.
#[derive(Clone, Debug, Default)]
pub struct Cgroup {
    /// A hash of the `/proc/<pid>/cgroup` that it was found by.
    membership: u64,
    /// Whether the process's own mounts were searched too.
    is_final: bool,
    pub directories: Vec<Arc<CgroupDirectory>>,
}

impl Cgroup {
    /// Returns `None` if the process has not moved, and no more can be found than before.
    pub(super) fn locate_again(&self, process: &Process, root: Option<&Root>) -> Option<Self> {
        let text = process.read_text("cgroup").ok()?;
        let membership = keyed_hash(&text);
        if membership == self.membership && (self.is_final || root.is_none()) {
            return None;
        }
        let find = |line: &str| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let mounts = mount_names(controllers);
            let in_mount = |mount: Directory| find_in_mount(&mount, path, process.pid());
            let in_ours = |mount: &PathBuf| in_mount(Directory::open_at(CWD, mount).ok()?);
            let in_its = |mount: &PathBuf| in_mount(root?.directory.subdirectory(mount).ok()?);
            let mut its_mounts = mounts.iter().filter(|_| path != "/");
            mounts
                .iter()
                .find_map(in_ours)
                .or_else(|| its_mounts.find_map(in_its))
        };
        Some(Self {
            membership,
            is_final: root.is_some(),
            directories: text.lines().filter_map(find).collect(),
        })
    }

    pub fn is_frozen(&self) -> bool {
        self.directories.iter().any(|it| it.is_frozen())
    }
}

/// Where a hierarchy with these controllers may be mounted. One that we do not read has no place.
fn mount_names(controllers: &str) -> Vec<PathBuf> {
    let reversed = Vec::from_iter(controllers.rsplit(',')).join(",");
    let mut names = match controllers.split(',').find(|it| CONTROLLERS.contains(it)) {
        _ if controllers.is_empty() => vec!["", "unified"],
        Some(controller) => vec![controllers, &reversed, controller],
        None => Vec::new(),
    };
    names.dedup();
    names
        .into_iter()
        .map(|it| Path::new(MOUNT).join(it))
        .collect()
}

/// The mount may begin at any of the cgroup's ancestors, so each ending of its path is tried.
fn find_in_mount(mount: &Directory, path: &str, pid: u32) -> Option<Arc<CgroupDirectory>> {
    let names = Vec::from_iter(
        path.split('/')
            .filter(|it| !matches!(*it, "" | ".."))
            .take(MAX_DEPTH),
    );
    (0..=names.len()).find_map(|skipped| {
        let ending = Path::new(".").join(names[skipped..].join("/"));
        let directory = mount.subdirectory(&ending).ok()?;
        let open = |name: &str| directory.open_kernel_file(name, &FILE_SYSTEMS);
        let listing = open("cgroup.procs")?;
        // Another process with this path has been found in this directory, which saves reading the list.
        let key = keyed_hash((FileId::from(&listing.metadata().ok()?), path));
        if let Some(known) = DIRECTORIES.get(key) {
            return Some(known);
        }
        let is_root = open("cgroup.events").is_none()
            && (open("release_agent").is_some() || open("tasks").is_none());
        let pid = pid.to_string();
        let mut pids = BufReader::new(listing.take(MAX_LISTING))
            .lines()
            .map_while(Result::ok);
        if is_root || !pids.any(|it| it == pid) {
            return None;
        }
        Some(DIRECTORIES.intern(key, Arc::new(CgroupDirectory::open(open)?)))
    })
}
