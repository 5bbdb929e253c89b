//! One JVM that has been attached to: where its parts are, and one read of them all.
//!
//! Each part can be missing, or fail in one read, without the others.

use std::sync::Arc;
use std::time::Instant;

use super::attachment::unsupported;
use super::class_library::{ClassLibrary, RuntimeProperties};
use super::fields::{Fields, MAX_SEARCH_READS};
use super::guard::Guard;
use super::heap_spaces::{HeapSpaces, Usage};
use super::managers::{Collections, Manager};
use super::metaspace::Metaspace;
use super::object_access::ObjectAccess;
use super::pools::{self, CLASS_SPACE, METASPACE, Pool};
use super::safepoint::Safepoint;
use super::static_search;
use super::tables::Tables;
use super::thread_states::{ThreadCounts, ThreadStates};
use crate::model::{Field, Number, Problem};
use crate::os::clock;
use crate::process_memory::{Address, AddressSpace, CpuBudget, Fault, MemoryView};
use crate::source::hotspot::collector::{Collector, HeapLayout};

/// A scrape of a JVM at rest takes about forty. The rest is for retries, and for classes that are new to us.
const MAX_READS: usize = 3000;
const MAX_READS_PER_FIELD: usize = 500;

/// The performance counters that the MXBeans need, and that so exist even with `-XX:-UsePerfData`.
pub const COUNTERS: [&str; 10] = [
    "java.threads.live",
    "java.threads.daemon",
    "java.threads.livePeak",
    "java.threads.started",
    "java.cls.loadedClasses",
    "java.cls.sharedLoadedClasses",
    "java.cls.unloadedClasses",
    "java.cls.sharedUnloadedClasses",
    COMPILATION_COUNTER,
    "sun.rt.vmInitDoneTime",
];
const COMPILATION_COUNTER: &str = "java.ci.totalTime";

pub struct Jvm {
    objects: ObjectAccess,
    pub pools: Vec<Pool>,
    pub managers: Vec<Manager>,
    pub collector: Option<&'static Collector>,
    heap_spaces: Option<HeapSpaces>,
    /// The heap's size at the start, and its limit.
    heap_sizes: Usage,
    metaspace: Option<Metaspace>,
    pub library: ClassLibrary,
    /// It pays for the searches of the boot loader's classes, which are short once they have succeeded.
    search_budget: CpuBudget,
    pub runtime: Option<RuntimeProperties>,
    pub safepoint: Option<Safepoint>,
    pub threads: Option<ThreadStates>,
    pub has_counted_threads: bool,
    pub fields: Fields,
    /// Where each of `COUNTERS` is, if the JVM has no block of them.
    pub counters: Vec<(String, Address)>,
    missing_parts: Vec<Problem>,
    /// Whether attaching again might find more.
    pub is_incomplete: bool,
}

/// The values of one read. What is `None`, or past the end of its list, is withheld.
#[derive(Default)]
pub struct Reading {
    pub heap: Usage,
    /// These two are in the order of `Jvm::pools`.
    pub pools: Vec<Usage>,
    pub after_collection: Vec<Option<Usage>>,
    pub collections: Vec<Option<Collections>>,
    pub buffer_pools: Vec<Option<[i64; 3]>>,
    pub finalization_and_direct_limit: Option<[i64; 2]>,
    pub threads: Option<ThreadCounts>,
    /// How long the safepoint under way has lasted, or 0.
    pub safepoint_seconds: Option<f64>,
    pub fields: Vec<Option<Number>>,
    pub counters: Vec<Option<i64>>,
    pub problems: Vec<Problem>,
}

/// Collects why parts are withheld.
#[derive(Default)]
struct Failures(Vec<Problem>);

impl Failures {
    fn ok<T>(&mut self, what: &str, outcome: Result<T, Fault>) -> Option<T> {
        if let Err(fault) = outcome
            && fault != Fault::Ended
            && !self.0.contains(&unsupported(what, fault))
        {
            self.0.push(unsupported(what, fault));
        }
        outcome.ok()
    }
}

/// The JVM writes related values one after the other, so a check of them can fail for a moment.
fn retry<T>(
    memory: &MemoryView<'_>,
    mut read: impl FnMut() -> Result<T, Fault>,
) -> Result<T, Fault> {
    (0..3).fold(read(), |outcome, _| {
        outcome.or_else(|_| {
            std::thread::yield_now();
            memory.refresh();
            read()
        })
    })
}

