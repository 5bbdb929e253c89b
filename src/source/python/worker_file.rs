//! Reads one worker file, and keeps its last good values.

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::path::Path;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use rustc_hash::FxBuildHasher;

use super::file_name::{Class, FileName, Mode};
use super::key::{Key, Role, hash_of};
use super::keys::Keys;
use super::layout;
use crate::memory::AllocationGuard;
use crate::model::{Limits, Problem, Reason};
use crate::os::{CachedFd, ForeignFile, OpenError};
use crate::source::region_format::copy_in_use;
use crate::source::{ParsePermit, WorkerDirectory};

/// How many extra bytes are read, so that a file that grew a little still takes one system call.
const SLACK: usize = 256;

#[derive(Clone)]
pub struct Sample {
    pub key: Arc<Key>,
    pub value: f64,
}

/// What a file held when it was parsed.
pub struct Content {
    pub entries: Vec<Sample>,
    pub stamps: Vec<f64>,
    hash: ContentHash,
}

pub struct WorkerFile {
    pub name: FileName,
    /// The inode from the directory listing.
    pub inode: u64,
    pub entries: Vec<Sample>,
    /// The timestamp of each entry, but only in the one kind of file in which it counts.
    pub stamps: Vec<f64>,
    pub problem: Option<Problem>,
    /// Whether the file is in the cached sum, so that scrapes do not read it.
    pub is_cached: bool,
    /// Whether another file has taken its name since `entries` were read.
    pub is_replaced: bool,
    pub created: Option<SystemTime>,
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
            stamps: Vec::new(),
            problem: None,
            is_cached: false,
            is_replaced: false,
            created: None,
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

    /// Whether it holds a total that is not zero.
    pub fn has_totals(&self) -> bool {
        self.name.class.accumulates() && self.entries.iter().any(|it| it.value != 0.0)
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
    ) -> Result<Option<Content>, Problem> {
        let file = match self.fd.take() {
            Some(fd) => fd,
            None => {
                let file = open(directory, file_name).map_err(|error| error.into_problem("it"))?;
                self.created = file.metadata().created().ok();
                self.modified = file.metadata().modified().ok();
                CachedFd::new(file)
            }
        };
        let mut outcome = self.parse(&file, keys, capacity);
        for _ in 0..2 {
            let is_in_doubt = match &outcome {
                Ok(Some(now)) => {
                    self.name.class.accumulates() && !continues(&self.entries, &now.entries)
                }
                Ok(None) => false,
                Err(problem) => problem.reason != Reason::TooLarge,
            };
            if is_in_doubt {
                std::thread::yield_now();
                drop(outcome);
                outcome = self.parse(&file, keys, capacity);
            }
        }
        self.fd = file.within_budget().filter(|_| !self.is_cached);
        if let Ok(Some(content)) = &outcome {
            self.content = Some(content.hash);
        }
        outcome
    }

    /// Drops the entries of the metrics that are left out, as the next parse will.
    pub fn drop_left_out(&mut self, keys: &Keys) {
        let is_kept = |it: &Sample| !keys.is_left_out(self.name.class, &it.key.metric.prefix);
        let mut entries = self.entries.iter();
        self.stamps.retain(|_| entries.next().is_some_and(is_kept));
        self.entries.retain(is_kept);
        self.entries.shrink_to_fit();
    }

    pub fn heap_bytes(&self) -> usize {
        let of_file = size_of::<Self>() + size_of::<ForeignFile>();
        of_file + size_of_val(&*self.entries) + size_of_val(&*self.stamps)
    }

    fn parse(
        &self,
        file: &ForeignFile,
        keys: &mut Keys,
        capacity: &Capacity<'_>,
    ) -> Result<Option<Content>, Problem> {
        let guard = &mut AllocationGuard::new(capacity.limits);
        let copy = copy(
            file,
            self.content.map_or(0, |it| it.used),
            capacity.limits,
            guard,
        )?;
        let used = layout::used(&copy)?;
        let hash = ContentHash {
            used,
            hash: FxBuildHasher.hash_one(&copy[..used.min(copy.len())]),
        };
        if self.content == Some(hash) {
            return Ok(None);
        }
        // An entry can be as short as 16 bytes, and takes several times that while it is parsed.
        guard.allow(used)?;
        let mut raw = layout::entries(&copy)?;
        raw.retain(|it| !keys.is_left_out(self.name.class, it.key));
        guard.allow(32 * raw.len())?;
        let too_many = |what| {
            let cause = format!("with it, the directory has too many {what}");
            Problem::past_limit("series_per_target", cause)
        };
        if raw.len().saturating_sub(self.entries.len()) > capacity.entries {
            return Err(too_many("values"));
        }
        // The library never shrinks a file, so if only the last entries are missing, `used` is
        // damaged.
        let is_same = |(raw, known): (&layout::RawEntry<'_>, &Sample)| {
            hash_of(raw.key, &self.name) == known.key.hash && raw.value >= known.value
        };
        if !self.is_replaced
            && !raw.is_empty()
            && raw.len() < self.entries.len()
            && raw.iter().zip(&self.entries).all(is_same)
        {
            let cause = "fewer bytes are in use than before";
            return Err(Problem::at(0, Reason::Corrupt, cause));
        }

        // No key is added to `keys` unless the whole file is valid.
        let (mut entries, mut new_keys) = (Vec::with_capacity(raw.len()), Vec::new());
        let mut weight = keys.weight;
        for (index, raw) in raw.iter().enumerate() {
            let hash = hash_of(raw.key, &self.name);
            let same = self.entries.get(index).map(|it| &it.key);
            let key = match same.filter(|it| it.hash == hash).or_else(|| keys.get(hash)) {
                Some(known) => Arc::clone(known),
                None => {
                    let cause = "the key has no known form, or over 64 labels";
                    let invalid = || Problem::at(raw.offset, Reason::Corrupt, cause);
                    let mut key = Key::parse(raw.key, &self.name).ok_or_else(invalid)?;
                    weight += key.weight as usize;
                    if weight > capacity.limits.series_per_target.get().saturating_mul(2) {
                        return Err(too_many("series"));
                    }
                    guard.allow(keys.share_metric(&mut key))?;
                    new_keys.push(index);
                    Arc::new(key)
                }
            };
            let value = raw.value;
            entries.push(Sample { key, value });
        }
        let mut new_keys = new_keys.into_iter().peekable();
        let entries = entries
            .into_iter()
            .enumerate()
            .map(|(index, Sample { key, value })| {
                let key = match new_keys.next_if_eq(&index) {
                    Some(_) => keys.add(key),
                    None => key,
                };
                Sample { key, value }
            });
        let has_stamps = self.name.class == Class::Gauge(Mode::MostRecent);
        Ok(Some(Content {
            entries: entries.collect(),
            stamps: raw
                .iter()
                .filter(|_| has_stamps)
                .map(|it| it.stamp)
                .collect(),
            hash,
        }))
    }
}

/// Copies the bytes in use. `expected` is how many were in use at the last read.
pub fn copy(
    file: &ForeignFile,
    expected: usize,
    limits: &Limits,
    guard: &mut AllocationGuard,
) -> Result<Vec<u8>, Problem> {
    let mut allow = |bytes| match bytes > ParsePermit::SMALL_LAYOUT {
        true => guard.allow(bytes),
        false => Ok(()),
    };
    allow(expected)?;
    copy_in_use(file, expected + SLACK, SLACK, |head| {
        let used = layout::used(head)?;
        limits.check_region(used)?;
        allow(if used > head.len() { used } else { 0 })?;
        Ok(used)
    })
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
