//! How much of one of the code cache's heaps is used.
//!
//! A heap is cut into segments. After the logarithm of their size, which a table lists, come the number
//! that were ever handed out, the list of those that were given back, and the number in that list.

use std::ops::Range;

use super::tables::Tables;
use crate::process_memory::{Address, Fault, MemoryView, check};

pub struct CodeHeap {
    pub address: Address,
    pub reserved: Range<Address>,
    committed_end: Address,
    log2_segment_size: Address,
}

impl CodeHeap {
    pub fn list(tables: &Tables<'_>) -> Result<Vec<Self>, Fault> {
        let heaps = match tables.pointer("CodeCache::_heaps") {
            Ok(list) => tables.list(list, 8)?,
            Err(_) => vec![tables.pointer("CodeCache::_heap")?],
        };
        let describe = |address: Address| {
            let space = address + tables.offset("CodeHeap::_memory")?;
            let field = |name| Ok::<_, Fault>(space + tables.offset(name)?);
            let pointer = |name| tables.memory.pointer(field(name)?);
            Ok(Self {
                address,
                reserved: pointer("VirtualSpace::_low")?..pointer("VirtualSpace::_high_boundary")?,
                committed_end: field("VirtualSpace::_high")?,
                log2_segment_size: address + tables.offset("CodeHeap::_log2_segment_size")?,
            })
        };
        heaps.into_iter().map(describe).collect()
    }

    /// Returns the bytes used and committed.
    pub fn read(&self, memory: &MemoryView<'_>) -> Result<(i64, i64), Fault> {
        let at = self.log2_segment_size;
        let (shift, handed_out) = (memory.u32(at)?, memory.size(at + 8)?);
        let committed = memory
            .u64(self.committed_end)?
            .wrapping_sub(self.reserved.start.0) as i64;
        let is_in_heap = |word: u64| self.reserved.contains(&Address(word));
        let (free_list, after_list) = (memory.u64(at + 16)?, memory.u64(at + 24)?);
        let free = match after_list {
            _ if free_list == 0 => 0,
            // Later releases have a second pointer into the list here.
            word if word == 0 || is_in_heap(word) => memory.size(at + 32)?,
            count => count as i64,
        };
        let is_valid = shift < 16
            && committed < 1 << 32
            && (free_list == 0 || (is_in_heap(free_list) && free > 0))
            && (free..=committed >> shift).contains(&handed_out);
        check(is_valid, "a code heap")?;
        Ok(((handed_out - free) << shift, committed))
    }
}
