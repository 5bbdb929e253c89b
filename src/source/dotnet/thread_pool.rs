//! Reads the thread pool and the timers, which are written in C#, from their objects.
//!
//! A program that has never used one has none of its objects, and its values are a true 0.

use super::metadata::FieldRows;
use super::types::{Field, Types, elements};
use crate::process_memory::{Address, Fault, MemoryView, check};

/// A pool has at most this many threads, and a queue far fewer segments.
const MAX_LIST_LENGTH: usize = 32_768;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct PoolValues {
    pub threads: Option<u64>,
    pub finished: Option<u64>,
    pub queued: Option<u64>,
    pub timers: Option<u64>,
}

pub struct ThreadPool {
    instance: Field,
    separated: Field,
    counts: Field,
    finished: CounterFields,
    work_queue: Field,
    /// Not every release has the last.
    shared_queues: [Field; 3],
    assignable_queues: Field,
    queue: QueueFields,
    /// The queues that each thread has to itself, and their two ends.
    own_queues: Field,
    own_ends: [Field; 2],
    timer_queues: Field,
    active_timers: Field,
}

/// Finished items are counted by each thread in a node of a ring, and for the threads that have ended in one sum.
struct CounterFields {
    counter: Field,
    of_ended: Field,
    ring: Field,
    next: Field,
    count: Field,
}

/// A `ConcurrentQueue` is a list of segments.
struct QueueFields {
    first: Field,
    next: Field,
    mask: Field,
    ends: Field,
    head: Field,
    tail: Field,
}

impl ThreadPool {
    /// `find` takes the full name of a type and the name of its field.
    pub fn new(find: impl Fn(&str, &str) -> Option<FieldRows>) -> Self {
        const POOL: &str = "System.Threading.PortableThreadPool";
        const COUNTER: &str = "System.Threading.ThreadInt64PersistentCounter";
        const WORK_QUEUE: &str = "System.Threading.ThreadPoolWorkQueue";
        const SEGMENT: &str = "System.Collections.Concurrent.ConcurrentQueueSegment`1";
        const ENDS: &str = "System.Collections.Concurrent.PaddedHeadAndTail";
        const TIMERS: &str = "System.Threading.TimerQueue";
        let field = |type_name, name| Field::new(find(type_name, name));
        Self {
            instance: field(POOL, "ThreadPoolInstance"),
            separated: field(POOL, "_separated"),
            counts: field("CacheLineSeparated", "counts"),
            finished: CounterFields {
                counter: field(POOL, "_completionCounter"),
                of_ended: field(COUNTER, "_overflowCount"),
                ring: field(COUNTER, "_nodes"),
                next: field("ThreadLocalNode", "_next"),
                count: field("ThreadLocalNode", "_count"),
            },
            work_queue: field("System.Threading.ThreadPool", "s_workQueue"),
            shared_queues: ["workItems", "highPriorityWorkItems", "lowPriorityWorkItems"]
                .map(|it| field(WORK_QUEUE, it)),
            assignable_queues: field(WORK_QUEUE, "_assignableWorkItemQueues"),
            queue: QueueFields {
                first: field("System.Collections.Concurrent.ConcurrentQueue`1", "_head"),
                next: field(SEGMENT, "_nextSegment"),
                mask: field(SEGMENT, "_slotsMask"),
                ends: field(SEGMENT, "_headAndTail"),
                head: field(ENDS, "Head"),
                tail: field(ENDS, "Tail"),
            },
            own_queues: Field::new(
                ["s_queues", "_queues"]
                    .iter()
                    .find_map(|it| find("WorkStealingQueueList", it)),
            ),
            own_ends: ["m_headIndex", "m_tailIndex"].map(|it| field("WorkStealingQueue", it)),
            timer_queues: field(TIMERS, "<Instances>k__BackingField"),
            active_timers: field(TIMERS, "<ActiveCount>k__BackingField"),
        }
    }

