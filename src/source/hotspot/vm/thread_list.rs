//! Lists the JVM's own records of its Java threads. A thread can end, and its record be freed, at any time.

use std::ops::Range;

use super::tables::{Root, Tables};
use crate::process_memory::{Address, Fault, MemoryView, check};

const MAX_THREADS: u32 = 65_536;

/// A `JavaThread`, as it was at one moment.
#[derive(Clone)]
pub struct NativeThread {
    pub address: Address,
    /// It differs for each kind of the JVM's own threads.
    pub vtable: Address,
    /// Where the reference to its `java.lang.Thread` is.
    pub object_slot: Address,
    /// The monitor that it is waiting to enter.
    pub awaited_monitor: Option<Address>,
    pub stack: Range<Address>,
    /// What a monitor holds as its owner while this thread owns it.
    pub owner_id: u64,
}

pub struct ThreadList {
    form: Form,
    count: Address,
    object: Root,
    awaited_monitor: u64,
    stack_base: u64,
    stack_size: u64,
    owner_id: Option<u64>,
}

enum Form {
    /// Where the pointer to the list is, and the offsets of its length and items. A change replaces it whole.
    Array(Address, [u64; 2]),
    /// Where the pointer to the newest thread is, and the offset of a thread's pointer to the next older.
    Linked(Address, u64),
}

impl ThreadList {
    pub fn new(tables: &Tables<'_>) -> Result<Self, Fault> {
        Ok(Self {
            form: match tables.address("ThreadsSMRSupport::_java_thread_list") {
                Ok(list) => Form::Array(
                    list,
                    [
                        tables.offset("ThreadsList::_length")?,
                        tables.offset("ThreadsList::_threads")?,
                    ],
                ),
                Err(_) => Form::Linked(
                    tables.address("Threads::_thread_list")?,
                    tables.offset("JavaThread::_next")?,
                ),
            },
            count: tables.address("Threads::_number_of_threads")?,
            object: tables.root("JavaThread::_threadObj")?,
            awaited_monitor: tables.offset(
                "JavaThread::_current_pending_monitor | Thread::_current_pending_monitor",
            )?,
            stack_base: tables.offset("JavaThread::_stack_base | Thread::_stack_base")?,
            stack_size: tables.offset("JavaThread::_stack_size | Thread::_stack_size")?,
            owner_id: tables.offset("JavaThread::_monitor_owner_id").ok(),
        })
    }

    pub fn count(&self, memory: &MemoryView<'_>) -> Result<usize, Fault> {
        let count = memory.u32(self.count)?;
        (count <= MAX_THREADS)
            .then_some(count as usize)
            .ok_or(Fault::TooLong)
    }

    /// Lists the threads, oldest first. `anchor` is one of the oldest, which is known to be there.
    pub fn list(
        &self,
        memory: &MemoryView<'_>,
        anchor: Option<Address>,
    ) -> Result<Vec<Address>, Fault> {
        const ATTEMPTS: usize = 8;
        let attempt = || {
            memory.refresh();
            let threads = match self.form {
                Form::Array(slot, offsets) => read_array(memory, slot, offsets)?,
                Form::Linked(slot, next) => read_linked(memory, slot, next, self.count(memory)?)?,
            };
            // A walk that meets a freed thread ends early, or comes to the newest threads again.
            let mut sorted = threads.clone();
            sorted.sort_unstable();
            let is_whole = anchor.is_none_or(|it| threads.contains(&it))
                && sorted.windows(2).all(|it| it[0] != it[1]);
            check(is_whole, "the list of threads").map(|()| threads)
        };
        (1..ATTEMPTS).fold(attempt(), |outcome, _| outcome.or_else(|_| attempt()))
    }

    pub fn read(&self, memory: &MemoryView<'_>, address: Address) -> Result<NativeThread, Fault> {
        let stack_base = memory.pointer(address + self.stack_base)?;
        Ok(NativeThread {
            address,
            vtable: memory.pointer(address)?,
            object_slot: self.object.slot(memory, address)?,
            awaited_monitor: memory.pointer(address + self.awaited_monitor)?.non_null(),
            stack: stack_base + memory.u64(address + self.stack_size)?.wrapping_neg()..stack_base,
            owner_id: self
                .owner_id
                .map_or(Ok(address.0), |it| memory.u64(address + it))?,
        })
    }
}

fn read_array(
    memory: &MemoryView<'_>,
    slot: Address,
    [length, items]: [u64; 2],
) -> Result<Vec<Address>, Fault> {
    let list = memory.pointer(slot)?;
    memory.refresh();
    let length = memory.u32(list + length)?;
    check(length <= MAX_THREADS, "the list of threads")?;
    let threads = memory.pointers(memory.pointer(list + items)?, length.into())?;
    memory.refresh();
    (memory.pointer(slot)? == list)
        .then_some(threads)
        .ok_or(Fault::Unsteady)
}

fn read_linked(
    memory: &MemoryView<'_>,
    slot: Address,
    next: u64,
    count: usize,
) -> Result<Vec<Address>, Fault> {
    let (mut thread, mut threads) = (memory.pointer(slot)?, Vec::new());
    memory.refresh();
    while thread.non_null().is_some() {
        check(threads.len() < count + 64, "the list of threads")?;
        threads.push(thread);
        thread = memory.pointer(thread + next)?;
    }
    threads.reverse();
    Ok(threads)
}
