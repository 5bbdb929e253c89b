//! Retains the totals of worker files that are gone. Without them a sum would fall, which
//! Prometheus takes for a reset and turns into a spike.

use std::collections::{HashMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::key::Key;
use super::keys::Keys;
use super::metrics::ROUNDING;
use super::worker_file::{Sample, continues};
use crate::model::{Problem, Reason};

/// How many deleted files are remembered, so that they are recognised if they come back.
const MAX_DELETED_FILES: usize = 256;
/// How long growth of an archive waits for the matching deletion. An application deletes a file
/// right after it has added it to its archive.
const ARCHIVE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct RetainedTotals {
    /// For each sample, the total of deleted files minus what has appeared in an archive.
    carryovers: HashMap<u64, Carryover>,
    recently_deleted: VecDeque<DeletedFile>,
    /// When an archive last changed.
    archive_changed_at: Option<Instant>,
}

struct DeletedFile {
    name: OsString,
    inode: u64,
    entries: Vec<Sample>,
}

struct Carryover {
    key: Arc<Key>,
    amount: f64,
    /// The largest value added or subtracted. An amount that is tiny beside it is a rounding error.
    largest_term: f64,
}

impl RetainedTotals {
    pub fn retain_deleted(&mut self, name: &OsStr, inode: u64, entries: Vec<Sample>) {
        self.add(&entries, 1.0);
        let name = name.into();
        self.recently_deleted.push_front(DeletedFile {
            name,
            inode,
            entries,
        });
        self.recently_deleted.truncate(MAX_DELETED_FILES);
    }

    /// Checks whether a new file is a deleted one that was renamed or has come back. If so, its
    /// totals are no longer retained, since they would count twice.
    pub fn restore_if_returned(&mut self, name: &OsStr, inode: u64, entries: &[Sample]) {
        // An inode may have been reused, so the values must be the same too.
        let is_renamed = |it: &DeletedFile| it.inode == inode && continues(entries, &it.entries);
        let is_back = |it: &DeletedFile| {
            (it.name == name || is_renamed(it)) && continues(&it.entries, entries)
        };
        let position = self.recently_deleted.iter().position(is_back);
        if let Some(deleted) = position.and_then(|it| self.recently_deleted.remove(it)) {
            self.add(&deleted.entries, -1.0);
        }
    }

    /// Subtracts an archive's growth, which comes from files that have been or will soon be
    /// deleted.
    pub fn archive_changed(&mut self, before: &[Sample], now: &[Sample]) {
        self.add(before, 1.0);
        self.add(now, -1.0);
        self.archive_changed_at = Some(Instant::now());
    }

    /// If an archive grew and no file was deleted within `ARCHIVE_TIMEOUT`, stops offsetting that
    /// growth against deletions. It came from a worker that we never saw.
    pub fn forget_unmatched_archive_growth(&mut self) {
        if self
            .archive_changed_at
            .is_some_and(|it| it.elapsed() > ARCHIVE_TIMEOUT)
        {
            self.archive_changed_at = None;
            self.carryovers
                .retain(|_, carryover| carryover.amount > 0.0);
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Key, f64)> {
        let positive = self
            .carryovers
            .values()
            .filter(|carryover| carryover.amount > 0.0);
        positive.map(|carryover| (&*carryover.key, carryover.amount))
    }

    pub fn drop_left_out(&mut self, keys: &Keys) {
        let is_kept = |key: &Key| !keys.is_left_out(key.metric.class, &key.metric.prefix);
        self.carryovers.retain(|_, it| is_kept(&it.key));
        self.carryovers.shrink_to_fit();
        for file in &mut self.recently_deleted {
            file.entries.retain(|it| is_kept(&it.key));
            file.entries.shrink_to_fit();
        }
    }

    pub fn heap_bytes(&self) -> usize {
        let of_files = self
            .recently_deleted
            .iter()
            .map(|it| size_of_val(&*it.entries));
        64 * self.carryovers.len() + of_files.sum::<usize>()
    }

    pub fn problem(&self) -> Option<Problem> {
        self.entries().next()?;
        let name = self
            .recently_deleted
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
                    largest_term: 0.0,
                });
            carryover.amount += sign * entry.value;
            carryover.largest_term = carryover.largest_term.max(entry.value.abs());
        }
        self.carryovers
            .retain(|_, carryover| carryover.amount.abs() > carryover.largest_term * ROUNDING);
    }
}
