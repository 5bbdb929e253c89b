//! Accepts what was read from the Java heap only if no object can have moved meanwhile.
//!
//! A read counts if no pause was under way before or after it, and none came between. ZGC and Shenandoah
//! also move objects outside pauses, so with them it is done twice, and must reach the same addresses.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::objects::{Heap, Moving, ObjectLayout};
use super::tables::Tables;
use super::zgc::Colors;
use crate::process_memory::{Address, Fault, MemoryView};

/// One pause is waited for this long, and all the pauses during one scrape together that long.
const LONGEST_PAUSE: Duration = Duration::from_millis(30);
const LONGEST_WAIT: Duration = Duration::from_millis(200);
const PAUSE_POLL: Duration = Duration::from_micros(500);
/// Some collectors free dead objects without counting a collection. No cycle of theirs is this short.
const LONGEST_ATTEMPT: Duration = Duration::from_millis(100);
/// How often a read may fail for another reason than a pause.
const ATTEMPTS: usize = 4;

/// Where the collector shows its pauses.
pub struct Pauses {
    is_active: Address,
    count: Address,
    /// The count during the last pause that was met, and when it was first met. A pause that is known to be
    /// long delays no further scrape.
    last_met: Cell<Option<(u32, Instant)>>,
}

impl Pauses {
    pub fn new(tables: &Tables<'_>) -> Result<Self, Fault> {
        let heap = tables.heap()?;
        Ok(Self {
            is_active: heap
                + tables
                    .offset("CollectedHeap::_is_stw_gc_active | CollectedHeap::_is_gc_active")?,
            count: heap + tables.offset("CollectedHeap::_total_collections")?,
            last_met: Cell::new(None),
        })
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
struct CollectorState {
    is_in_pause: bool,
    count: u32,
    colors: Colors,
}

pub struct Guard<'a> {
    pub memory: &'a MemoryView<'a>,
    pub layout: &'a ObjectLayout,
    pauses: &'a Pauses,
    started: Instant,
    state: Cell<Option<CollectorState>>,
    /// Whether the last two looks at the collector were alike, and outside a pause. One look is not
    /// enough, since a pause can begin between the loads of the flag and of the count.
    is_calm: Cell<bool>,
}

impl<'a> Guard<'a> {
    pub fn new(
        memory: &'a MemoryView<'a>,
        layout: &'a ObjectLayout,
        pauses: &'a Pauses,
        started: Instant,
    ) -> Self {
        Self {
            memory,
            layout,
            pauses,
            started,
            state: Cell::new(None),
            is_calm: Cell::new(false),
        }
    }

    pub fn read<T>(&self, mut walk: impl FnMut(&Heap<'_>) -> Result<T, Fault>) -> Result<T, Fault> {
        let (mut failures, mut interruptions) = (0, 0);
        loop {
            self.await_calm()?;
            let started = Instant::now();
            let outcome = self.attempt(&mut walk);
            if !self.look()? || started.elapsed() > LONGEST_ATTEMPT {
                interruptions += 1;
                if interruptions >= ATTEMPTS && self.started.elapsed() > LONGEST_WAIT {
                    return Err(Fault::Collecting);
                }
                continue;
            }
            failures += 1;
            if failures == ATTEMPTS || !outcome.as_ref().is_err_and(|it| !it.is_final()) {
                return outcome;
            }
        }
    }

    fn attempt<T>(&self, walk: &mut impl FnMut(&Heap<'_>) -> Result<T, Fault>) -> Result<T, Fault> {
        let colors = self.state.get().unwrap_or_default().colors;
        let first = Heap::new(self.memory, self.layout, colors);
        let result = walk(&first)?;
        if !matches!(self.layout.moving, Moving::InPauses) && first.trail.get() != 0 {
            // The first walk's values count, since each was loaded between two sightings of its object.
            let second = Heap::new(self.memory, self.layout, colors);
            walk(&second)?;
            if first.trail != second.trail {
                return Err(Fault::Unsteady);
            }
        }
        Ok(result)
    }

    fn await_calm(&self) -> Result<(), Fault> {
        while !self.is_calm.get() && !self.look()? {
            let (state, now) = (self.state.get().unwrap_or_default(), Instant::now());
            if state.is_in_pause {
                let earlier = self.pauses.last_met.get().filter(|it| it.0 == state.count);
                // Shenandoah's count stays 0, so it cannot show that an earlier scrape met the same pause.
                let earlier =
                    earlier.filter(|&(_, since)| state.count != 0 || since >= self.started);
                let (_, since) = earlier.unwrap_or((state.count, now));
                self.pauses.last_met.set(Some((state.count, since)));
                if now > self.started + LONGEST_WAIT || now > since + LONGEST_PAUSE {
                    return Err(Fault::Collecting);
                }
                std::thread::sleep(PAUSE_POLL);
            }
        }
        Ok(())
    }

    /// Returns whether the collector is as it was at the last look, and outside a pause.
    fn look(&self) -> Result<bool, Fault> {
        let memory = self.memory;
        memory.refresh();
        let state = CollectorState {
            is_in_pause: memory.u8(self.pauses.is_active)? != 0,
            count: memory.u32(self.pauses.count)?,
            colors: match &self.layout.moving {
                Moving::Zgc(zgc) => zgc.colors(memory)?,
                _ => Colors::default(),
            },
        };
        if !state.is_in_pause {
            self.pauses.last_met.set(None);
        }
        self.is_calm
            .set(self.state.replace(Some(state)) == Some(state) && !state.is_in_pause);
        Ok(self.is_calm.get())
    }
}
