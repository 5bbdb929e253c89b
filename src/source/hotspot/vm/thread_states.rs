//! Counts the Java threads by state, and has their deadlocks looked for.
//!
//! That takes a few reads for each thread, so it has a budget of CPU, and its result can be reused.

use std::time::{Duration, Instant};

use super::class_library::ClassLibrary;
use super::deadlocks::{Deadlocks, Monitors, Search};
use super::guard::Guard;
use super::object_access::ObjectAccess;
use super::tables::Tables;
use super::thread_list::{NativeThread, ThreadList};
use super::thread_names::ThreadNames;
use super::thread_objects::{STATES, ThreadObjects, ThreadView};
use crate::os::clock;
use crate::process_memory::{Address, AddressSpace, CpuBudget, Fault, MemoryView};
use crate::procfs::GroupsOfThreads;

/// With fewer threads than this, the result is never older than `FRESH`, whatever the budget.
const FEW_THREADS: usize = 100;
const FRESH: Duration = Duration::from_millis(900);
/// With more, the last result stands in for at most this long, while the budget or pauses allow no walk.
const MAX_AGE: Duration = Duration::from_secs(300);
/// This many threads are read between two looks at the collector.
const BATCH: usize = 64;
/// JMX hides the JVM's own threads, but for those with these names.
const SHOWN_VM_THREADS: [&str; 3] = [
    "Notification Thread",
    "Attach Listener",
    "JFR Recorder Thread",
];

#[derive(Clone, Copy, Default)]
pub struct ThreadCounts {
    /// These two are in the order of `STATES`.
    pub all: [i64; STATES.len()],
    pub daemons: [i64; STATES.len()],
    pub deadlocks: Option<Deadlocks>,
}

pub struct ThreadStates {
    walker: Walker,
    last: Option<(Instant, Result<ThreadCounts, Fault>)>,
    budget: CpuBudget,
}

struct Walker {
    list: ThreadList,
    monitors: Monitors,
    objects: Option<ThreadObjects>,
    names: Option<ThreadNames>,
    /// The reference handler, which is a plain Java thread that lives as long as the JVM.
    anchor: Option<Address>,
    /// For each vtable that was met, whether JMX shows such threads.
    shown_kinds: Vec<(Address, bool)>,
}

impl ThreadStates {
    pub fn new(tables: &Tables<'_>) -> Result<Self, Fault> {
        Ok(Self {
            walker: Walker {
                list: ThreadList::new(tables)?,
                monitors: Monitors::new(tables)?,
                objects: None,
                names: ThreadNames::new(tables).ok(),
                anchor: None,
                shown_kinds: Vec::new(),
            },
            last: None,
            budget: CpuBudget::new(0.0003, Duration::from_millis(20)),
        })
    }

    /// Returns the threads' groups, if they have changed since the last call.
    pub fn take_groups(&mut self) -> Option<GroupsOfThreads> {
        self.walker.names.as_mut()?.take_changed()
    }

    /// `started` is when the scrape began to read this JVM.
    pub fn read(
        &mut self,
        space: &dyn AddressSpace,
        objects: &ObjectAccess,
        library: &ClassLibrary,
        started: Instant,
    ) -> Result<ThreadCounts, Fault> {
        let has_credit = self.budget.has_credit();
        let last = self
            .last
            .map(|(time, outcome)| (clock::since(time), outcome));
        if let Some((_, outcome)) = last.filter(|it| it.0 < FRESH && !has_credit) {
            return outcome;
        }
        let count = self.walker.list.count(&MemoryView::new(space, 1))?;
        let is_many = count >= FEW_THREADS;
        if is_many && !has_credit {
            return last
                .filter(|it| it.0 < MAX_AGE)
                .map_or(Err(Fault::TooLong), |it| it.1);
        }
        let memory = &MemoryView::new(space, 2000 + 30 * count);
        let guard = objects.guard(memory, started);
        match self.budget.spend(|| self.walker.walk(&guard, library)) {
            Err(Fault::Collecting) => {
                let last = last.filter(|it| it.0 < if is_many { MAX_AGE } else { FRESH });
                self.last = self.last.filter(|_| last.is_some());
                last.map_or(Err(Fault::Collecting), |it| it.1)
            }
            outcome => self.last.insert((clock::now(), outcome)).1,
        }
    }
}

