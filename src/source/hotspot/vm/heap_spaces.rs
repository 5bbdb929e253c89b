//! How much of each pool of the Java heap is used and committed, as each collector's MXBeans compute it.

use super::tables::Tables;
use super::zgc;
use crate::process_memory::{Address, Fault, MemoryView, check};
use crate::source::hotspot::collector::{CMS, Collector, EPSILON, HeapLayout};

/// The bytes of one pool, or of the whole heap.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub used: Option<i64>,
    pub committed: Option<i64>,
    /// It is -1 if there is no limit.
    pub max: Option<i64>,
    pub init: Option<i64>,
}

impl Usage {
    pub fn new((used, committed): (i64, i64)) -> Self {
        Self {
            used: Some(used),
            committed: Some(committed),
            ..Self::default()
        }
    }

    /// A total lacks what one of its parts lacks, and has no limit if one of them has none.
    pub fn sum(parts: impl Iterator<Item = Self> + Clone) -> Self {
        let total = |of: fn(Self) -> Option<i64>| {
            let add = |sum: i64, it| {
                Some(of(it)?).map(|it| if it < 0 || sum < 0 { -1 } else { sum + it })
            };
            parts.clone().try_fold(0, add)
        };
        Self {
            used: total(|it| it.used),
            committed: total(|it| it.committed),
            max: total(|it| it.max),
            init: total(|it| it.init),
        }
    }
}

pub enum HeapSpaces {
    /// Where the bytes used and committed of each pool are. This is for G1, Shenandoah and the older ZGC.
    Counted(Vec<[Address; 2]>),
    /// Where the pointer to the space of each pool is. CMS's old generation has none.
    Contiguous(Vec<Option<Address>>, Space),
    Parallel(Parallel),
    GenerationalZgc {
        /// The bytes used in all, in the young generation and in the old, one after the other.
        used: Address,
        capacities: Vec<Address>,
    },
}

/// The offsets in a space, whose objects lie from its bottom to its top.
pub struct Space {
    bottom: u64,
    top: u64,
    end: u64,
}

pub struct Parallel {
    /// Where the pointers to eden, the survivors, the old space and the empty survivor space are.
    spaces: [Address; 4],
    space: Space,
    young_max: i64,
    old_max: i64,
    /// With adaptive sizing, the room that the empty survivor space may come to take.
    largest_survivor: Option<i64>,
}

impl HeapSpaces {
    pub fn new(tables: &Tables<'_>, collector: &Collector) -> Result<Self, Fault> {
        let (memory, heap) = (tables.memory, tables.heap()?);
        let field = |owner: Address, names| Ok::<_, Fault>(owner + tables.offset(names)?);
        let contiguous = || {
            Space::new(
                tables,
                [
                    "ContiguousSpace::_bottom | Space::_bottom",
                    "ContiguousSpace::_top",
                    "ContiguousSpace::_end | Space::_end",
                ],
            )
        };
        Ok(match collector.heap_layout {
            HeapLayout::Regions => {
                let support = memory.pointer(field(
                    heap,
                    "G1CollectedHeap::_monitoring_support | G1CollectedHeap::_g1mm",
                )?)?;
                let pool = |[used, committed]: [&'static str; 2]| {
                    Ok([field(support, used)?, field(support, committed)?])
                };
                Self::Counted(
                    G1_FIELDS
                        .into_iter()
                        .map(pool)
                        .collect::<Result<_, Fault>>()?,
                )
            }
            HeapLayout::Fixed => {
                let [young, old] = match field(heap, "GenCollectedHeap::_gens") {
                    Ok(both) => [both, both + 8],
                    Err(_) => [
                        field(
                            heap,
                            "SerialHeap::_young_gen | GenCollectedHeap::_young_gen",
                        )?,
                        field(heap, "SerialHeap::_old_gen | GenCollectedHeap::_old_gen")?,
                    ],
                };
                let (young, old) = (memory.pointer(young)?, memory.pointer(old)?);
                let old = field(
                    old,
                    "TenuredGeneration::_the_space | OneContigSpaceCardGeneration::_the_space",
                )?;
                let spaces = vec![
                    Some(field(young, "DefNewGeneration::_eden_space")?),
                    Some(field(young, "DefNewGeneration::_from_space")?),
                    Some(old).filter(|_| !collector.is(&CMS)),
                ];
                Self::Contiguous(spaces, contiguous()?)
            }
            HeapLayout::Adaptive => Self::Parallel(Parallel::new(tables)?),
            HeapLayout::Shared if collector.is(&EPSILON) => Self::Contiguous(
                vec![Some(field(heap, "EpsilonHeap::_space")?)],
                contiguous()?,
            ),
            HeapLayout::Shared => Self::of_zgc(tables)?,
            HeapLayout::Shenandoah => {
                let used = match field(heap, "ShenandoahHeap::_global_generation") {
                    Ok(generation) => {
                        field(memory.pointer(generation)?, "ShenandoahGeneration::_used")?
                    }
                    Err(_) => field(heap, "ShenandoahHeap::_used")?,
                };
                Self::Counted(vec![[used, field(heap, "ShenandoahHeap::_committed")?]])
            }
            HeapLayout::NativeImage => return Err(Fault::Missing("heap of a known form")),
        })
    }

