//! Finds out which of a process's threads are runnable, from their `stat` files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::AtFlags;

use super::{Process, Program, is_gone};
use crate::os::CachedFd;

pub struct Threads {
    program: Arc<Program>,
    /// Each thread's `stat` file by its id, or `None` if there is no descriptor to spare for it.
    stats: BTreeMap<u32, Option<CachedFd<File>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooManyThreads;

impl Threads {
    pub fn new(program: Arc<Program>) -> Self {
        Self {
            program,
            stats: BTreeMap::new(),
        }
    }

    /// Passes the name of each runnable thread to `visit`. That includes those waiting for a CPU.
    pub fn each_runnable(
        &mut self,
        limit: usize,
        mut visit: impl FnMut(&[u8]),
    ) -> io::Result<Result<(), TooManyThreads>> {
        let process = &self.program.process;
        // An error drops all the files, since descriptors may have run out and scrapes need them more.
        let known = std::mem::take(&mut self.stats);
        // The directory has a link for each thread.
        let directory = rustix::fs::statat(&process.directory, "task", AtFlags::empty())?;
        let count = (directory.st_nlink as usize).saturating_sub(2);
        if count > limit {
            return Ok(Err(TooManyThreads));
        }
        let mut alive = BTreeMap::new();
        let mut check = |id, stat, alive: &mut BTreeMap<_, _>| {
            match process.visit_if_runnable(id, stat, &mut visit) {
                Ok(stat) => drop(alive.insert(id, stat.within_budget())),
                Err(error) if is_gone(&error) => {}
                Err(error) => return Err(error),
            }
            Ok(())
        };
        let known_count = known.len();
        for (id, stat) in known {
            check(id, stat, &mut alive)?;
        }
        if alive.len() != known_count || alive.len() != count {
            for id in process.thread_ids(limit)? {
                if !alive.contains_key(&id) {
                    check(id, None, &mut alive)?;
                }
            }
        }
        self.stats = alive;
        Ok(Ok(()))
    }
}

impl Process {
    /// The names of the oldest threads. Any user may read them.
    pub fn first_thread_names(&self) -> Vec<String> {
        // A runtime may start a garbage collector's thread for each core before its own threads.
        const ENOUGH: usize = 256;
        let ids = self.thread_ids(ENOUGH).into_iter().flatten();
        let names = ids.filter_map(|id| self.read_text(&format!("task/{id}/comm")).ok());
        names.map(|name| name.trim_end().into()).collect()
    }

    /// Returns the thread's `stat` file, which it opens unless `stat` holds it.
    fn visit_if_runnable(
        &self,
        id: u32,
        stat: Option<CachedFd<File>>,
        visit: &mut impl FnMut(&[u8]),
    ) -> io::Result<CachedFd<File>> {
        let open = || {
            self.open_file(&format!("task/{id}/stat"))
                .map(CachedFd::new)
        };
        let stat = stat.map_or_else(open, Ok)?;
        // The line has the thread's id, its name of up to 15 bytes, its state, and then only numbers.
        let mut buffer = [0; 48];
        let length = stat.read_at(&mut buffer, 0)?;
        if let Some(name) = name_if_runnable(&buffer[..length]) {
            visit(name);
        }
        Ok(stat)
    }
}

pub(super) fn name_if_runnable(line: &[u8]) -> Option<&[u8]> {
    let open = line.iter().position(|&byte| byte == b'(')?;
    let close = line.iter().rposition(|&byte| byte == b')')?;
    line.get(open + 1..close)
        .filter(|_| line.get(close + 2) == Some(&b'R'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_look_like_a_state() {
        assert_eq!(name_if_runnable(b"12 (a) R (b) S 7 12"), None);
        assert_eq!(
            name_if_runnable(b"12 (a) S (b) R 7 12").unwrap(),
            b"a) S (b"
        );
    }
}
