//! Turns one of ZGC's references into the address that its object has now.
//!
//! ZGC moves objects while the program runs, and leaves references to the old copies until they are next
//! used. A few bits of each reference, its *colour*, tell whether it may be such a one. If so, a
//! *forwarding table* tells whether the object has moved, and where.
//!
//! JDK 21 has both designs of ZGC, and starts the types of the older one with X.

use super::tables::Tables;
use crate::process_memory::{Address, Fault, MemoryView, check};

pub struct Zgc {
    /// Where the mask of the current colour is.
    good_mask: Address,
    /// What is left of an address without the bits that all of the heap's addresses share.
    offset_mask: u64,
    design: Design,
}

enum Design {
    OneGeneration {
        /// Where the mask of the colours is that may point to an old copy.
        stale_mask: Address,
        /// JDK 11's table has another form, which is not read.
        table: Result<ForwardingTable, Fault>,
    },
    Generational {
        young: ForwardingTable,
        old: ForwardingTable,
        is_arm64: bool,
    },
}

/// The colours at one moment. They change only in a pause.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Colors {
    good: u64,
    stale: u64,
}

pub fn is_generational(tables: &Tables<'_>) -> Result<bool, Fault> {
    let has_it = tables.has("ZGlobalsForVMStructs::_ZPointerLoadGoodMask");
    Ok(tables.switch("ZGenerational")?.unwrap_or(has_it))
}

/// The `ZHeap`, and the page allocator inside it.
pub fn heap_and_allocator(tables: &Tables<'_>) -> Result<(Address, Address), Fault> {
    let [heap, allocator] = match is_generational(tables)? {
        true => ["ZCollectedHeap::_heap", "ZHeap::_page_allocator"],
        false => [
            "XCollectedHeap::_heap | ZCollectedHeap::_heap",
            "XHeap::_page_allocator | ZHeap::_page_allocator",
        ],
    };
    let heap = tables.heap()? + tables.offset(heap)?;
    Ok((heap, heap + tables.offset(allocator)?))
}

impl Zgc {
    pub fn new(tables: &Tables<'_>) -> Result<Self, Fault> {
        match is_generational(tables)? {
            true => Self::generational(tables),
            false => Self::one_generation(tables),
        }
    }

    fn one_generation(tables: &Tables<'_>) -> Result<Self, Fault> {
        let globals = tables
            .pointer("XGlobalsForVMStructs::_instance_p | ZGlobalsForVMStructs::_instance_p")?;
        let global = |names| tables.memory.pointer(globals + tables.offset(names)?);
        let table = || {
            let offset = tables.offset("XHeap::_forwarding_table | ZHeap::_forwarding_table")?;
            ForwardingTable::new(tables, heap_and_allocator(tables)?.0 + offset, false)
        };
        let offset_mask = global(
            "XGlobalsForVMStructs::_XAddressOffsetMask | ZGlobalsForVMStructs::_ZAddressOffsetMask",
        );
        Ok(Self {
            good_mask: global(
                "XGlobalsForVMStructs::_XAddressGoodMask | ZGlobalsForVMStructs::_ZAddressGoodMask",
            )?,
            offset_mask: match offset_mask {
                Ok(mask) => tables.memory.u64(mask)?,
                Err(_) => tables.number("ZAddressOffsetMask")?,
            },
            design: Design::OneGeneration {
                // While objects are marked, a reference that is already remapped is bad but not stale.
                stale_mask: global(
                    "XGlobalsForVMStructs::_XAddressWeakBadMask | ZGlobalsForVMStructs::_ZAddressWeakBadMask",
                )?,
                table: table(),
            },
        })
    }

