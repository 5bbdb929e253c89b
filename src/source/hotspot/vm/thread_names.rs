//! Reads the full names of the Java threads, and keeps the group that each name gives.
//!
//! A name takes five reads, so it is read when its thread is new, and after that only now and then.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::guard::Guard;
use super::tables::Tables;
use super::thread_list::NativeThread;
use super::thread_objects::ThreadObjects;
use crate::os::clock;
use crate::process_memory::{Address, Fault};
use crate::procfs::GroupsOfThreads;
use crate::source::process::{OTHER_GROUP, group_of_thread};

/// A thread can be renamed, and a new one can take the address of one that has ended. So a walk reads
/// some of the names again that are older than this.
const MAX_AGE: Duration = Duration::from_secs(60);
const MAX_REREADS: usize = 64;
/// This many names are read between two looks at the collector.
const BATCH: usize = 32;

pub struct ThreadNames {
    /// The offsets of a `JavaThread`'s pointer to its `OSThread`, and of the kernel's id in that.
    offsets: [u64; 2],
    known: FxHashMap<Address, NamedThread>,
    has_changed: bool,
}

struct NamedThread {
    id: u32,
    group: Arc<str>,
    read: Instant,
}

impl ThreadNames {
    pub fn new(tables: &Tables<'_>) -> Result<Self, Fault> {
        Ok(Self {
            offsets: [
                tables.offset("JavaThread::_osthread | Thread::_osthread")?,
                tables.offset("OSThread::_thread_id")?,
            ],
            known: FxHashMap::default(),
            has_changed: false,
        })
    }

    /// A thread whose name cannot be read keeps the kernel's, and is tried again by the next walk.
    pub fn update(&mut self, guard: &Guard<'_>, objects: &ThreadObjects, threads: &[NativeThread]) {
        let mut before = std::mem::take(&mut self.known);
        let kept = threads
            .iter()
            .filter_map(|it| before.remove_entry(&it.address));
        self.known.extend(kept);
        let age = |thread: &NativeThread| Some(clock::since(self.known.get(&thread.address)?.read));
        let old = threads
            .iter()
            .filter(|it| age(it) > Some(MAX_AGE))
            .take(MAX_REREADS);
        let unread = Vec::from_iter(threads.iter().filter(|it| age(it).is_none()).chain(old));

        let ([os_thread, id], mut groups) = (self.offsets, HashSet::<Arc<str>>::new());
        for batch in unread.chunks(BATCH) {
            let outcome = guard.read(|heap| {
                let read = |thread: &&NativeThread| {
                    let id = heap
                        .memory
                        .u32(heap.memory.pointer(thread.address + os_thread).ok()? + id)
                        .ok()?;
                    Some((thread.address, id, objects.name(heap, thread).ok()??))
                };
                Ok(Vec::from_iter(batch.iter().filter_map(read)))
            });
            let Ok(names) = outcome else { return };
            for (address, id, name) in names {
                let group: Arc<str> = group_of_thread(&name)
                    .as_deref()
                    .unwrap_or(OTHER_GROUP)
                    .into();
                let group = groups.get(&group).cloned().unwrap_or(group);
                groups.insert(Arc::clone(&group));
                self.has_changed |= self
                    .known
                    .get(&address)
                    .is_none_or(|it| (it.id, &it.group) != (id, &group));
                let read = clock::now();
                self.known.insert(address, NamedThread { id, group, read });
            }
        }
    }

    /// Returns the groups, if a thread has got a new one since the last call.
    pub fn take_changed(&mut self) -> Option<GroupsOfThreads> {
        let groups = self.known.values().map(|it| (it.id, Arc::clone(&it.group)));
        std::mem::take(&mut self.has_changed).then(|| groups.collect())
    }
}
