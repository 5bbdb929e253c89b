//! One runtime that has been attached to: where its parts are, and one read of them all.
//!
//! Each part can be missing, or fail in one read, without the others.

use std::time::{Duration, Instant};

use super::collector::{Collector, LastCollection, call_of};
use super::evaluator::{Call, Evaluator};
use super::image::{Binding, Image};
use super::runtime::assembly_name;
use super::thread_pool::{PoolValues, ThreadPool};
use super::types::{Field, Layout, Types, first_string};
use crate::os::clock;
use crate::process_memory::{Address, AddressSpace, CpuBudget, Fault, MemoryView, check};

/// A read of a small program takes about fifty, and each thread adds up to three.
const MAX_READS: usize = 40_000;
/// One pause is waited for this long.
const LONGEST_PAUSE: Duration = Duration::from_millis(30);
const PAUSE_POLL: Duration = Duration::from_micros(500);
const ATTEMPTS: usize = 4;
/// A sum over about a hundred threads takes this many steps. A longer one is repeated only as its budget allows.
const FEW_STEPS: usize = 1500;

pub struct Clr {
    evaluator: Evaluator,
    collector: Collector,
    types: Types,
    thread_pool: ThreadPool,
    pub program: Option<String>,
    /// The getters of the JIT's bytes, methods and time.
    jit: [Option<Address>; 3],
    exceptions: Option<Address>,
    assemblies: Option<Address>,
    processors: Option<Address>,
    monitor_contentions: Option<Address>,
    /// From .NET 9, the contentions of `System.Threading.Lock` are counted apart.
    lock_contentions: Field,
    /// The last sum of the monitors' contentions, and how many steps it took.
    contentions: Option<(u64, usize)>,
    contentions_budget: CpuBudget,
    finished_items: u64,
    /// The state at the last look, and when a pause in that state was first seen.
    last_look: Option<(CollectorState, Instant)>,
    /// The state at the last look outside a pause.
    pub last_calm: Option<CollectorState>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct CollectorState {
    /// This is `None` in a build whose collector cannot be asked.
    is_in_pause: Option<bool>,
    pub collections: u32,
    pub pause_ticks: u64,
}

/// The values of one read. What is `None` is withheld.
#[derive(Default)]
pub struct Reading {
    /// Each includes the collections of older generations.
    pub collections: Option<[u32; 3]>,
    pub pause_ticks: Option<u64>,
    pub pause_in_progress: Option<Duration>,
    pub allocated: Option<u64>,
    pub last_collection: Option<LastCollection>,
    pub jit: [Option<u64>; 3],
    pub contentions: Option<u64>,
    pub pool: PoolValues,
    pub assemblies: Option<u32>,
    pub exceptions: Option<u32>,
    pub processors: Option<u32>,
    /// What is missing, and why.
    pub faults: Vec<(&'static str, Fault)>,
}

impl Reading {
    fn ok<T>(&mut self, what: &'static str, outcome: Result<T, Fault>) -> Option<T> {
        outcome
            .map_err(|fault| self.faults.push((what, fault)))
            .ok()
    }
}

impl Clr {
    pub fn attach(memory: &MemoryView<'_>, image: &Image, layout: Layout) -> Result<Self, Fault> {
        const ENVIRONMENT: &str = "System.Environment";
        let (types, metadata) = Types::find(memory, layout, &image.globals(memory)?)?;
        let (functions, mut evaluator) =
            (image.functions(memory)?, Evaluator::new(image.code(memory)));
        let field = |type_name, name| Field::new(metadata.field(type_name, name));
        let fast = |name| functions.find(&[Binding::Fast(name)]);
        let quick = |name| functions.find(&[Binding::Quick(name)]);

        // One value that both ways lead to shows that both work, and that the runtime has started.
        let processors = quick("Environment_GetProcessorCount");
        let by_getter = evaluator
            .evaluate(memory, call_of(processors, [0, 0])?)?
            .u32()?;
        let by_static = types.static_field(
            memory,
            &field(ENVIRONMENT, "<ProcessorCount>k__BackingField"),
        )?;
        check(
            by_static.map(|it| memory.u32(it)).transpose()? == Some(by_getter),
            "the number of processors",
        )?;

        let mut clr = Self {
            collector: Collector::new(&functions, &mut evaluator, memory),
            thread_pool: ThreadPool::new(|type_name, name| metadata.field(type_name, name)),
            program: None,
            jit: [
                "GetCompiledILBytes",
                "GetCompiledMethodCount",
                "GetCompilationTimeInTicks",
            ]
            .map(fast),
            exceptions: fast("GetExceptionCount"),
            assemblies: quick("AssemblyNative_GetAssemblyCount"),
            monitor_contentions: quick("Monitor_GetLockContentionCount")
                .or(quick("ObjectNative_GetMonitorLockContentionCount")),
            lock_contentions: field("System.Threading.Lock", "s_contentionCount"),
            contentions: None,
            contentions_budget: CpuBudget::new(0.001, Duration::from_millis(50)),
            finished_items: 0,
            last_look: None,
            last_calm: None,
            evaluator,
            types,
            processors,
        };
        // The array's other strings are the program's arguments, and a string that has moved may be any other.
        let arguments = field(ENVIRONMENT, "s_commandLineArgs");
        let path = clr.outside_pauses(memory, |clr| {
            let array = clr.types.static_object(memory, &arguments)?;
            array.map(|it| first_string(memory, it)).transpose()
        });
        clr.program = path.ok().flatten().and_then(|it| assembly_name(&it));
        Ok(clr)
    }

