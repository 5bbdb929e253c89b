//! The totals of files that are gone. Without them a sum would fall, which Prometheus takes for a
//! reset and turns into a spike.

use std::collections::{HashMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::key::Key;
use super::worker_file::{Sample, continues};
use crate::model::{Problem, Reason};

/// How many files are known again if they come back.
const REMEMBERED: usize = 256;
/// An application deletes a file right after it has added it to its archive.
const CREDIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct RetainedTotals {
    /// By sample: what has gone, less what has turned up in an archive.
    carryovers: HashMap<u64, Carryover>,
    latest: VecDeque<DeletedFile>,
    /// When an archive last changed.
    credited: Option<Instant>,
}

struct DeletedFile {
    name: OsString,
    inode: u64,
    entries: Vec<Sample>,
}

struct Carryover {
    key: Arc<Key>,
    amount: f64,
    /// The size of what was added and taken, against which a remainder is only rounding.
    turnover: f64,
}

impl RetainedTotals {
    pub fn retain_deleted(&mut self, name: &OsStr, inode: u64, entries: Vec<Sample>) {
        self.add(&entries, 1.0);
        let name = name.into();
        self.latest.push_front(DeletedFile {
            name,
            inode,
            entries,
        });
        self.latest.truncate(REMEMBERED);
    }

    /// For a file that is new to us. It may be one that was renamed, or away for a while.
    pub fn restore_if_returned(&mut self, name: &OsStr, inode: u64, entries: &[Sample]) {
        // An inode may have been reused, but hardly for the very same values.
        let is_renamed = |it: &DeletedFile| it.inode == inode && continues(entries, &it.entries);
        let is_back = |it: &DeletedFile| {
            (it.name == name || is_renamed(it)) && continues(&it.entries, entries)
        };
        let position = self.latest.iter().position(is_back);
        if let Some(deleted) = position.and_then(|it| self.latest.remove(it)) {
            self.add(&deleted.entries, -1.0);
        }
    }

    /// What an archive gains is from files that have gone, or are about to.
    pub fn archive_changed(&mut self, before: &[Sample], now: &[Sample]) {
        self.add(before, 1.0);
        self.add(now, -1.0);
        self.credited = Some(Instant::now());
    }

    /// What no deleted file has answered for was from a worker that we never saw.
    pub fn forget_old_credit(&mut self) {
        if self.credited.take_if(|it| it.elapsed() > CREDIT).is_some() {
            self.carryovers
                .retain(|_, carryover| carryover.amount > 0.0);
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Key, f64)> {
        let owed = self
            .carryovers
            .values()
            .filter(|carryover| carryover.amount > 0.0);
        owed.map(|carryover| (&*carryover.key, carryover.amount))
    }

    pub fn problem(&self) -> Option<Problem> {
        self.entries().next()?;
        let name = self
            .latest
            .front()
            .map_or("a file".into(), |it| it.name.to_string_lossy());
        Some(Problem::new(
            Reason::VanishedFile,
            format!(
                "{name} was deleted or replaced, so its last totals are kept until the directory is emptied or the exporter restarts"
            ),
            "have the application delete only its gauge_live* files while it runs",
        ))
    }

    fn add(&mut self, entries: &[Sample], sign: f64) {
        for entry in entries
            .iter()
            .filter(|it| it.value.is_finite() && it.value != 0.0)
        {
            let carryover = self
                .carryovers
                .entry(entry.key.sample)
                .or_insert_with(|| Carryover {
                    key: Arc::clone(&entry.key),
                    amount: 0.0,
                    turnover: 0.0,
                });
            carryover.amount += sign * entry.value;
            carryover.turnover = carryover.turnover.max(entry.value.abs());
        }
        self.carryovers.retain(|_, carryover| {
            carryover.amount.abs() > carryover.turnover * super::aggregator::ROUNDING
        });
    }
}
