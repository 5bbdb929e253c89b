//! Merges the worker files of one directory. It runs on the thread pool, since the file system may
//! hang.
//!
//! A scrape reads only the files that may be changing. The others are summed once and cached, and
//! are reread between scrapes in case they have a writer that we cannot see.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::mem::take;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::file_name::FileName;
use super::keys::Keys;
use super::metrics::{Merged, ROUNDING};
use super::retained_totals::RetainedTotals;
use super::worker_file::{Capacity, Content, Sample, WorkerFile, continues, keeps_all_keys};
use crate::model::{Limits, Problem, Reason};
use crate::os::OpenError;
use crate::source::{MappedFiles, WorkerDirectory};

/// A file is cached only after this long without changing or being mapped.
const CACHE_AFTER: Duration = Duration::from_secs(60);
const RECHECK_INTERVAL: Duration = Duration::from_secs(10);
/// A directory may change twice within one tick of its file system's clock.
const CLOCK_TICK: Duration = Duration::from_millis(50);
const MAX_NAMES: usize = 250_000;
const MAX_FILES: usize = 50_000;
/// All files together may hold this many values for each series that `limits.series_per_target`
/// allows.
const ENTRIES_PER_SERIES: usize = 100;

pub struct Aggregator {
    directory: Arc<WorkerDirectory>,
    pub limits: Limits,
    files: BTreeMap<OsString, WorkerFile>,
    pub keys: Keys,
    retained: RetainedTotals,
    /// The directory's modification time at the last listing, and when that listing was made.
    /// `None` if the directory was too new for its time to show a further change.
    listed: Option<(SystemTime, Instant)>,
    has_been_read: bool,
    /// The merged values of the cached files, or `None` if they must be merged again.
    cached: Option<Vec<Merged>>,
    previous: Vec<Merged>,
    /// Whether a file has gone that held a metric which is left out, so that it may fit now.
    pub may_have_shrunk: bool,
    /// When the totals were zero, which is when the oldest file of totals was created. It stays when
    /// that file goes, until the directory is emptied.
    pub started: Option<SystemTime>,
}

/// What one refresh has found out about the files so far.
#[derive(Default)]
struct RefreshState {
    has_lost_files: bool,
    has_continuing_files: bool,
    has_unused_keys: bool,
    entries: usize,
    /// Set when a file did not fit in `limits.memory`, after which no other is read.
    out_of_memory: Option<Problem>,
}

impl Aggregator {
    pub fn new(directory: Arc<WorkerDirectory>, limits: Limits) -> Self {
        Self {
            directory,
            limits,
            files: BTreeMap::new(),
            keys: Keys::default(),
            retained: RetainedTotals::default(),
            listed: None,
            has_been_read: false,
            cached: None,
            previous: Vec::new(),
            may_have_shrunk: false,
            started: None,
        }
    }

    /// Reads the files that may have changed, and merges the values of all.
    pub fn merge(&mut self) -> Result<(), Problem> {
        self.refresh(|worker_file| !worker_file.is_cached)?;
        let add_files = |merged: &mut Vec<Merged>, is_cached| {
            merged.resize(self.keys.end, Merged::default());
            for file in self.files.values().filter(|it| it.is_cached == is_cached) {
                for (index, Sample { key, value }) in file.entries.iter().enumerate() {
                    let stamp = file.stamps.get(index).copied().unwrap_or(0.0);
                    merged[key.index as usize].add(file.name.class, *value, stamp);
                }
            }
        };
        let mut merged = Vec::new();
        if self.files.values().any(|it| it.is_cached) {
            merged.clone_from(self.cached.get_or_insert_with(|| {
                let mut cached = Vec::new();
                add_files(&mut cached, true);
                cached
            }));
        }
        add_files(&mut merged, false);
        for (key, amount) in self.retained.entries() {
            merged[key.index as usize].add(key.metric.class, amount, 0.0);
        }
        // Caching a file changes the order of addition, and a total must not fall even in its last
        // digit.
        for key in self
            .keys
            .iter()
            .filter(|key| key.metric.class.accumulates())
        {
            let index = key.index as usize;
            merged[index].undo_rounding_fall(self.previous.get(index), ROUNDING);
        }
        self.previous = merged;
        Ok(())
    }