    /// Returns the collector's state, and whether it has changed since the last look.
    pub fn look(&mut self, memory: &MemoryView<'_>) -> Result<(CollectorState, bool), Fault> {
        let (collector, evaluator) = (&mut self.collector, &mut self.evaluator);
        memory.refresh();
        let collections = collector.count(evaluator, memory, 0)?;
        let pause_ticks = collector.pause_ticks(evaluator, memory)?;
        // A pause that began before the count was read shows here, and one that has also ended shows in the next look.
        memory.refresh();
        let state = CollectorState {
            is_in_pause: collector.is_in_pause(evaluator, memory).ok(),
            collections,
            pause_ticks,
        };
        let before = self.last_look.map(|it| it.0);
        if before == Some(state) {
            self.last_calm = Some(state)
                .filter(|it| it.is_in_pause != Some(true))
                .or(self.last_calm);
            return Ok((state, false));
        }
        collector.note_heaps(memory)?;
        // The count rises during a pause, and the total at its end.
        let is_same_pause = |it: &(CollectorState, _)| {
            it.0.is_in_pause == Some(true) && it.0.pause_ticks == pause_ticks
        };
        let since = self
            .last_look
            .filter(is_same_pause)
            .map_or_else(clock::now, |it| it.1);
        self.last_look = Some((state, since));
        Ok((state, true))
    }

    /// Runs `read` while no collection can move objects, or change what the collector tells of the last one.
    fn outside_pauses<T>(
        &mut self,
        memory: &MemoryView<'_>,
        mut read: impl FnMut(&mut Self) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (started, mut failures) = (Instant::now(), 0);
        let mut state = self.look(memory)?.0;
        loop {
            let outcome = match state.is_in_pause {
                Some(true) if self.pause_in_progress() > Some(LONGEST_PAUSE) => {
                    return Err(Fault::Collecting);
                }
                Some(true) => {
                    std::thread::sleep(PAUSE_POLL);
                    None
                }
                _ => Some(read(self)),
            };
            let has_changed;
            (state, has_changed) = self.look(memory)?;
            match outcome.filter(|_| !has_changed) {
                Some(Err(fault)) if failures < ATTEMPTS && !fault.is_final() => failures += 1,
                Some(outcome) => return outcome,
                None if started.elapsed() > 2 * LONGEST_PAUSE => return Err(Fault::Collecting),
                None => {}
            }
        }
    }

    fn pause_in_progress(&self) -> Option<Duration> {
        let (state, since) = self.last_look?;
        Some(if state.is_in_pause? {
            clock::since(since)
        } else {
            Duration::ZERO
        })
    }