    /// Also returns why a value is missing, if one is.
    pub fn read(&self, types: &Types, memory: &MemoryView<'_>) -> (PoolValues, Option<Fault>) {
        let outcomes = [Self::threads, Self::finished, Self::queued, Self::timers]
            .map(|read| read(self, types, memory));
        let [threads, finished, queued, timers] = outcomes.map(Result::ok);
        (
            PoolValues {
                threads,
                finished,
                queued,
                timers,
            },
            outcomes.into_iter().find_map(Result::err),
        )
    }

    fn threads(&self, types: &Types, memory: &MemoryView<'_>) -> Result<u64, Fault> {
        /// The threads that exist are the second of several 16-bit counts.
        const EXISTING: u64 = 2;
        let Some(pool) = types.static_object(memory, &self.instance)? else {
            return Ok(0);
        };
        let counts = types.member(
            memory,
            types.field(memory, pool, &self.separated)?,
            &self.counts,
        )?;
        Ok(memory.u16(counts + EXISTING)?.into())
    }

    fn finished(&self, types: &Types, memory: &MemoryView<'_>) -> Result<u64, Fault> {
        const WHAT: &str = "the count of finished work items";
        let Some(pool) = types.static_object(memory, &self.instance)? else {
            return Ok(0);
        };
        let fields = &self.finished;
        let follow = |object, field| {
            types
                .reference(memory, object, field)?
                .ok_or(Fault::Invalid(WHAT))
        };
        let counter = follow(pool, &fields.counter)?;
        let mut sum = memory.size(types.field(memory, counter, &fields.of_ended)?)? as u64;
        let start = follow(counter, &fields.ring)?;
        let mut node = start;
        for _ in 0..MAX_LIST_LENGTH {
            node = follow(node, &fields.next)?;
            if node == start {
                return Ok(sum);
            }
            sum += u64::from(memory.u32(types.field(memory, node, &fields.count)?)?);
        }
        Err(Fault::Invalid(WHAT))
    }

    fn queued(&self, types: &Types, memory: &MemoryView<'_>) -> Result<u64, Fault> {
        let Some(work_queue) = types.static_object(memory, &self.work_queue)? else {
            return Ok(0);
        };
        let mut queues = elements(
            memory,
            types.reference(memory, work_queue, &self.assignable_queues)?,
        )?;
        for (_, field) in self
            .shared_queues
            .iter()
            .enumerate()
            .filter(|it| it.0 < 2 || it.1.exists())
        {
            queues.extend(types.reference(memory, work_queue, field)?);
        }
        let mut sum = 0;
        for queue in queues {
            sum += self.length_of(types, memory, queue)?;
        }
        for queue in elements(memory, types.static_object(memory, &self.own_queues)?)? {
            let [head, tail] = self
                .own_ends
                .each_ref()
                .map(|it| memory.i32(types.field(memory, queue, it)?));
            sum += u64::try_from(tail?.saturating_sub(head?)).unwrap_or(0);
        }
        Ok(sum)
    }

    fn length_of(
        &self,
        types: &Types,
        memory: &MemoryView<'_>,
        queue: Address,
    ) -> Result<u64, Fault> {
        let (fields, mut sum) = (&self.queue, 0);
        let mut next = types.reference(memory, queue, &fields.first)?;
        for _ in 0..MAX_LIST_LENGTH {
            let Some(segment) = next else { return Ok(sum) };
            let slots = u64::from(memory.u32(types.field(memory, segment, &fields.mask)?)?) + 1;
            let ends = types.field(memory, segment, &fields.ends)?;
            let [head, tail] =
                [&fields.head, &fields.tail].map(|it| memory.u32(types.member(memory, ends, it)?));
            // A segment that takes no more items has twice its size added to its tail.
            let items = u64::from(tail?.wrapping_sub(head?)) % (2 * slots);
            check(items <= slots, "a queue")?;
            sum += items;
            next = types.reference(memory, segment, &fields.next)?;
        }
        Err(Fault::Invalid("a queue"))
    }

    fn timers(&self, types: &Types, memory: &MemoryView<'_>) -> Result<u64, Fault> {
        let queues = elements(memory, types.static_object(memory, &self.timer_queues)?)?;
        queues.into_iter().try_fold(0_u64, |sum, queue| {
            Ok(sum.saturating_add(
                memory.size(types.field(memory, queue, &self.active_timers)?)? as u64,
            ))
        })
    }
}
