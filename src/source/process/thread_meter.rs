//! Walks a process's threads as often as their number allows, and puts each in its group.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::group_name::group_of_thread;
use super::thread_groups::{Group, Sighting, ThreadGroups};
use crate::os::clock;
use crate::procfs::{GroupsOfThreads, Program, Stat, ThreadTime};

const MAX_AGE: Duration = Duration::from_secs(10);
/// A walk is repeated this soon if threads have come or gone, or got their full names.
const MIN_AGE: Duration = Duration::from_secs(1);
/// The next walk waits for this many times the last one's CPU time.
const REST_FACTOR: u32 = 600;

#[derive(Default)]
pub struct ThreadMeter {
    totals: ThreadGroups,
    last: Option<Walk>,
}

struct Walk {
    time: Instant,
    rest: Duration,
    thread_count: u64,
    /// They are sorted by id.
    threads: Vec<KnownThread>,
    full_names: Weak<GroupsOfThreads>,
}

#[derive(Clone, Copy)]
struct KnownThread {
    id: u32,
    /// Its id in the process's own pid namespace, once that was needed.
    inner_id: Option<u32>,
    cpu_millis: u64,
}

impl ThreadMeter {
    pub fn groups(&self) -> &[Group] {
        &self.totals.groups
    }

    pub fn heap_bytes(&self) -> usize {
        // A source may hold a group for each thread as well.
        let threads = self.last.as_ref().map_or(0, |it| it.threads.len());
        128 * (threads + self.groups().len())
    }

    /// `stat` is the process's, read just now. Returns whether the list of groups has changed.
    pub fn measure(&mut self, program: &Program, stat: &Stat) -> bool {
        if self
            .last
            .as_ref()
            .is_some_and(|it| !it.is_outdated(program, stat))
        {
            return false;
        }
        let (time, started) = (clock::now(), clock::thread_cpu_time());
        // The last values stand after an error, such as a lack of descriptors, and the next read tries again.
        let Ok(mut times) = program.process.thread_times(stat) else {
            return false;
        };
        times.sort_unstable_by_key(|it| it.id);
        let before = self.last.take().map(|it| it.threads).unwrap_or_default();
        let known = |now: &ThreadTime| {
            let found = before.binary_search_by_key(&now.id, |it| it.id).ok();
            // Less time than before means that the id has gone to a new thread.
            found
                .map(|it| before[it])
                .filter(|it| it.cpu_millis <= now.cpu_millis)
        };
        let mut threads = Vec::from_iter(times.iter().map(|it| KnownThread {
            id: it.id,
            inner_id: known(it).and_then(|it| it.inner_id),
            cpu_millis: it.cpu_millis,
        }));
        let full_names = program.thread_groups.lock().clone();
        let groups = find_groups(program, stat, full_names.as_deref(), &times, &mut threads);
        let sightings = times.iter().zip(groups).map(|(it, group)| Sighting {
            group,
            new_millis: it.cpu_millis - known(it).map_or(0, |it| it.cpu_millis),
        });
        let has_changed = self.totals.add_walk(sightings, stat.cpu_millis());
        self.last = Some(Walk {
            time,
            rest: REST_FACTOR * clock::thread_cpu_time().saturating_sub(started),
            thread_count: stat.threads,
            threads,
            full_names: full_names.as_ref().map_or_else(Weak::new, Arc::downgrade),
        });
        has_changed
    }
}

impl Walk {
    fn is_outdated(&self, program: &Program, stat: &Stat) -> bool {
        let has_new_names = || {
            let names = program.thread_groups.lock();
            names
                .as_ref()
                .is_some_and(|it| Arc::as_ptr(it) != self.full_names.as_ptr())
        };
        let age = clock::since(self.time);
        age >= MIN_AGE.max(self.rest)
            && (age >= MAX_AGE || stat.threads != self.thread_count || has_new_names())
    }
}

/// Returns the group of each of `times`. `threads` are in the same order.
fn find_groups(
    program: &Program,
    stat: &Stat,
    full_names: Option<&GroupsOfThreads>,
    times: &[ThreadTime],
    threads: &mut [KnownThread],
) -> Vec<Option<Arc<str>>> {
    let process = &program.process;
    let translates_ids = full_names.is_some() && process.has_own_pid_namespace();
    // For each cut name, the group of the threads that have it, or `None` if they are in several.
    let mut completions = FxHashMap::<&str, Option<&Arc<str>>>::default();
    let mut full_groups = Vec::with_capacity(times.len());
    for (time, thread) in times.iter().zip(threads) {
        // A thread that was never named has its process's name.
        let is_incomplete = time.may_have_longer_name() || time.name == stat.command;
        let group = full_names.filter(|_| is_incomplete).and_then(|groups| {
            if translates_ids && thread.inner_id.is_none() {
                thread.inner_id = Some(process.inner_thread_id(time.id)?);
            }
            groups.get(&thread.inner_id.unwrap_or(time.id))
        });
        if group.is_some() && time.name != stat.command {
            let completion = completions.entry(&time.name).or_insert(group);
            *completion = completion.filter(|_| *completion == group);
        }
        full_groups.push(group);
    }
    let groups = times.iter().zip(full_groups).map(|(time, group)| {
        let group = group.or_else(|| *completions.get(&*time.name)?);
        group
            .cloned()
            .or_else(|| group_of_thread(&time.name).map(Into::into))
    });
    groups.collect()
}