impl Jvm {
    pub fn attach(tables: &Tables<'_>, fields: &Arc<[Field]>) -> Result<Self, Fault> {
        let (objects, mut failures) = (ObjectAccess::new(tables)?, Failures::default());
        let has_no_block = !tables.is_on("UsePerfData")?;
        let statics = static_search::search(tables, has_no_block)?;
        let pools = failures
            .ok("the memory pools", pools::find(tables, &statics))
            .unwrap_or_default();
        let collector =
            Collector::with_pools(&Vec::from_iter(pools.iter().map(|it| it.name.as_str())));
        let (mut managers, mut heap_spaces, mut metaspace) = (None, None, None);
        if !pools.is_empty() {
            managers = failures.ok(
                "the collectors",
                pools::managers(tables, &statics, &pools, collector),
            );
            let spaces = collector
                .ok_or(Fault::Missing("known collector"))
                .and_then(|it| HeapSpaces::new(tables, it));
            heap_spaces = failures.ok("the heap's usage", spaces);
            let boot_loader = objects.layout.classes.boot_loader;
            metaspace = failures.ok(
                "Metaspace's usage",
                Metaspace::new(tables, &statics, boot_loader),
            );
        }
        let heap_sizes = Usage {
            init: Some(tables.size_flag("InitialHeapSize")?),
            max: match collector.map(|it| it.heap_layout) {
                // One of the two survivor spaces is always empty, so it is in no pool and not in the limit.
                Some(HeapLayout::Fixed) => {
                    Some(pools.iter().filter(|it| it.is_heap).map(|it| it.max).sum())
                }
                Some(HeapLayout::Adaptive) | None => None,
                Some(_) => Some(tables.size_flag("MaxHeapSize")?),
            },
            ..Usage::default()
        };
        let mut counters = statics.counters;
        counters.retain(|it| COUNTERS.contains(&it.0.as_str()));
        // The compilers start, and make their counter, a moment after the JVM has.
        let awaits_compilers = has_no_block
            && tables.is_on("UseCompiler")?
            && counters.iter().all(|it| it.0 != COMPILATION_COUNTER);
        let threads = failures.ok("the threads", ThreadStates::new(tables));
        Ok(Self {
            is_incomplete: awaits_compilers || !failures.0.is_empty(),
            objects,
            pools,
            managers: managers.unwrap_or_default(),
            collector,
            heap_spaces,
            heap_sizes,
            metaspace,
            library: ClassLibrary::new(tables.release),
            search_budget: CpuBudget::new(0.005, std::time::Duration::from_secs(1)),
            runtime: None,
            has_counted_threads: false,
            safepoint: Safepoint::find(tables),
            threads,
            fields: Fields::new(Arc::clone(fields)),
            counters,
            missing_parts: failures.0,
        })
    }

    /// Whether there has been a collection since the last read.
    pub fn has_collected(&self, space: &dyn AddressSpace) -> bool {
        let memory = &MemoryView::new(space, 2 * self.managers.len());
        self.managers.iter().any(|it| it.has_changed(memory))
    }

    /// Reads only what the sampler follows.
    pub fn poll(&mut self, space: &dyn AddressSpace) -> Reading {
        let memory = &MemoryView::new(space, MAX_READS);
        Reading {
            collections: self
                .managers
                .iter_mut()
                .map(|it| retry(memory, || it.read(memory)).ok())
                .collect(),
            ..Reading::default()
        }
    }

