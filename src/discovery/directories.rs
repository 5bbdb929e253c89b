//! Turns the files in listed directories into targets, unless a process accounts for them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxBuildHasher;

use super::listing::{Content, ListedFile, Listing, list_directory};
use super::pool_directory::PoolDirectory;
use super::process_scanner::ProcessScanner;
use super::{Availability, Change, DiscoveredTarget, Location, Settings, TargetKey};
use crate::model::{Problem, Reason};
use crate::os::thread_pool::Queue;
use crate::os::{BlockingCall, FileId, ForeignFile, OpenError, REMOTE_TIMEOUT};
use crate::procfs;
use crate::source::{Input, Origin, Sources};

const TIMEOUT: Duration = Duration::from_secs(2);

pub struct DirectoryScanner {
    sources: Sources,
    listed: Vec<Listed>,
    sees_whole_host: bool,
    /// What was last announced of each target.
    published: BTreeMap<TargetKey, (Option<FileId>, Vec<Problem>)>,
}

#[derive(Default)]
struct Listed {
    path: PathBuf,
    /// A listing that takes too long for one pass serves a later one.
    next_listing: BlockingCall<Listing>,
    listing: Arc<Listing>,
    /// Once we have seen a writer of this directory, a file without one is stale, unless it changes.
    writers_are_visible: bool,
    /// The hash of each file that no visible process maps.
    hashes: HashMap<FileId, ContentHash>,
}

enum ContentHash {
    Unchanged(u64),
    Changing,
}

impl ContentHash {
    fn take(entry: &ListedFile, before: Option<&Self>) -> Option<Self> {
        let Content::Region(_, region) = &entry.content else {
            return None;
        };
        let now = hash_content(&region.file)?;
        Some(match before {
            Some(&Self::Unchanged(then)) if then != now => Self::Changing,
            _ => Self::Unchanged(now),
        })
    }
}

fn hash_content(file: &Arc<ForeignFile>) -> Option<u64> {
    const LENGTH: usize = 64 << 10;
    let (queue, file) = (file.remote_queue(), Arc::clone(file));
    let hash = move || Some(FxBuildHasher.hash_one(file.copy(LENGTH).ok()?));
    let Some(queue) = queue else {
        return hash();
    };
    let mut call = BlockingCall::default();
    call.start(queue, hash);
    call.wait(REMOTE_TIMEOUT)?.ok()?
}

impl DirectoryScanner {
    pub fn new(settings: &Settings, sources: Sources) -> Self {
        let mut directories = Self {
            sources: sources.clone(),
            listed: Vec::new(),
            sees_whole_host: false,
            published: BTreeMap::new(),
        };
        directories.configure(settings, sources);
        directories
    }

    /// What is known of a directory lasts for as long as it is listed.
    pub fn configure(&mut self, settings: &Settings, sources: Sources) {
        self.sources = sources;
        let mut known = std::mem::take(&mut self.listed);
        for path in &settings.directories {
            let index = known.iter().position(|it| it.path == *path);
            let mut listed = index.map_or_else(Listed::default, |index| known.swap_remove(index));
            listed.path.clone_from(path);
            listed.writers_are_visible &= settings.processes;
            self.listed.push(listed);
        }
        self.sees_whole_host = settings.processes && procfs::sees_whole_host();
    }

    pub fn first(&self) -> Option<&Path> {
        Some(&self.listed.first()?.path)
    }

    pub fn pool_directories(&self) -> impl Iterator<Item = &PoolDirectory> {
        self.listed.iter().flat_map(|it| &it.listing.pool_directory)
    }

    /// Lists all the directories at once. Returns whether a region has appeared.
    pub fn list(&mut self) -> bool {
        for listed in &mut self.listed {
            let (path, sources) = (listed.path.clone(), self.sources.clone());
            let previous = Arc::clone(&listed.listing);
            let queue = previous.queue.unwrap_or(Queue::NewDirectories);
            let list = move || list_directory(&path, &sources, &previous);
            listed.next_listing.start(queue, list);
        }
        let mut has_news = false;
        for listed in &mut self.listed {
            let too_slow = || Err(OpenError::timed_out().into_problem(listed.path.display()));
            let outcome = listed.next_listing.wait(TIMEOUT).unwrap_or_else(too_slow);
            let now = outcome.unwrap_or_else(|problem| Listing {
                problem: Some(problem),
                ..Listing::clone(&listed.listing)
            });
            has_news |= now.entries.iter().any(|(path, entry)| {
                let before = listed.listing.entries.get(path).map(|before| before.id);
                matches!(entry.content, Content::Region(..)) && before != Some(entry.id)
            });
            listed.listing = Arc::new(now);
        }
        has_news
    }