    fn generational(tables: &Tables<'_>) -> Result<Self, Fault> {
        let is_arm64 = tables.library.is_arm64;
        if !tables.library.is_x86_64 && !is_arm64 {
            return Err(Fault::Missing(
                "x86-64 or arm64 colours in generational ZGC's references",
            ));
        }
        let (memory, globals) = (
            tables.memory,
            tables.pointer("ZGlobalsForVMStructs::_instance_p")?,
        );
        let global = |name| memory.pointer(globals + tables.offset(name)?);
        let (heap, allocator) = heap_and_allocator(tables)?;
        let page_table = heap + tables.offset("ZHeap::_page_table")?;
        // No table lists the two generations inside the heap. Each is a vtable, its number, pointers to
        // these two parts of the heap, and then its forwarding table.
        let table_of = |number| {
            let is_it = |&start: &Address| {
                memory
                    .pointers(start + 16, 2)
                    .is_ok_and(|it| it == [allocator, page_table])
                    && memory.u8(start + 8) == Ok(number)
                    && tables.is_vm_object(start)
            };
            let mut starts =
                (0..tables.number("ZHeap")?.min(1 << 16) / 8).map(|it| heap.item(it, 8));
            let generation = starts
                .find(is_it)
                .ok_or(Fault::Missing("ZGeneration of a known form"))?;
            ForwardingTable::new(tables, generation + 32, true)
        };
        Ok(Self {
            good_mask: global("ZGlobalsForVMStructs::_ZPointerLoadGoodMask")?,
            offset_mask: memory.u64(global("ZGlobalsForVMStructs::_ZAddressOffsetMask")?)?,
            design: Design::Generational {
                young: table_of(0)?,
                old: table_of(1)?,
                is_arm64,
            },
        })
    }

    pub fn colors(&self, memory: &MemoryView<'_>) -> Result<Colors, Fault> {
        Ok(Colors {
            good: memory.u64(self.good_mask)?,
            stale: match self.design {
                Design::OneGeneration { stale_mask, .. } => memory.u64(stale_mask)?,
                Design::Generational { .. } => 0,
            },
        })
    }

    /// Returns a null address for a null reference.
    pub fn locate(
        &self,
        memory: &MemoryView<'_>,
        colors: Colors,
        reference: u64,
    ) -> Result<Address, Fault> {
        match &self.design {
            _ if self.is_null(reference) => Ok(Address(0)),
            Design::OneGeneration { table, .. } => {
                let address = Address(
                    reference & self.offset_mask | colors.good | self.shared_bits(reference),
                );
                match reference & colors.stale {
                    0 => Ok(address),
                    _ => self
                        .forward(memory, table.as_ref().map_err(|&it| it)?, address)
                        .map(|it| it.unwrap_or(address)),
                }
            }
            Design::Generational {
                young,
                old,
                is_arm64,
            } => {
                const BOTH_REMEMBERED: u64 = 0b11_0000;
                // One of bits 12 to 15 is set, and the address begins after it. Of that bit's number, the
                // low bit flips with each young cycle and the high bit with each old one.
                let remapped = |word: u64| {
                    check((word >> 12 & 15).is_power_of_two(), "a reference's colour")?;
                    Ok::<_, Fault>((word >> 12).trailing_zeros())
                };
                // On arm64 a reference has those four bits inverted, and its address begins after all of them.
                let own = remapped(if *is_arm64 { !reference } else { reference })?;
                let good = remapped(if *is_arm64 { !colors.good } else { colors.good })?;
                let address = Address(reference >> if *is_arm64 { 16 } else { 13 + own });
                let moved = match own ^ good {
                    0 => None,
                    1 => self.forward(memory, young, address)?,
                    both if both == 2 || reference & BOTH_REMEMBERED == BOTH_REMEMBERED => {
                        self.forward(memory, old, address)?
                    }
                    _ => match self.forward(memory, young, address)? {
                        None => self.forward(memory, old, address)?,
                        moved => moved,
                    },
                };
                Ok(moved.unwrap_or(address))
            }
        }
    }

    pub fn is_null(&self, reference: u64) -> bool {
        match self.design {
            Design::OneGeneration { .. } => reference == 0,
            Design::Generational { .. } => reference >> 16 == 0,
        }
    }