impl Walker {
    fn walk(&mut self, guard: &Guard<'_>, library: &ClassLibrary) -> Result<ThreadCounts, Fault> {
        const ROUNDS: usize = 4;
        let objects = self
            .objects
            .take()
            .map_or_else(|| ThreadObjects::new(guard, library), Ok)?;
        let (mut counts, mut threads, mut waiters) =
            (ThreadCounts::default(), Vec::new(), Vec::new());
        let mut unread = self.list.list(guard.memory, self.anchor)?;
        if self.anchor.is_none() {
            self.find_anchor(guard, &objects, &unread)?;
        }
        for round in 1..=ROUNDS {
            let mut failed = Vec::new();
            for batch in unread.chunks(BATCH) {
                for (address, outcome) in self.read_batch(guard, &objects, batch)? {
                    match outcome {
                        Ok((thread, view)) => {
                            if let Some(view) = view {
                                counts.all[view.state] += 1;
                                counts.daemons[view.state] += i64::from(view.is_daemon);
                                if view.may_await_lock || thread.awaited_monitor.is_some() {
                                    waiters.push(thread.clone());
                                }
                            }
                            threads.push(thread);
                        }
                        Err(fault) if fault.is_final() || fault == Fault::Collecting => {
                            return Err(fault);
                        }
                        Err(fault) => failed.push((address, fault)),
                    }
                }
            }
            if failed.is_empty() {
                break;
            }
            // A thread that has ended meanwhile reads as nonsense. One that is still listed must not.
            failed.sort_unstable_by_key(|it| it.0);
            unread = self.list.list(guard.memory, self.anchor)?;
            unread.retain(|thread| failed.binary_search_by_key(thread, |it| it.0).is_ok());
            if round == ROUNDS && !unread.is_empty() {
                return Err(failed[0].1);
            }
        }
        let search = Search {
            guard,
            list: &self.list,
            objects: &objects,
            monitors: &self.monitors,
        };
        counts.deadlocks = search.run(&threads, &waiters)?;
        if let Some(names) = &mut self.names {
            names.update(guard, &objects, &threads);
        }
        self.objects = Some(objects);
        Ok(counts)
    }

    fn find_anchor(
        &mut self,
        guard: &Guard<'_>,
        objects: &ThreadObjects,
        threads: &[Address],
    ) -> Result<(), Fault> {
        for &address in threads.iter().take(8) {
            let thread = self.list.read(guard.memory, address)?;
            if guard.read(|heap| objects.name(heap, &thread))?.as_deref()
                == Some("Reference Handler")
            {
                (self.anchor, self.shown_kinds) = (Some(address), vec![(thread.vtable, true)]);
                return Ok(());
            }
        }
        Err(Fault::Missing("thread named Reference Handler"))
    }

    /// A thread that JMX does not count has no view.
    fn read_batch(
        &mut self,
        guard: &Guard<'_>,
        objects: &ThreadObjects,
        batch: &[Address],
    ) -> Result<Vec<BatchItem>, Fault> {
        let (mut results, mut shown) = (Vec::new(), Vec::new());
        for &address in batch {
            let thread = self.list.read(guard.memory, address);
            match thread.and_then(|it| Ok((self.is_shown(guard, objects, &it)?, it))) {
                Ok((true, thread)) => shown.push(thread),
                outcome => results.push((address, outcome.map(|it| (it.1, None)))),
            }
        }
        let views = guard.read(|heap| Ok(objects.read(heap, &shown)));
        let views = match views {
            Err(Fault::Unsteady) => vec![Err(Fault::Unsteady); shown.len()],
            views => views?,
        };
        results.extend(
            shown
                .into_iter()
                .zip(views)
                .map(|(it, view)| (it.address, view.map(|view| (it, view)))),
        );
        Ok(results)
    }

    fn is_shown(
        &mut self,
        guard: &Guard<'_>,
        objects: &ThreadObjects,
        thread: &NativeThread,
    ) -> Result<bool, Fault> {
        const MAX_KINDS: usize = 64;
        if let Some(&(_, is_shown)) = self.shown_kinds.iter().find(|it| it.0 == thread.vtable) {
            return Ok(is_shown);
        }
        let Some(name) = guard.read(|heap| objects.name(heap, thread))? else {
            return Ok(false);
        };
        let is_shown = SHOWN_VM_THREADS.contains(&name.as_str());
        if self.shown_kinds.len() < MAX_KINDS {
            self.shown_kinds.push((thread.vtable, is_shown));
        }
        Ok(is_shown)
    }
}

type BatchItem = (Address, Result<(NativeThread, Option<ThreadView>), Fault>);
