//! The JVM's memory pools, which its MXBeans are views of. No table lists their fields.
//!
//! The fields are checked on the pools of the code cache, whose sizes the tables do give.

use super::code_heap::CodeHeap;
use super::heap_spaces::Usage;
use super::managers::{self, Manager};
use super::static_search::Statics;
use super::tables::Tables;
use crate::process_memory::{Address, Fault, MemoryView, check};
use crate::source::hotspot::collector::Collector;

const NAME: u64 = 8;
const TYPE: u64 = 16;
const INIT: u64 = 24;
const MAX: u64 = 32;
/// Four words: the sizes at the start, in use, committed and at most.
const AFTER_COLLECTION: u64 = 128;
/// A code pool points to its heap from one of these.
const CODE_HEAP: [u64; 2] = [200, 208];

pub const METASPACE: &str = "Metaspace";
pub const CLASS_SPACE: &str = "Compressed Class Space";

pub struct Pool {
    address: Address,
    pub name: String,
    pub is_heap: bool,
    pub init: i64,
    /// It is -1 if there is no limit.
    pub max: i64,
    pub code_heap: Option<CodeHeap>,
}

pub fn find(tables: &Tables<'_>, statics: &Statics) -> Result<Vec<Pool>, Fault> {
    let memory = tables.memory;
    let is_metaspace = |&pool: &Address| {
        memory
            .pointer(pool + NAME)
            .and_then(|it| memory.name(it))
            .is_ok_and(|it| it == METASPACE)
    };
    let list = statics.lists.iter().find(|it| it.iter().any(is_metaspace));
    let list = list.ok_or(Fault::Missing("list of memory pools of a known form"))?;
    let mut code_heaps = CodeHeap::list(tables)?;
    let mut pools = Vec::new();
    for &address in list {
        let kind = memory.i32(address + TYPE)?;
        let mut pool = Pool {
            address,
            name: memory.name(memory.pointer(address + NAME)?)?,
            is_heap: kind == 1,
            init: memory.size(address + INIT)?,
            max: limit(memory, address + MAX)?,
            code_heap: None,
        };
        check(
            matches!(kind, 1 | 2) && pools.iter().all(|it: &Pool| it.name != pool.name),
            "a memory pool",
        )?;
        let is_its_heap = |heap: &CodeHeap| {
            CODE_HEAP
                .iter()
                .any(|&it| memory.pointer(address + it) == Ok(heap.address))
        };
        if let Some(index) = code_heaps
            .iter()
            .position(is_its_heap)
            .filter(|_| pool.name.starts_with("Code"))
        {
            let heap = code_heaps.swap_remove(index);
            pool.check_against(memory, &heap)?;
            pool.code_heap = Some(heap);
        }
        pools.push(pool);
    }
    check(code_heaps.is_empty(), "the list of memory pools")?;
    Ok(pools)
}

/// Lists the managers of the heap's pools, in the JVM's order.
pub fn managers(
    tables: &Tables<'_>,
    statics: &Statics,
    pools: &[Pool],
    collector: Option<&Collector>,
) -> Result<Vec<Manager>, Fault> {
    // Returns whether a manager is for the heap, or `None` if it is no manager of these pools.
    let is_for_heap = |&manager: &Address| {
        let managed = managers::pools_of(tables.memory, manager).ok()?;
        let kinds = managed
            .iter()
            .map(|&address| Some(pools.iter().find(|it| it.address == address)?.is_heap));
        Some(kinds.collect::<Option<Vec<_>>>()?.contains(&true))
    };
    let list = statics
        .lists
        .iter()
        .find(|it| it.iter().all(|it| is_for_heap(it).is_some()));
    let list = list.ok_or(Fault::Missing("list of memory managers of a known form"))?;
    let describe = |(index, &address): (usize, &Address)| {
        let name = collector.and_then(|it| it.pauses.get(index)).map(|it| it.1);
        Manager::new(tables, address, pools.len(), name)
    };
    list.iter()
        .filter(|it| is_for_heap(it) == Some(true))
        .enumerate()
        .map(describe)
        .collect()
}

impl Pool {
    /// No collection touches a code pool, so its usage after one is still as it was made.
    fn check_against(&self, memory: &MemoryView<'_>, heap: &CodeHeap) -> Result<(), Fault> {
        let reserved = heap.reserved.end.0.wrapping_sub(heap.reserved.start.0) as i64;
        let Usage {
            used,
            committed,
            max,
            init,
        } = self.after_collection(memory)?;
        let is_valid = !self.is_heap
            && self.max == reserved
            && (1..=reserved).contains(&self.init)
            && [init, used, committed, max] == [self.init, 0, 0, reserved].map(Some);
        is_valid
            .then_some(())
            .ok_or(Fault::Missing("MemoryPool of a known form"))
    }

    pub fn after_collection(&self, memory: &MemoryView<'_>) -> Result<Usage, Fault> {
        let at = self.address + AFTER_COLLECTION;
        let (used, committed) = (memory.size(at + 8)?, memory.size(at + 16)?);
        check(used <= committed, "a pool's usage after collection")?;
        Ok(Usage {
            init: Some(memory.size(at)?),
            max: Some(limit(memory, at + 24)?),
            ..Usage::new((used, committed))
        })
    }
}

/// JMX shows a limit that no address space could hold as the largest `long`. That is as good as none.
fn limit(memory: &MemoryView<'_>, address: Address) -> Result<i64, Fault> {
    let limit = memory.i64(address)?;
    Ok(if (0..1 << 56).contains(&limit) {
        limit
    } else {
        -1
    })
}
