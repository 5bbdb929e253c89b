//! How much of one of the code cache's heaps is used.
//!
//! A heap is cut into segments. After the logarithm of their size, which a table lists, come the number
//! that were ever handed out, the list of the blocks that were given back, and soon after that the number of
//! segments in the list. Which word that is shows when the list is walked once.

use std::cell::Cell;
use std::ops::Range;

use super::tables::Tables;
use crate::process_memory::{Address, Fault, MemoryView, check};

/// The list changes while it is walked, so that may take a few attempts.
const MAX_WALKS: u8 = 32;
const MAX_READS_PER_WALK: usize = 50_000;

pub struct CodeHeap {
    pub address: Address,
    pub reserved: Range<Address>,
    committed_end: Address,
    log2_segment_size: Address,
    /// A free block has its length, a header's other fields, and then this offset's pointer to the next.
    next_block: u64,
    free_segments: Cell<Option<Address>>,
    walks: Cell<u8>,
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
                next_block: tables.number("HeapBlock")?,
                free_segments: Cell::new(None),
                walks: Cell::new(0),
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
        let first_free = memory.pointer(at + 16)?;
        let free = match first_free.non_null() {
            Some(_) => memory.size(self.free_segments(memory)?)?,
            None => 0,
        };
        let is_list_valid = match first_free.non_null() {
            Some(block) => self.reserved.contains(&block) && free > 0,
            // Later releases have a second pointer into the list, which may be stale, and then two counts.
            None => {
                memory.u64(at + 24)? == 0 || (memory.u64(at + 32)?, memory.u32(at + 40)?) == (0, 0)
            }
        };
        let is_valid =
            shift < 16 && committed < 1 << 32 && (free..=committed >> shift).contains(&handed_out);
        check(is_valid && is_list_valid, "a code heap")?;
        Ok(((handed_out - free) << shift, committed))
    }

    fn free_segments(&self, memory: &MemoryView<'_>) -> Result<Address, Fault> {
        if let Some(address) = self.free_segments.get() {
            return Ok(address);
        }
        check(
            self.walks.replace(MAX_WALKS.min(self.walks.get() + 1)) < MAX_WALKS,
            "a code heap",
        )?;
        let (memory, list) = (
            &MemoryView::new(memory.space, MAX_READS_PER_WALK),
            self.log2_segment_size + 16,
        );
        let (mut block, mut total) = (memory.pointer(list)?, 0);
        while block.non_null().is_some() {
            let next = memory.pointer(block + self.next_block)?;
            // The list is sorted by address.
            check(
                self.reserved.contains(&block) && (next > block || next.non_null().is_none()),
                "a code heap",
            )?;
            (block, total) = (next, total + u64::from(memory.u32(block)?));
        }
        let found = [list + 8, list + 16]
            .into_iter()
            .find(|&it| total > 0 && memory.u64(it) == Ok(total));
        self.free_segments.set(found);
        found.ok_or(Fault::Invalid("a code heap"))
    }
}
