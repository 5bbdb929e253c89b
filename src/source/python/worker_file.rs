//! Reads one worker file, and keeps its last good values.

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::path::Path;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use rustc_hash::FxBuildHasher;

use super::file_name::FileName;
use super::key::{Key, Keys, Role};
use super::layout;
use crate::model::{Limits, Problem, Reason};
use crate::os::{CachedFd, ForeignFile, OpenError};
use crate::source::WorkerDirectory;
use crate::source::region_format::copy_in_use;

/// How many extra bytes are read, so that a file that grew a little still takes one system call.
const SLACK: usize = 256;

#[derive(Clone)]
pub struct Sample {
    pub key: Arc<Key>,
    pub value: f64,
    pub stamp: f64,
}

pub struct WorkerFile {
    pub name: FileName,
    /// The inode from the directory listing.
    pub inode: u64,
    pub entries: Vec<Sample>,
    pub problem: Option<Problem>,
    /// Whether the file is in the cached sum, so that scrapes do not read it.
    pub is_cached: bool,
    /// Whether another file has taken its name since `entries` were read.
    pub is_replaced: bool,
    pub modified: Option<SystemTime>,
    pub last_read: Option<Instant>,
    /// When it was last seen to change, or to be mapped.
    pub last_active: Option<Instant>,
    fd: Option<CachedFd<ForeignFile>>,
    content: Option<ContentHash>,
}

/// The length and hash of the bytes that a file's entries were parsed from.
#[derive(Clone, Copy, PartialEq)]
struct ContentHash {
    used: usize,
    hash: u64,
}

/// The limits, and how many more entries the directory may hold.
pub struct Capacity<'a> {
    pub limits: &'a Limits,
    pub entries: usize,
}

fn open(directory: &WorkerDirectory, name: &OsStr) -> Result<ForeignFile, OpenError> {
    let file = directory.directory.open_file(Path::new(name))?;
    let file = file.require_single_link()?;
    match directory.on_behalf_of {
        Some(it) if it.uid != 0 && !it.permits(file.metadata(), 0o4) => {
            Err(OpenError::NotRegular("another user's private file"))
        }
        _ => Ok(file),
    }
}

impl WorkerFile {
    pub fn new(name: FileName, inode: u64) -> Self {
        Self {
            name,
            inode,
            entries: Vec::new(),
            problem: None,
            is_cached: false,
            is_replaced: false,
            modified: None,
            last_read: None,
            last_active: None,
            fd: None,
            content: None,
        }
    }

    pub fn close(&mut self) {
        self.fd = None;
    }

    pub fn is_open(&self) -> bool {
        self.fd.is_some()
    }

    /// Returns the current entries, or `None` if no byte has changed. A value that fell is read
    /// again, since old releases of the library zero a value before they write it.
    pub fn read(
        &mut self,
        file_name: &OsStr,
        directory: &WorkerDirectory,
        keys: &mut Keys,
        capacity: &Capacity<'_>,
    ) -> Result<Option<Vec<Sample>>, Problem> {
        let file = match self.fd.take() {
            Some(fd) => fd,
            None => {
                let file = open(directory, file_name).map_err(|error| error.into_problem("it"))?;
                self.modified = file.metadata().modified().ok();
                CachedFd::new(file)
            }
        };
        let mut outcome = self.parse(&file, keys, capacity);
        for _ in 0..2 {
            let has_fallen = |(_, now): &(_, Vec<_>)| {
                self.name.class.accumulates() && !continues(&self.entries, now)
            };
            if outcome
                .as_ref()
                .map_or(true, |it| it.as_ref().is_some_and(has_fallen))
            {
                std::thread::yield_now();
                outcome = self.parse(&file, keys, capacity);
            }
        }
        self.fd = file.within_budget().filter(|_| !self.is_cached);
        let (content, entries) = outcome?.unzip();
        self.content = content.or(self.content);
        Ok(entries)
    }

    fn parse(
        &self,
        file: &ForeignFile,
        keys: &mut Keys,
        capacity: &Capacity<'_>,
    ) -> Result<Option<(ContentHash, Vec<Sample>)>, Problem> {
        let copy = copy(file, self.content.map_or(0, |it| it.used), capacity.limits)?;
        let used = layout::used(&copy)?;
        let content = ContentHash {
            used,
            hash: FxBuildHasher.hash_one(&copy[..used.min(copy.len())]),
        };
        if self.content == Some(content) {
            return Ok(None);
        }
        let raw = layout::entries(&copy)?;
        // Nothing is added to `keys` unless the whole file is valid.
        let key = |(index, raw): (usize, &layout::RawEntry<'_>)| {
            let same = self
                .entries
                .get(index)
                .filter(|it| *it.key.text == *raw.key);
            match same
                .map(|it| Arc::clone(&it.key))
                .or_else(|| keys.get(raw.key, &self.name))
            {
                Some(known) => Ok(Ok(known)),
                None => (Key::parse(raw.key, &self.name).map(|new| Err(Box::new(new)))).ok_or_else(
                    || {
                        Problem::at(
                            raw.offset,
                            Reason::Corrupt,
                            "the key has no known form, or over 64 labels",
                        )
                    },
                ),
            }
        };
        let too_many = |what| {
            Problem::past_limit(
                "series_per_target",
                format!("with it, the directory has too many {what}"),
            )
        };
        if raw.len().saturating_sub(self.entries.len()) > capacity.entries {
            return Err(too_many("values"));
        }
        // The library never shrinks a file, so if only the last entries are missing, `used` is
        // damaged.
        let is_same = |(raw, known): (&layout::RawEntry<'_>, &Sample)| {
            *raw.key == *known.key.text && raw.value >= known.value
        };
        if !self.is_replaced
            && !raw.is_empty()
            && raw.len() < self.entries.len()
            && raw.iter().zip(&self.entries).all(is_same)
        {
            return Err(Problem::at(
                0,
                Reason::Corrupt,
                "fewer bytes are in use than before",
            ));
        }
        let found = raw
            .iter()
            .enumerate()
            .map(key)
            .collect::<Result<Vec<_>, _>>()?;
        let new: usize = found
            .iter()
            .filter_map(|it| Some(it.as_ref().err()?.weight()))
            .sum();
        if new > 0 && keys.weight + new > capacity.limits.series_per_target.get().saturating_mul(2)
        {
            return Err(too_many("series"));
        }
        let entries = found.into_iter().zip(&raw).map(|(key, raw)| Sample {
            key: key.unwrap_or_else(|new| keys.add(*new, &self.name)),
            value: raw.value,
            stamp: raw.stamp,
        });
        Ok(Some((content, entries.collect())))
    }
}

/// Copies the bytes in use. `expected` is how many were in use at the last read.
pub fn copy(file: &ForeignFile, expected: usize, limits: &Limits) -> Result<Vec<u8>, Problem> {
    copy_in_use(file, expected + SLACK, SLACK, limits, layout::used)
}

/// Whether `now` has every key of `before`, each at the same position.
pub fn keeps_all_keys(before: &[Sample], now: &[Sample]) -> bool {
    before.len() <= now.len()
        && before
            .iter()
            .zip(now)
            .all(|(a, b)| Arc::ptr_eq(&a.key, &b.key))
}

/// Whether `now` could be a later state of `before`. Only a sum may fall, which a negative
/// observation causes.
pub fn continues(before: &[Sample], now: &[Sample]) -> bool {
    let has_fallen = |(a, b): (&Sample, &Sample)| b.value < a.value && a.key.role != Role::Sum;
    keeps_all_keys(before, now) && !before.iter().zip(now).any(has_fallen)
}