    /// The JVM's monotonic clock is `clock_lead` seconds ahead of ours.
    pub fn read(&mut self, space: &dyn AddressSpace, clock_lead: f64) -> Reading {
        let (started, mut failures) = (Instant::now(), Failures::default());
        let memory = &MemoryView::new(
            space,
            MAX_READS + MAX_READS_PER_FIELD * self.fields.list.len(),
        );
        // This comes first, since the other reads wait for a short pause to end.
        let now = clock::monotonic_seconds() + clock_lead;
        let safepoint = self.safepoint.as_ref().map(|it| it.under_way_since(memory));
        let safepoint = safepoint.and_then(|it| failures.ok("the safepoint", it));
        let has_library = failures
            .ok("the JDK's classes", self.search_library(space))
            .is_some();
        let classes =
            self.fields
                .search(space, &self.objects.layout.classes, &self.objects.loaders);
        let has_classes = failures.ok("the program's classes", classes).is_some();

        let guard = &self.objects.guard(memory, started);
        let mut reading = self.read_pools(guard, &mut failures);
        reading.safepoint_seconds =
            safepoint.map(|since| since.map_or(0.0, |it| (now - it).max(0.0)));
        for manager in &mut self.managers {
            reading
                .collections
                .push(failures.ok("the collectors", retry(memory, || manager.read(memory))));
        }
        reading.counters = self
            .counters
            .iter()
            .map(|it| memory.i64(it.1).ok())
            .collect();
        if has_classes {
            let values = self.fields.read(guard).into_iter();
            reading.fields = values
                .map(|it| failures.ok("a [[field]]", it).flatten())
                .collect();
        }
        if has_library {
            let library = &self.library;
            for pool in library.buffer_pools {
                reading.buffer_pools.push(
                    failures
                        .ok("the buffer pools", library.buffer_pool(guard, pool))
                        .flatten(),
                );
            }
            let values = library.finalization_and_direct_limit(guard);
            reading.finalization_and_direct_limit =
                failures.ok("the objects that await finalization", values);
            if self.runtime.is_none() {
                self.runtime = failures
                    .ok("the runtime's name", library.runtime(guard))
                    .flatten();
            }
            let counts = self
                .threads
                .as_mut()
                .map(|it| it.read(space, &self.objects, library, started));
            reading.threads = counts.and_then(|it| failures.ok("the threads", it));
            self.has_counted_threads |= reading.threads.is_some();
        }
        reading.problems = self
            .missing_parts
            .iter()
            .cloned()
            .chain(failures.0)
            .chain(self.fields.problems())
            .collect();
        reading
    }

    fn search_library(&mut self, space: &dyn AddressSpace) -> Result<(), Fault> {
        const FEW_READS: usize = 64;
        let mut search = |reads| {
            self.library
                .search(&MemoryView::new(space, reads), &self.objects)
        };
        search(FEW_READS).or_else(|fault| match self.search_budget.has_credit() {
            true => self.search_budget.spend(|| search(MAX_SEARCH_READS)),
            false => Err(fault),
        })
    }

    fn read_pools(&self, guard: &Guard<'_>, failures: &mut Failures) -> Reading {
        let memory = guard.memory;
        let spaces = self
            .heap_spaces
            .as_ref()
            .map(|it| guard.read(|_| it.read(memory)));
        let (heap_pools, heap_max) = spaces
            .and_then(|it| failures.ok("the heap's usage", it))
            .unwrap_or_default();
        let metaspace = self
            .metaspace
            .as_ref()
            .map(|it| retry(memory, || it.read(memory)));
        let metaspace = metaspace.and_then(|it| failures.ok("Metaspace's usage", it));

        let mut reading = Reading::default();
        if !heap_pools.is_empty() {
            reading.heap = Usage::sum(heap_pools.iter().copied());
        }
        (reading.heap.init, reading.heap.max) =
            (self.heap_sizes.init, heap_max.or(self.heap_sizes.max));
        let names = self
            .collector
            .iter()
            .flat_map(|it| it.young_pools.iter().chain([&it.old_pool]));
        for pool in &self.pools {
            let usage = match (pool.name.as_str(), &pool.code_heap) {
                (_, Some(heap)) => failures
                    .ok("the code cache", retry(memory, || heap.read(memory)))
                    .map(Usage::new),
                (METASPACE, _) => metaspace.map(|it| Usage::new(it[0])),
                (CLASS_SPACE, _) => metaspace.map(|it| Usage::new(it[1])),
                (name, _) => names
                    .clone()
                    .zip(&heap_pools)
                    .find(|it| *it.0 == name)
                    .map(|it| *it.1),
            };
            // The limits of the Parallel collector's young pools change, and `Pool::max` is only that at the start.
            let is_adaptive = self.collector.is_some_and(|it| {
                it.heap_layout == HeapLayout::Adaptive && it.young_pools.contains(&&*pool.name)
            });
            let usage = usage.unwrap_or_default();
            reading.pools.push(Usage {
                init: Some(pool.init),
                max: if is_adaptive {
                    usage.max
                } else {
                    Some(pool.max)
                },
                ..usage
            });
            let after = pool
                .is_heap
                .then(|| retry(memory, || pool.after_collection(memory)));
            reading
                .after_collection
                .push(after.and_then(|it| failures.ok("the memory pools", it)));
        }
        reading
    }

    pub fn heap_bytes(&self) -> usize {
        4096 + self.objects.layout.classes.cached_bytes.get() + self.fields.heap_bytes()
    }
}