    pub fn publish(&mut self, processes: &mut ProcessScanner, changes: &mut Vec<Change>) {
        let orphans = processes.take_orphans();
        if self.listed.is_empty() && self.published.is_empty() {
            return;
        }
        let denied: HashSet<_> = processes.denied_inner_pids().collect();
        let mut found = BTreeMap::new();
        let mut seen = HashSet::new();
        for listed in &mut self.listed {
            let listing = &listed.listing;
            let had_a_writer =
                |entry: &ListedFile| processes.owns(entry.id) || orphans.contains(&entry.id);
            listed.writers_are_visible |= listing.entries.values().any(had_a_writer)
                || (self.sees_whole_host && listing.is_our_runtimes_home);

            if let Some(problem) = &listing.problem {
                let mut discovered = DiscoveredTarget::at_path(listed.path.clone(), None);
                discovered.problems.push(problem.clone());
                found.insert(key(&listed.path, Duration::ZERO), (None, discovered));
            }
            let mut hashes = std::mem::take(&mut listed.hashes);
            for (path, entry) in &listing.entries {
                if processes.owns(entry.id) || !seen.insert(entry.id) {
                    continue;
                }
                let writer_may_hide =
                    (self.sources.claim(path)).is_some_and(|(_, pid)| denied.contains(&pid));
                let seems_stale = listed.writers_are_visible && !writer_may_hide;
                let hash = match hashes.remove(&entry.id) {
                    None => ContentHash::take(entry, None),
                    Some(still @ ContentHash::Unchanged(_)) if seems_stale => {
                        ContentHash::take(entry, Some(&still))
                    }
                    known => known,
                };
                let is_stale = seems_stale && !matches!(hash, Some(ContentHash::Changing));
                listed.hashes.extend(hash.map(|hash| (entry.id, hash)));
                if let Some(discovered) = discovered_file(path, entry, is_stale) {
                    found.insert(key(path, entry.created), (Some(entry.id), discovered));
                }
            }
        }

        let before = std::mem::take(&mut self.published);
        let gone = before.keys().filter(|key| !found.contains_key(key));
        changes.extend(gone.cloned().map(Change::Gone));
        for (key, (id, discovered)) in found {
            let summary = (id, discovered.problems.clone());
            if before.get(&key) != Some(&summary) {
                changes.push(Change::Found(key.clone(), Arc::new(discovered)));
            }
            self.published.insert(key, summary);
        }
    }
}

fn key(path: &Path, created: Duration) -> TargetKey {
    TargetKey {
        created,
        location: Location::Path(path.into()),
    }
}

fn discovered_file(path: &Path, entry: &ListedFile, is_stale: bool) -> Option<DiscoveredTarget> {
    let (source, input, problem) = match &entry.content {
        Content::Other(..) => return None,
        Content::Refused(source, problem) => (source, None, problem.clone()),
        Content::Region(source, region) => {
            let problem = Problem::new(
                Reason::LivenessUnknown,
                "the file's writer cannot be seen from here, so it may have ended",
                "share its pid namespace with the exporter, or remove the file when it ends",
            );
            (
                source,
                Some(Input::new(source, Origin::File(region.clone()))),
                problem,
            )
        }
    };
    let mut discovered = DiscoveredTarget::at_path(path.into(), Some(source));
    let FileId { device, inode } = entry.id;
    discovered.info.fingerprint = format!("{device}/{inode}/{:?}", entry.created);
    discovered.info.started = Some(entry.created.as_secs_f64()).filter(|&created| created > 0.0);
    if is_stale {
        discovered.availability = Availability::Stale;
        discovered.problems.push(Problem::new(
            Reason::NoRegion,
            "the process that wrote this file has ended: none has it mapped, and it does not change",
            "nothing to do; the file can be deleted",
        ));
    } else {
        discovered.inputs.extend(input);
        discovered.problems.push(problem);
    }
    Some(discovered)
}