    /// Generational ZGC has no colours on threads' stacks. This lists where the object of such a reference
    /// may be now, or returns `None` for the other design.
    pub fn possible_places(
        &self,
        memory: &MemoryView<'_>,
        address: Address,
    ) -> Option<[Address; 3]> {
        let Design::Generational { young, old, .. } = &self.design else {
            return None;
        };
        let through = |table| {
            self.forward(memory, table, address)
                .ok()
                .flatten()
                .unwrap_or(address)
        };
        Some([address, through(young), through(old)])
    }

    /// The bits above the four of the colour.
    fn shared_bits(&self, reference: u64) -> u64 {
        reference & !(self.offset_mask << 4 | self.offset_mask)
    }

    /// Returns `None` if the object's page is not being emptied.
    fn forward(
        &self,
        memory: &MemoryView<'_>,
        table: &ForwardingTable,
        address: Address,
    ) -> Result<Option<Address>, Fault> {
        let offset = table.forward(memory, address.0 & self.offset_mask)?;
        Ok(offset.map(|it| Address(address.0 & !self.offset_mask | it)))
    }
}

struct ForwardingTable {
    /// An array that has, for each 2 MiB of the heap, null or the `ZForwarding` of the page there.
    pages: Address,
    /// These are offsets in a `ZForwarding`.
    alignment_shift: u64,
    slot_count: u64,
    reference_count: u64,
    slots: u64,
}

impl ForwardingTable {
    fn new(tables: &Tables<'_>, table: Address, is_generational: bool) -> Result<Self, Fault> {
        let choose = |names: &'static str| {
            if is_generational {
                names.rsplit(' ').next().unwrap_or(names)
            } else {
                names
            }
        };
        let offset = |names| tables.offset(choose(names));
        let pages = offset("XGranuleMapForForwarding::_map | ZGranuleMapForForwarding::_map")?;
        check(
            tables.number("ZGranuleSizeShift")? == 21,
            "the size of ZGC's pages",
        )?;
        Ok(Self {
            pages: tables.memory.pointer(table + pages)?,
            alignment_shift: offset(
                "XForwarding::_object_alignment_shift | ZForwarding::_object_alignment_shift",
            )?,
            slot_count: offset("XForwarding::_entries | ZForwarding::_entries")?,
            reference_count: offset("XForwarding::_ref_count | ZForwarding::_ref_count")?,
            slots: tables.number(choose("XForwarding | ZForwarding"))?,
        })
    }

    fn forward(&self, memory: &MemoryView<'_>, offset: u64) -> Result<Option<u64>, Fault> {
        const MAX_PROBES: u64 = 1024;
        let Some(page) = memory.pointer(self.pages.item(offset >> 21, 8))?.non_null() else {
            return Ok(None);
        };
        memory.refresh();
        let (start, shift) = (memory.u64(page)?, memory.u64(page + self.alignment_shift)?);
        let slot_count = memory.u64(page + self.slot_count)?;
        let is_valid = start <= offset && shift < 32 && slot_count.is_power_of_two();
        check(is_valid, "a forwarding table")?;
        let key = (offset - start) >> shift;
        for probe in 0..MAX_PROBES.min(slot_count) {
            let index = (u64::from(hash(key as u32)) + probe) & (slot_count - 1);
            // Bit 0 marks a slot in use, the next 45 bits are the new offset, and the rest is the key.
            let slot = memory.u64((page + self.slots).item(index, 8))?;
            if slot & 1 == 0 {
                // A negative count means that objects slide down within the page, over their old copies.
                let is_intact = memory.i32(page + self.reference_count)? > 0;
                return if is_intact {
                    Ok(Some(offset))
                } else {
                    Err(Fault::Unsteady)
                };
            } else if slot >> 46 == key {
                return Ok(Some(slot >> 1 & ((1 << 45) - 1)));
            }
        }
        Err(Fault::Invalid("a forwarding table"))
    }
}

/// The hash with which ZGC places a key in its table.
fn hash(key: u32) -> u32 {
    let key = (!key).wrapping_add(key << 15);
    let key = (key ^ key >> 12).wrapping_mul(5);
    let key = (key ^ key >> 4).wrapping_mul(2057);
    key ^ key >> 16
}