    pub fn read(&mut self, space: &dyn AddressSpace) -> Reading {
        let (memory, mut reading) = (&MemoryView::new(space, MAX_READS), Reading::default());
        let mut partial = None;
        let calm = self.outside_pauses(memory, |clr| {
            let (pool, fault) = clr.read_pool(memory);
            let locks = clr.lock_contentions(memory);
            let values = (
                pool,
                locks,
                clr.collector.last_collection(&mut clr.evaluator, memory),
            );
            // The program changes its queues meanwhile, so a failure is worth another attempt.
            partial = Some(values);
            fault.map_or(Ok(values), Err)
        });
        let is_collecting = calm == Err(Fault::Collecting);
        let calm = reading
            .ok("the thread pool", calm)
            .or(partial.filter(|_| !is_collecting));
        let mut of_locks = (!self.lock_contentions.exists()).then_some(0);
        if let Some((pool, locks, last_collection)) = calm {
            (reading.pool, of_locks) = (pool, reading.ok("the lock contentions", locks));
            reading.last_collection = reading.ok("the last collection", last_collection).flatten();
            self.finished_items = self.finished_items.max(pool.finished.unwrap_or(0));
        }
        reading.pause_in_progress = self.pause_in_progress();
        reading.pause_ticks = self.last_look.map(|it| it.0.pause_ticks);
        let collections = self.collections(memory);
        reading.collections = reading.ok("the collections", collections);
        let allocated = self.collector.allocated(&mut self.evaluator, memory);
        reading.allocated = reading.ok("the allocated memory", allocated);
        let of_monitors = self.monitor_contentions(memory);
        let of_monitors = reading.ok("the lock contentions", of_monitors);
        reading.contentions = of_monitors.zip(of_locks).map(|(a, b)| a.saturating_add(b));

        let mut evaluate = |function| self.evaluator.evaluate(memory, call_of(function, [0, 0])?);
        reading.jit = self
            .jit
            .map(|it| reading.ok("the JIT's totals", evaluate(it).and_then(|it| it.u64())));
        reading.exceptions = reading.ok(
            "the exceptions",
            evaluate(self.exceptions).and_then(|it| it.u32()),
        );
        reading.assemblies = reading.ok(
            "the assemblies",
            evaluate(self.assemblies).and_then(|it| it.u32()),
        );
        reading.processors = reading.ok(
            "the processors",
            evaluate(self.processors).and_then(|it| it.u32()),
        );
        reading
    }

    /// A thread that ends meanwhile can be counted twice, and a total that is too high would stay so. So one that
    /// has risen is read again, and the lower counts.
    fn read_pool(&self, memory: &MemoryView<'_>) -> (PoolValues, Option<Fault>) {
        let (first, fault) = self.thread_pool.read(&self.types, memory);
        if first.finished <= Some(self.finished_items) {
            return (first, fault);
        }
        memory.refresh();
        let (second, fault) = self.thread_pool.read(&self.types, memory);
        (
            PoolValues {
                finished: second.finished.min(first.finished),
                ..second
            },
            fault,
        )
    }

    /// A collection raises the three counts one after the other, so they must read the same twice.
    fn collections(&mut self, memory: &MemoryView<'_>) -> Result<[u32; 3], Fault> {
        let mut read = || {
            memory.refresh();
            let [all, older, oldest] =
                [0, 1, 2].map(|it| self.collector.count(&mut self.evaluator, memory, it));
            Ok([all?, older?, oldest?])
        };
        let mut before = read()?;
        for _ in 0..ATTEMPTS {
            let now = read()?;
            if std::mem::replace(&mut before, now) == now {
                return Ok(now);
            }
        }
        Err(Fault::Unsteady)
    }

    fn lock_contentions(&self, memory: &MemoryView<'_>) -> Result<u64, Fault> {
        let field = Some(&self.lock_contentions).filter(|it| it.exists());
        let place = field
            .map(|it| self.types.static_field(memory, it))
            .transpose()?
            .flatten();
        place.map_or(Ok(0), |it| Ok(memory.size(it)? as u64))
    }

    /// The getter sums over all threads, without the lock that would keep them from ending meanwhile.
    fn monitor_contentions(&mut self, memory: &MemoryView<'_>) -> Result<u64, Fault> {
        let has_credit = self.contentions_budget.has_credit();
        if let Some((sum, _)) = self
            .contentions
            .filter(|it| it.1 > FEW_STEPS && !has_credit)
        {
            return Ok(sum);
        }
        let call = Call {
            skips_nested_calls: true,
            ..call_of(self.monitor_contentions, [0, 0])?
        };
        let (evaluator, known) = (&mut self.evaluator, self.contentions.map(|it| it.0));
        let mut sum = || {
            memory.refresh();
            let outcome = evaluator.evaluate(memory, call)?;
            Ok((outcome.u64()?, outcome.steps))
        };
        let confirmed =
            self.contentions_budget
                .spend(|| match sum().or_else(|_: Fault| sum())? {
                    first if Some(first.0) <= known => Ok(first),
                    first => sum().or_else(|_| sum()).map(|second| second.min(first)),
                })?;
        Ok(self.contentions.insert(confirmed).0)
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.evaluator.heap_bytes()
    }
}
