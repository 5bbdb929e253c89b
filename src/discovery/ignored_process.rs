//! Explains why a process is no target, for `list --pid`.

use super::inspect::{Access, unfinished_inspection};
use super::tracked_process::TrackedProcess;
use crate::model::{Problem, Reason};
use crate::source::Sources;

pub fn why_no_target(known: &TrackedProcess, sources: &Sources) -> Problem {
    let no_region = |cause: &str, remedy| Problem::new(Reason::NoRegion, cause.to_owned(), remedy);
    match (known.access, known.workers.first()) {
        (Some(Access::Denied(credentials)), _) => credentials.denial("the process's mappings"),
        (_, Some(worker)) => {
            let path = worker.pool_directory.path.display();
            no_region(
                &format!("it is a worker, and its directory {path} is the target"),
                "look for that path in the whole list",
            )
        }
        (Some(Access::ForkedChild), _) => no_region(
            "it is a forked copy of a runtime, whose counters belong to the original",
            "look at its parent",
        ),
        (Some(Access::ServerWorker), _) => no_region(
            "it is a server's worker, and only the master is a target",
            "look at its parent",
        ),
        _ if known.stat.is_dying() => no_region("it has ended", "nothing to do"),
        (None, _) if !known.stat.is_kernel_thread() => unfinished_inspection(),
        _ => {
            let runtimes = sources.list_runtimes(" nor ", |it| Some(it.name().into()));
            no_region(
                &format!(
                    "it has mapped no counter file, is no known server, and holds neither {runtimes}"
                ),
                "if it starts one, look at that child process; other programs can publish with shm-counters",
            )
        }
    }
}
