//! Finds the C++ objects behind the MXBeans, which no table or exported symbol leads to.
//!
//! A static variable of the JVM's library points to each. So every such variable is tried as a pointer, and
//! the objects are recognised by their shape and their names. That also works on a stripped library, and on
//! one whose file has been replaced.

use super::tables::Tables;
use crate::process_memory::{Address, Fault, check};

const MAX_STATICS_BYTES: u64 = 4 << 20;
pub const MAX_LIST_LENGTH: u32 = 32;
const MAX_FINDS: usize = 1024;

#[derive(Default)]
pub struct Statics {
    /// The short lists of C++ objects. The memory pools and their managers are among them.
    pub lists: Vec<Vec<Address>>,
    /// The structures whose first word is a name, such as Metaspace's contexts.
    pub named: Vec<(String, Address)>,
    /// The performance counters by name, if they were asked for. Each address is that of the value.
    pub counters: Vec<(String, Address)>,
}

pub fn search(tables: &Tables<'_>, wants_counters: bool) -> Result<Statics, Fault> {
    let (memory, mut found) = (tables.memory, Statics::default());
    for target in pointers(tables)? {
        let first_word = match memory.pointer(target) {
            Err(fault) if fault.is_final() => return Err(fault),
            outcome => outcome.unwrap_or_default(),
        };
        if tables.library.range.contains(&first_word) {
            let name = memory.name(first_word).ok().filter(|it| it.len() > 8);
            found.named.extend(name.map(|it| (it, target)));
            found.counters.extend(
                wants_counters
                    .then(|| counter(tables, target).ok())
                    .flatten(),
            );
        } else if (2..=MAX_LIST_LENGTH).contains(&(first_word.0 as u32))
            && let Ok(items) = tables.list(target, MAX_LIST_LENGTH)
            && items.iter().all(|&it| tables.is_vm_object(it))
        {
            found.lists.push(items);
        }
        let count = found.lists.len() + found.named.len() + found.counters.len();
        check(count <= MAX_FINDS, "the library's static data")?;
    }
    Ok(found)
}

/// Lists the words that may point to what the JVM has allocated. The Java heap is left out, since reading
/// a page of it could allocate that page.
fn pointers(tables: &Tables<'_>) -> Result<Vec<Address>, Fault> {
    let (memory, statics) = (tables.memory, &tables.library.zeroed_statics);
    let reserved = tables.heap()? + tables.offset("CollectedHeap::_reserved")?;
    let heap_start = memory.pointer(reserved + tables.offset("MemRegion::_start")?)?;
    let heap_words = memory.u64(reserved + tables.offset("MemRegion::_word_size")?)?;
    let java_heap = heap_start..heap_start.item(heap_words, 8);

    let (start, length) = (
        statics.start.0.wrapping_add(7) & !7,
        statics.end.0.wrapping_sub(statics.start.0),
    );
    check(length <= MAX_STATICS_BYTES, "the library's static data")?;
    let mut pointers = Vec::new();
    for index in 0..length.saturating_sub(7) / 8 {
        let word = memory.pointer(Address(start).item(index, 8))?;
        let is_pointer = (1 << 16..1 << 56).contains(&word.0) && word.0 % 8 == 0;
        if is_pointer && !tables.library.range.contains(&word) && !java_heap.contains(&word) {
            pointers.push(word);
        }
    }
    pointers.sort_unstable();
    pointers.dedup();
    Ok(pointers)
}

/// Reads a `PerfData`. It points both to its value and to an entry like those of hsperfdata, whose header
/// must agree on where the value is.
fn counter(tables: &Tables<'_>, object: Address) -> Result<(String, Address), Fault> {
    const NAME: u64 = 8;
    const ENTRY: u64 = 32;
    const VALUE: u64 = 40;
    const TYPE_IN_ENTRY: u64 = 12;
    const VALUE_OFFSET_IN_ENTRY: u64 = 16;
    let memory = tables.memory;
    let (entry, value) = (
        memory.pointer(object + ENTRY)?,
        memory.pointer(object + VALUE)?,
    );
    check(
        (1..256).contains(&value.0.wrapping_sub(entry.0)),
        "a counter",
    )?;
    let value_offset = memory.u32(entry + VALUE_OFFSET_IN_ENTRY)?;
    let is_long = memory.u8(entry + TYPE_IN_ENTRY)? == b'J';
    check(is_long && entry + value_offset.into() == value, "a counter")?;
    Ok((memory.name(memory.pointer(object + NAME)?)?, value))
}
