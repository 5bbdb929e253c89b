//! Finds out from procfs whether any thread of the program is runnable. It keeps no descriptor
//! open, since the descriptor table belongs to the program.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::ticks::State;

#[derive(Default)]
pub struct Threads {
    /// The `stat` file of the thread that was last found runnable, which most likely still is.
    latest: Option<PathBuf>,
}

impl Threads {
    /// Returns `None` if procfs is not mounted.
    pub fn state(&mut self) -> Option<State> {
        if !self.latest.as_deref().is_some_and(is_runnable) {
            let threads = fs::read_dir("/proc/self/task").ok()?.flatten();
            self.latest = threads
                .map(|it| it.path().join("stat"))
                .find(|it| is_runnable(it));
        }
        Some(self.latest.as_ref().map_or(State::Idle, |_| State::Running))
    }
}

/// The line starts with the thread's id, its name of up to 15 bytes in brackets, and its state.
fn is_runnable(stat: &Path) -> bool {
    let mut line = [0; 32];
    let length = File::open(stat).and_then(|mut file| file.read(&mut line));
    let line = String::from_utf8_lossy(&line[..length.unwrap_or(0)]);
    let is_ours = line.contains(" (shm ticks) ") || line.contains(" (shm heap) ");
    !is_ours
        && line
            .rsplit_once(") ")
            .is_some_and(|(_, rest)| rest.starts_with('R'))
}