    /// The value of each key, by its index.
    pub fn merged(&self) -> &[Merged] {
        &self.previous
    }

    /// Frees what is held of the metrics that `keys` now leaves out.
    pub fn drop_left_out(&mut self) {
        for file in self.files.values_mut() {
            file.drop_left_out(&self.keys);
        }
        self.retained.drop_left_out(&self.keys);
        self.keys.remove_unused();
        (self.cached, self.previous) = (None, Vec::new());
    }

    /// Reads every file anew at the next merge, with no metric left out. Retained totals stay.
    pub fn start_afresh(&mut self) {
        let (keys, retained) = (take(&mut self.keys), take(&mut self.retained));
        *self = Self {
            keys,
            retained,
            started: self.started,
            ..Self::new(Arc::clone(&self.directory), self.limits)
        };
        self.keys.forget_left_out();
        self.keys.remove_unused();
    }

    pub fn heap_bytes(&self) -> usize {
        let of_files: usize = self.files.values().map(WorkerFile::heap_bytes).sum();
        of_files + self.keys.heap_bytes + self.retained.heap_bytes()
    }

    /// Decides which files are cached, and checks that those have not changed. What goes wrong here,
    /// the next read reports.
    pub fn maintain(&mut self) {
        let mapped_files = self.directory.mapped_files.lock().clone();
        let Some(MappedFiles { mapped, horizon }) = mapped_files.as_deref() else {
            return self.update_cache(|_| false);
        };
        // Nothing is read before the first scrape, since the target may still be refused.
        if !self.has_been_read {
            return;
        }
        let may_cache = |worker_file: &WorkerFile| {
            worker_file
                .last_active
                .is_none_or(|it| it.elapsed() > CACHE_AFTER)
                && worker_file.modified.is_some_and(|it| it <= *horizon)
        };
        let note_mapped = |files: &mut BTreeMap<OsString, WorkerFile>| {
            for (_, worker_file) in files.iter_mut().filter(|(name, _)| mapped.contains(*name)) {
                worker_file.last_active = Some(Instant::now());
            }
        };
        note_mapped(&mut self.files);
        let outcome = self.refresh(|worker_file| match worker_file.last_read {
            Some(time) if worker_file.is_cached => time.elapsed() > RECHECK_INTERVAL,
            Some(_) => may_cache(worker_file),
            None => true,
        });
        note_mapped(&mut self.files);
        self.update_cache(|worker_file| outcome.is_ok() && may_cache(worker_file));
    }

    fn update_cache(&mut self, should_cache: impl Fn(&WorkerFile) -> bool) {
        for worker_file in self.files.values_mut() {
            let is_cached = should_cache(worker_file);
            if std::mem::replace(&mut worker_file.is_cached, is_cached) != is_cached {
                self.cached = None;
            }
            if is_cached {
                worker_file.close();
            }
        }
    }

