//! Explains why no target at all has been found, since an empty scrape must not pass for a healthy one.

use std::path::Path;

use crate::model::{Problem, Reason};
use crate::source::Sources;

/// Even a pid namespace of our own may hold the daemon, a `list` and an init.
const PROCESSES_OF_OUR_OWN: usize = 3;

pub struct Visibility<'a> {
    pub directory: Option<&'a Path>,
    /// How many processes there are, and how many are closed to us, unless none is scanned.
    pub processes: Option<(usize, usize)>,
    pub sees_whole_host: bool,
    pub sources: &'a Sources,
}

impl Visibility<'_> {
    pub fn explain(&self) -> Problem {
        const SHARE_PIDS: &str = "share the targets' pid namespace: hostPID or --pid=host for a node, \
            shareProcessNamespace or --pid=container:NAME for a sidecar; or share a volume, and list it \
            in discovery.directories";
        let runtimes = self
            .sources
            .list_runtimes(" or ", |it| Some(it.name().into()));
        let homes = self.sources.list_runtimes(" or ", |it| {
            Some(format!("{} for {}", it.home()?.display(), it.name()))
        });
        match (self.directory, self.processes) {
            (Some(directory), _) => Problem::new(
                Reason::EmptyDirectory,
                format!("{} holds no counter file", directory.display()),
                format!("mount the same volume in the application's container, at {homes}"),
            ),
            (_, None) => Problem::new(
                Reason::NoRuntime,
                "discovery.processes is false and no directory is listed",
                "set discovery.directories, or discovery.processes = true",
            ),
            (_, Some((..=PROCESSES_OF_OUR_OWN, 0))) => Problem::new(
                Reason::NoProcessVisible,
                "the exporter sees no process but its own",
                SHARE_PIDS,
            ),
            (_, Some((seen, denied))) => Problem::new(
                // In a pod, a closed process is most likely the application.
                match denied > 0 && !self.sees_whole_host {
                    true => Reason::PermissionDenied,
                    false => Reason::NoRuntime,
                },
                format!(
                    "none of the {seen} processes visible here holds {runtimes} or publishes counters; {denied} of them are closed to this user"
                ),
                match (denied, self.sees_whole_host) {
                    (1.., _) => {
                        "if one of those embeds a runtime, run as its uid and gid, or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"
                    }
                    (0, false) => SHARE_PIDS,
                    (0, true) => {
                        "none, if none runs; `shm_exporter list --pid N` explains any one process"
                    }
                },
            ),
        }
    }
}
