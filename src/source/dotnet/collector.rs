//! Reads the garbage collector through its getters. They reach the workstation or the server collector by a
//! virtual call, so neither needs code of its own here.

use super::evaluator::{BUFFER, Call, Evaluator};
use super::image::{Binding, Functions};
use crate::process_memory::{Address, Fault, MemoryView, check};

// These are positions in the collector's table of virtual functions, `IGCHeap`. They stay the same across
// releases, since a runtime can load another release's collector.
const COLLECTION_COUNT_SLOT: u64 = 23;
const MAX_GENERATION_SLOT: u64 = 29;
const IS_IN_PROGRESS_SLOT: u64 = 38;
const MAX_HEAPS: u32 = 1024;

pub const GENERATIONS: [&str; 5] = ["gen0", "gen1", "gen2", "loh", "poh"];

pub struct Collector {
    count: Option<Address>,
    pause_ticks: Option<Address>,
    allocated: Option<Address>,
    memory_info: Option<Address>,
    /// The call that tells whether the program is paused for a collection.
    is_in_pause: Option<Call>,
    /// Where the server collector counts the heaps that it uses, and the most that it was seen to use.
    heaps: Option<(Address, u32)>,
}

/// The state after the last collection.
#[derive(Clone, Copy, PartialEq)]
pub struct LastCollection {
    pub committed: u64,
    /// These two are in the order of `GENERATIONS`.
    pub sizes: [u64; 5],
    pub fragmentation: [u64; 5],
}

pub fn call_of(function: Option<Address>, arguments: [u64; 2]) -> Result<Call, Fault> {
    Ok(Call {
        function: function.ok_or(Fault::Missing("getter for it"))?,
        arguments,
        ..Call::default()
    })
}

impl Collector {
    pub fn new(functions: &Functions, evaluator: &mut Evaluator, memory: &MemoryView<'_>) -> Self {
        let fast = |names: &[&'static str]| {
            functions.find(&Vec::from_iter(names.iter().map(|it| Binding::Fast(it))))
        };
        let mut collector = Self {
            count: fast(&["_CollectionCount"]),
            pause_ticks: fast(&["_GetTotalPauseDuration"]),
            allocated: fast(&[
                "GetTotalAllocatedBytesApproximate",
                "GetTotalAllocatedBytes",
            ]),
            memory_info: fast(&["GetMemoryInfo"]),
            is_in_pause: None,
            heaps: None,
        };
        collector.is_in_pause = collector.find_pause_test(evaluator, memory).ok();
        // The server collector sums over its heaps, so it first loads their number. The other loads a total.
        let allocated =
            call_of(collector.allocated, [0, 0]).and_then(|it| evaluator.evaluate(memory, it));
        collector.heaps = allocated
            .ok()
            .and_then(|it| it.first_load())
            .filter(|it| it.1 == 4)
            .map(|it| (it.0, 1));
        collector
    }

    /// No getter leads to this function, so it is taken from the table once two others are found in their places.
    fn find_pause_test(
        &self,
        evaluator: &mut Evaluator,
        memory: &MemoryView<'_>,
    ) -> Result<Call, Fault> {
        const WHAT: &str = "the collector's table of functions";
        let (object, function) = evaluator
            .evaluate(memory, self.count_call(0)?)?
            .virtual_call
            .ok_or(Fault::Invalid(WHAT))?;
        let in_slot = |slot| memory.pointer(memory.pointer(object)?.item(slot, 8));
        let call = |slot| call_of(Some(in_slot(slot)?), [object.0, 0]);
        let max_generation = evaluator
            .evaluate(memory, call(MAX_GENERATION_SLOT)?)?
            .u32()?;
        let is_in_pause = evaluator
            .evaluate(memory, call(IS_IN_PROGRESS_SLOT)?)?
            .u8()?;
        check(
            in_slot(COLLECTION_COUNT_SLOT)? == function && max_generation == 2 && is_in_pause <= 1,
            WHAT,
        )?;
        call(IS_IN_PROGRESS_SLOT)
    }

    /// Before .NET 10 this getter goes on to wait for a collection that is under way.
    fn count_call(&self, generation: u64) -> Result<Call, Fault> {
        Ok(Call {
            ends_with_virtual_call: true,
            ..call_of(self.count, [generation, 0])?
        })
    }

    /// How many collections of this generation or an older one have begun.
    pub fn count(
        &self,
        evaluator: &mut Evaluator,
        memory: &MemoryView<'_>,
        generation: u64,
    ) -> Result<u32, Fault> {
        evaluator
            .evaluate(memory, self.count_call(generation)?)?
            .u32()
    }

    pub fn is_in_pause(
        &self,
        evaluator: &mut Evaluator,
        memory: &MemoryView<'_>,
    ) -> Result<bool, Fault> {
        let call = self
            .is_in_pause
            .ok_or(Fault::Missing("known table of the collector's functions"))?;
        Ok(evaluator.evaluate(memory, call)?.u8()? != 0)
    }

    pub fn pause_ticks(
        &self,
        evaluator: &mut Evaluator,
        memory: &MemoryView<'_>,
    ) -> Result<u64, Fault> {
        evaluator
            .evaluate(memory, call_of(self.pause_ticks, [0, 0])?)?
            .u64()
    }

    /// DATAS, the server collector's default from .NET 9, retires heaps. The getter then forgets what was
    /// allocated in those, so it is evaluated as if all were still in use.
    pub fn note_heaps(&mut self, memory: &MemoryView<'_>) -> Result<(), Fault> {
        if let Some((address, most)) = &mut self.heaps {
            let count = memory.u32(*address)?;
            check(count <= MAX_HEAPS, "the number of heaps")?;
            *most = count.max(*most);
        }
        Ok(())
    }

    pub fn allocated(
        &mut self,
        evaluator: &mut Evaluator,
        memory: &MemoryView<'_>,
    ) -> Result<u64, Fault> {
        self.note_heaps(memory)?;
        let call = Call {
            assumption: self.heaps,
            ..call_of(self.allocated, [0, 0])?
        };
        evaluator.evaluate(memory, call)?.u64()
    }

    /// Returns `None` before the first collection.
    pub fn last_collection(
        &self,
        evaluator: &mut Evaluator,
        memory: &MemoryView<'_>,
    ) -> Result<Option<LastCollection>, Fault> {
        // These are offsets in the object `GCMemoryInfoData`, which the getter fills.
        const COMMITTED: u64 = 48;
        const NUMBER: u64 = 80;
        const SIZE_AFTER: u64 = 120;
        const FRAGMENTATION_AFTER: u64 = 128;
        const PER_GENERATION: u64 = 32;
        let mut outcome = evaluator.evaluate(memory, call_of(self.memory_info, [BUFFER, 0])?)?;
        let mut last = LastCollection {
            committed: outcome.field(COMMITTED)?,
            sizes: [0; 5],
            fragmentation: [0; 5],
        };
        for index in 0..GENERATIONS.len() {
            last.sizes[index] = outcome.field(SIZE_AFTER + PER_GENERATION * index as u64)?;
            last.fragmentation[index] =
                outcome.field(FRAGMENTATION_AFTER + PER_GENERATION * index as u64)?;
        }
        Ok((outcome.field(NUMBER)? > 0).then_some(last))
    }
}