    /// Updates the list of files, and reads those that are `wanted`.
    fn refresh(&mut self, wanted: impl Fn(&WorkerFile) -> bool) -> Result<(), Problem> {
        let (started, listing) = (Instant::now(), self.list()?);
        let mut state = RefreshState {
            entries: self.files.values().map(|it| it.entries.len()).sum(),
            ..RefreshState::default()
        };
        let mut files = take(&mut self.files);
        if let Some(listing) = listing {
            self.apply_listing(&mut files, listing, &mut state);
        }
        for (name, worker_file) in files.iter_mut().filter(|(_, it)| wanted(it)) {
            self.update(name, worker_file, &mut state);
        }
        if state.has_lost_files {
            for (name, worker_file) in &mut files {
                if worker_file.last_read < Some(started) {
                    self.update(name, worker_file, &mut state);
                }
            }
            // No file carries on, so the application emptied the directory: a real reset.
            if !state.has_continuing_files {
                self.retained = RetainedTotals::default();
                // A new archive may have taken over the totals of the files that are gone.
                let is_archive = |it: &WorkerFile| it.name.is_archive() && it.has_totals();
                self.started.take_if(|_| !files.values().any(is_archive));
            }
        }
        if self.started.is_none() {
            let of_totals = files.values().filter(|it| it.name.class.accumulates());
            self.started = of_totals.filter_map(|it| it.created).min();
        }
        if !state.has_lost_files {
            self.retained.forget_unmatched_archive_growth();
        }
        (self.files, self.has_been_read) = (files, true);
        if state.has_unused_keys || state.has_lost_files {
            self.keys.remove_unused();
        }
        state.out_of_memory.map_or(Ok(()), Err)
    }

    /// Lists each worker file's name and inode. Returns `None` if the directory has not changed.
    fn list(&mut self) -> Result<Option<BTreeMap<OsString, u64>>, Problem> {
        let (directory, here) = (&self.directory.directory, Path::new("."));
        let failure = |error| OpenError::Io(error).into_problem("the directory");
        let modified = directory
            .metadata(here)
            .and_then(|it| it.modified())
            .map_err(failure)?;
        let is_known =
            |(then, when): (_, Instant)| then == modified && when.elapsed() < RECHECK_INTERVAL;
        if self.listed.is_some_and(is_known) {
            return Ok(None);
        }
        let is_settled = modified.elapsed().is_ok_and(|age| age > CLOCK_TICK);
        let (mut listing, only) = (BTreeMap::new(), self.directory.only.as_ref());
        for (count, entry) in directory.entries(here).map_err(failure)?.enumerate() {
            let (name, inode) = entry.map_err(failure)?;
            if count == MAX_NAMES || listing.len() == MAX_FILES {
                return Err(Problem::new(
                    Reason::TooLarge,
                    format!(
                        "the directory holds over {MAX_NAMES} names or {MAX_FILES} files of workers"
                    ),
                    "have the application's start script empty it before the first worker starts, and keep other files out of it",
                ));
            }
            let is_worker_file = self.files.contains_key(&name) || FileName::parse(&name).is_some();
            if is_worker_file && only.is_none_or(|only| *only == name) {
                listing.insert(name, inode);
            }
        }
        self.listed = is_settled.then(|| (modified, Instant::now()));
        Ok(Some(listing))
    }

    fn apply_listing(
        &mut self,
        files: &mut BTreeMap<OsString, WorkerFile>,
        mut listing: BTreeMap<OsString, u64>,
        state: &mut RefreshState,
    ) {
        files.retain(|name, worker_file| {
            let inode = listing.remove(name);
            if inode == Some(worker_file.inode) {
                return true;
            }
            // The file is deleted or replaced, but its last values can be read through the open
            // descriptor.
            if worker_file.is_open() {
                let has_continuing_files = state.has_continuing_files;
                self.update(name, worker_file, state);
                state.has_continuing_files = has_continuing_files;
            }
            if worker_file.is_cached {
                self.cached = None;
            }
            state.has_unused_keys = true;
            self.may_have_shrunk |= self.keys.has_left_out(worker_file.name.class);
            match inode {
                Some(inode) => {
                    let entries = take(&mut worker_file.entries);
                    *worker_file = WorkerFile::new(worker_file.name.clone(), inode);
                    (worker_file.entries, worker_file.is_replaced) = (entries, true);
                }
                None if worker_file.name.class.accumulates() && !worker_file.entries.is_empty() => {
                    self.retained.retain_deleted(
                        name,
                        worker_file.inode,
                        take(&mut worker_file.entries),
                    );
                    state.has_lost_files = true;
                }
                None => {}
            }
            inode.is_some()
        });
        let new = |(name, inode): (OsString, _)| {
            Some((
                FileName::parse(&name).map(|it| WorkerFile::new(it, inode))?,
                name,
            ))
        };
        files.extend(
            listing
                .into_iter()
                .filter_map(new)
                .map(|(worker_file, name)| (name, worker_file)),
        );
    }

