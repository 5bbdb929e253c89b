//! Which of a process's threads are runnable, from `stat` files that stay open.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::{AtFlags, Dir};

use super::{Process, is_gone};

pub struct Threads {
    process: Arc<Process>,
    /// By thread id.
    stats: BTreeMap<u32, File>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooManyThreads;

impl Threads {
    pub fn new(process: Arc<Process>) -> Self {
        Self {
            process,
            stats: BTreeMap::new(),
        }
    }

    /// Passes the name of each runnable thread to `visit`. That includes those waiting for a CPU.
    pub fn each_runnable(
        &mut self,
        limit: usize,
        mut visit: impl FnMut(&[u8]),
    ) -> io::Result<Result<(), TooManyThreads>> {
        // The directory has a link for each thread.
        let directory = rustix::fs::statat(&self.process.directory, "task", AtFlags::empty())?;
        let count = (directory.st_nlink as usize).saturating_sub(2);
        if count > limit {
            self.stats.clear();
            return Ok(Err(TooManyThreads));
        }
        let mut known = std::mem::take(&mut self.stats);
        let mut has_ended = Vec::new();
        for (&id, stat) in &known {
            has_ended.extend((!look_at(stat, &mut visit)?).then_some(id));
        }
        for id in &has_ended {
            known.remove(id);
        }
        // On an error all are closed: descriptors may have run out, and scrapes need them more.
        if !has_ended.is_empty() || count != known.len() {
            let ids = self.process.thread_ids()?.take(limit);
            let new: Vec<_> = ids.filter(|id| !known.contains_key(id)).collect();
            for id in new {
                match self.process.open_file(&format!("task/{id}/stat")) {
                    Ok(stat) => known.extend(look_at(&stat, &mut visit)?.then_some((id, stat))),
                    Err(error) if is_gone(&error) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        self.stats = known;
        Ok(Ok(()))
    }
}

impl Process {
    /// Oldest first. Anyone may read them.
    pub fn first_thread_names(&self) -> Vec<String> {
        // A JVM starts a collector's thread for each core before its own.
        const ENOUGH: usize = 256;
        let ids = self.thread_ids().into_iter().flatten().take(ENOUGH);
        let names = ids.filter_map(|id| self.read_text(&format!("task/{id}/comm")).ok());
        names.map(|name| name.trim_end().into()).collect()
    }

    fn thread_ids(&self) -> io::Result<impl Iterator<Item = u32>> {
        let entries = Dir::new(self.open_file("task")?)?.map_while(Result::ok);
        Ok(entries.filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok()))
    }
}

/// False if the thread has ended.
fn look_at(stat: &File, visit: &mut impl FnMut(&[u8])) -> io::Result<bool> {
    // The thread's id, its name of up to 15 bytes, its state, and then only numbers.
    let mut buffer = [0; 48];
    let length = match stat.read_at(&mut buffer, 0) {
        Err(error) if is_gone(&error) => return Ok(false),
        outcome => outcome?,
    };
    name_if_runnable(&buffer[..length])
        .into_iter()
        .for_each(visit);
    Ok(true)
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
