//! The JVM's *managers*: one for each garbage collector that JMX shows. No table lists their fields.
//!
//! Each counts its collections and their time, and keeps a record of the last one. The record has the same
//! number as the count, which is how both are checked.

use super::tables::Tables;
use crate::process_memory::{Address, Fault, MemoryView, check};

const POOLS: u64 = 8;
const POOL_COUNT: u64 = 88;
const NAME: u64 = 96;

/// These are offsets in a record.
const END_TIME: u64 = 16;
const USAGES_BEFORE: u64 = 24;
const USAGES_AFTER: u64 = 32;
const USAGE_COUNT: u64 = 40;

pub struct Manager {
    pub name: String,
    /// The total time, in nanoseconds, follows the count.
    count: Address,
    last_record: Address,
    pool_count: usize,
    /// The record that was last read, with its address and the count at that time.
    known: Option<(Address, i64, Record)>,
}

#[derive(Clone, Default)]
pub struct Record {
    /// It is 0 if there has been no collection, or if this manager records no usage.
    pub number: i64,
    pub end_time: i64,
    /// For each pool, the bytes in use before and after.
    pub used: Vec<[i64; 2]>,
}

#[derive(Clone)]
pub struct Collections {
    /// The count and the nanoseconds, if they have passed the check.
    pub totals: Option<(i64, i64)>,
    pub last: Record,
}

/// The pools that a manager manages.
pub fn pools_of(memory: &MemoryView<'_>, manager: Address) -> Result<Vec<Address>, Fault> {
    let count = memory.u32(manager + POOL_COUNT)?;
    check((1..=10).contains(&count), "a memory manager")?;
    memory.pointers(manager + POOLS, count.into())
}

impl Manager {
    /// JDK 8 keeps no name, so the caller gives it.
    pub fn new(
        tables: &Tables<'_>,
        address: Address,
        pool_count: usize,
        name_on_8: Option<&str>,
    ) -> Result<Self, Fault> {
        let memory = tables.memory;
        // The offsets of the count and of the last record. The record being written is two words later.
        let (name, layouts): (_, &[_]) = match tables.release {
            8 => (
                name_on_8.ok_or(Fault::Missing("known collector"))?.into(),
                &[(104, 160)],
            ),
            _ => (
                memory.name(memory.pointer(address + NAME)?)?,
                &[(112, 144), (120, 152)],
            ),
        };
        let is_record = |slot| {
            memory
                .pointer(slot)
                .and_then(|it| memory.u32(it + USAGE_COUNT))
                == Ok(pool_count as u32)
        };
        let layout = layouts
            .iter()
            .find(|it| is_record(address + it.1) && is_record(address + it.1 + 16));
        let &(count, last_record) =
            layout.ok_or(Fault::Missing("GCMemoryManager of a known form"))?;
        Ok(Self {
            name,
            count: address + count,
            last_record: address + last_record,
            pool_count,
            known: None,
        })
    }

    pub fn has_changed(&self, memory: &MemoryView<'_>) -> bool {
        let known = self.known.as_ref().map(|it| (it.0, it.1));
        memory
            .pointer(self.last_record)
            .ok()
            .zip(memory.i64(self.count).ok())
            != known
    }

    pub fn read(&mut self, memory: &MemoryView<'_>) -> Result<Collections, Fault> {
        /// The timer and the records' clock start a moment apart.
        const SLACK_NANOSECONDS: i64 = 1_000_000_000;
        let (address, count) = (memory.pointer(self.last_record)?, memory.size(self.count)?);
        let nanoseconds = memory.size(self.count + 8)?;
        let mut record = match self
            .known
            .take()
            .filter(|it| (it.0, it.1) == (address, count))
        {
            Some((.., record)) => record,
            None => self.read_record(memory, address)?,
        };
        self.known = Some((address, count, record.clone()));
        let is_valid = record.number == count && nanoseconds <= record.end_time + SLACK_NANOSECONDS;
        // The managers of ZGC's and Shenandoah's pauses leave the usage at zero.
        if record.used.iter().all(|&it| it == [0, 0]) {
            record.number = 0;
        }
        Ok(Collections {
            totals: is_valid.then_some((count, nanoseconds)),
            last: record,
        })
    }

    fn read_record(&self, memory: &MemoryView<'_>, address: Address) -> Result<Record, Fault> {
        memory.refresh();
        let (number, end_time) = (memory.size(address)?, memory.size(address + END_TIME)?);
        let (before, after) = (
            memory.pointer(address + USAGES_BEFORE)?,
            memory.pointer(address + USAGES_AFTER)?,
        );
        // A usage is four words, of which the second and third are the bytes used and committed.
        let used = |usages: Address, pool| {
            let used = memory.size(usages.item(pool, 32) + 8)?;
            check(
                used <= memory.size(usages.item(pool, 32) + 16)?,
                "the record of a collection",
            )
            .map(|()| used)
        };
        let used =
            (0..self.pool_count as u64).map(|pool| Ok([used(before, pool)?, used(after, pool)?]));
        let used = used.collect::<Result<_, Fault>>()?;
        // The next collection reuses the record.
        memory.refresh();
        match memory.pointer(self.last_record)? == address && memory.size(address)? == number {
            true => Ok(Record {
                number,
                end_time,
                used,
            }),
            false => Err(Fault::Unsteady),
        }
    }
}