    fn of_zgc(tables: &Tables<'_>) -> Result<Self, Fault> {
        /// ZGC keeps the values that it has for each node this far apart.
        const NODE_STRIDE: u64 = 4096;
        let (_, allocator) = zgc::heap_and_allocator(tables)?;
        let field = |names| Ok::<_, Fault>(allocator + tables.offset(names)?);
        if !zgc::is_generational(tables)? {
            let capacity = match field("ZPageAllocator::_physical") {
                Ok(physical) => physical + tables.offset("ZPhysicalMemoryManager::_capacity")?,
                Err(_) => field("XPageAllocator::_capacity | ZPageAllocator::_capacity")?,
            };
            return Ok(Self::Counted(vec![[
                field("XPageAllocator::_used | ZPageAllocator::_used")?,
                capacity,
            ]]));
        }
        if let Ok(used) = field("ZPageAllocator::_used") {
            let capacities = vec![field("ZPageAllocator::_capacity")?];
            return Ok(Self::GenerationalZgc { used, capacities });
        }
        // From JDK 25 the capacity is split by NUMA node, and no table lists the bytes in use.
        let count = tables.memory.u32(tables.address("ZNUMA::_count")?)?;
        check((1..=64).contains(&count), "the number of NUMA nodes")?;
        let first = tables
            .memory
            .pointer(field("ZPageAllocator::_partitions")?)?
            + tables.offset("ZPartition::_capacity")?;
        Ok(Self::GenerationalZgc {
            used: field("ZPageAllocator::_max_capacity")? + 8,
            capacities: (0..count.into())
                .map(|it| first.item(it, NODE_STRIDE))
                .collect(),
        })
    }

    /// Returns the pools in the order of the collector's names: the young ones, and then the old one. The
    /// second value is the heap's limit, if that changes.
    pub fn read(&self, memory: &MemoryView<'_>) -> Result<(Vec<Usage>, Option<i64>), Fault> {
        let pools = match self {
            Self::Counted(pools) => {
                // The two are written one after the other, and JMX hides that in the same way.
                let read = |&[used, committed]: &[Address; 2]| {
                    let (used, committed) = (memory.size(used)?, memory.size(committed)?);
                    Ok(Usage::new((used.min(committed), committed)))
                };
                pools.iter().map(read).collect::<Result<_, Fault>>()?
            }
            Self::Contiguous(spaces, space) => {
                let read = |it: &Option<Address>| {
                    it.map_or(Ok(Usage::default()), |it| {
                        space.read(memory, it).map(Usage::new)
                    })
                };
                spaces.iter().map(read).collect::<Result<_, Fault>>()?
            }
            Self::Parallel(parallel) => return parallel.read(memory),
            Self::GenerationalZgc { used, capacities } => {
                let (total, young, old) = (
                    memory.size(*used)?,
                    memory.size(*used + 8)?,
                    memory.size(*used + 16)?,
                );
                let capacity = capacities
                    .iter()
                    .map(|&it| memory.size(it))
                    .sum::<Result<i64, _>>()?;
                check(
                    young + old == total && total <= capacity && total > 0,
                    "ZGC's count of bytes in use",
                )?;
                vec![Usage::new((young, capacity - old)), Usage::new((old, old))]
            }
        };
        Ok((pools, None))
    }
}