    fn update(&mut self, name: &OsStr, worker_file: &mut WorkerFile, state: &mut RefreshState) {
        if state.out_of_memory.is_some() {
            return;
        }
        let most_entries = self
            .limits
            .series_per_target
            .get()
            .saturating_mul(ENTRIES_PER_SERIES);
        let capacity = Capacity {
            limits: &self.limits,
            entries: most_entries.saturating_sub(state.entries),
        };
        let outcome = worker_file.read(name, &self.directory, &mut self.keys, &capacity);
        let was_read = worker_file.last_read.replace(Instant::now()).is_some();
        // A file of zeros, such as a master's, looks the same after a restart, so it proves
        // nothing.
        let proves_no_restart = worker_file.has_totals() && !worker_file.is_replaced;
        worker_file.problem = outcome.as_ref().err().cloned();
        state.out_of_memory = worker_file
            .problem
            .clone()
            .filter(Problem::is_past_memory_limit);
        let Ok(Some(Content {
            entries: now,
            stamps,
            ..
        })) = outcome
        else {
            state.has_unused_keys |= worker_file.problem.is_some();
            state.has_continuing_files |= proves_no_restart;
            return;
        };
        let is_replaced = take(&mut worker_file.is_replaced);
        let before = std::mem::replace(&mut worker_file.entries, now);
        let now = &worker_file.entries;
        let keeps_its_keys = keeps_all_keys(&before, now);
        let has_same_stamps =
            std::mem::replace(&mut worker_file.stamps, stamps) == worker_file.stamps;
        let bits = |it: &Sample| it.value.to_bits();
        if keeps_its_keys && has_same_stamps && before.iter().map(bits).eq(now.iter().map(bits)) {
            state.has_continuing_files |= proves_no_restart;
            return;
        }
        state.entries = state.entries + now.len() - before.len();
        state.has_unused_keys |= !keeps_its_keys;
        if was_read {
            worker_file.last_active = Some(Instant::now());
        }
        if take(&mut worker_file.is_cached) {
            self.cached = None;
        }
        if !worker_file.name.class.accumulates() || !self.has_been_read {
            return;
        }
        if worker_file.name.is_archive() {
            self.retained.archive_changed(&before, now);
            state.has_continuing_files |= !before.is_empty();
        } else if before.is_empty() {
            self.retained
                .restore_if_returned(name, worker_file.inode, now);
        } else if continues(&before, now) {
            state.has_continuing_files |= proves_no_restart;
        } else if is_replaced || !keeps_its_keys {
            self.retained.retain_deleted(name, 0, before);
            state.has_lost_files = true;
        }
    }

    pub fn problems(&self) -> Vec<Problem> {
        const MAX_SHOWN: usize = 8;
        let file_problems = self
            .files
            .iter()
            .filter_map(|(name, it)| Some((name, it.problem.as_ref()?)));
        let file_problems = file_problems.take(MAX_SHOWN).map(|(name, problem)| {
            let cause = format!("{}: {}; its last good values count, if it had any", name.display(), problem.cause);
            match problem.reason {
                Reason::TooLarge | Reason::PermissionDenied => Problem::new(problem.reason, cause, problem.remedy.clone()),
                _ => Problem::new(Reason::UnreadableFile, cause, "give each application a directory of its own, and empty it only before its first worker starts"),
            }
        });
        file_problems.chain(self.retained.problem()).collect()
    }
}