#[rustfmt::skip]
const G1_FIELDS: [[&str; 2]; 3] = [
    ["G1MonitoringSupport::_eden_space_used | G1MonitoringSupport::_eden_used",
     "G1MonitoringSupport::_eden_space_committed | G1MonitoringSupport::_eden_committed"],
    ["G1MonitoringSupport::_survivor_space_used | G1MonitoringSupport::_survivor_used",
     "G1MonitoringSupport::_survivor_space_committed | G1MonitoringSupport::_survivor_committed"],
    ["G1MonitoringSupport::_old_gen_used | G1MonitoringSupport::_old_used",
     "G1MonitoringSupport::_old_gen_committed | G1MonitoringSupport::_old_committed"],
];

impl Space {
    fn new(tables: &Tables<'_>, [bottom, top, end]: [&'static str; 3]) -> Result<Self, Fault> {
        Ok(Self {
            bottom: tables.offset(bottom)?,
            top: tables.offset(top)?,
            end: tables.offset(end)?,
        })
    }

    /// Returns the bytes used and committed of the space that `slot` points to.
    fn read(&self, memory: &MemoryView<'_>, slot: Address) -> Result<(i64, i64), Fault> {
        let space = memory.pointer(slot)?;
        let bound = |offset| memory.size(space + offset);
        let (bottom, top, end) = (bound(self.bottom)?, bound(self.top)?, bound(self.end)?);
        check(bottom <= top && top <= end, "a space of the heap")?;
        Ok((top - bottom, end - bottom))
    }
}

impl Parallel {
    fn new(tables: &Tables<'_>) -> Result<Self, Fault> {
        // Eden is then several spaces, and its top says nothing.
        if tables.is_on("UseNUMA")? || tables.release > 25 {
            return Err(Fault::Missing("Parallel heap of a known form"));
        }
        let memory = tables.memory;
        let young = tables.pointer("ParallelScavengeHeap::_young_gen")?;
        let old = tables.pointer("ParallelScavengeHeap::_old_gen")?;
        let young_max = memory.size(young + tables.offset("PSYoungGen::_max_gen_size")?)?;
        let virtual_space = memory.pointer(young + tables.offset("PSYoungGen::_virtual_space")?)?;
        let alignment = memory
            .size(virtual_space + tables.offset("PSVirtualSpace::_alignment")?)?
            .max(1);
        let share = young_max / tables.size_flag("MinSurvivorRatio")?.max(1);
        Ok(Self {
            spaces: [
                young + tables.offset("PSYoungGen::_eden_space")?,
                young + tables.offset("PSYoungGen::_from_space")?,
                old + tables.offset("PSOldGen::_object_space")?,
                young + tables.offset("PSYoungGen::_to_space")?,
            ],
            space: Space::new(
                tables,
                [
                    "MutableSpace::_bottom | ImmutableSpace::_bottom",
                    "MutableSpace::_top",
                    "MutableSpace::_end | ImmutableSpace::_end",
                ],
            )?,
            young_max,
            old_max: memory.size(old + tables.offset("PSOldGen::_max_gen_size")?)?,
            largest_survivor: tables
                .is_on("UseAdaptiveSizePolicy")?
                .then_some((share - share % alignment).max(alignment)),
        })
    }

    fn read(&self, memory: &MemoryView<'_>) -> Result<(Vec<Usage>, Option<i64>), Fault> {
        let [eden, survivor, old, empty] = self.spaces.map(|it| self.space.read(memory, it));
        let (eden, survivor, old, (_, empty)) = (eden?, survivor?, old?, empty?);
        let limited = |pool, max| Usage {
            max: Some(max),
            ..Usage::new(pool)
        };
        let pools = vec![
            limited(eden, self.young_max - survivor.1 - empty),
            limited(survivor, survivor.1),
            Usage::new(old),
        ];
        let usable = self.young_max + self.old_max - self.largest_survivor.unwrap_or(empty);
        Ok((pools, Some(usable.max(eden.1 + survivor.1 + old.1))))
    }
}
