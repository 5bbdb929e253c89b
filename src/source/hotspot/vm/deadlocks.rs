//! Finds the threads that wait for each other in a cycle.
//!
//! A thread waits for at most one other: the owner of the monitor that it is entering, or of the lock that
//! it is parked on. Threads are read at different moments, so busy locks do show false cycles. A cycle
//! counts only if each of its waits is found again, several times over.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::guard::Guard;
use super::tables::Tables;
use super::thread_list::{NativeThread, ThreadList};
use super::thread_objects::ThreadObjects;
use crate::process_memory::{Address, Fault, MemoryView, check};

const CONFIRMATIONS: usize = 5;
const CONFIRMATION_GAP: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Default)]
pub struct Deadlocks {
    pub threads: i64,
    /// Those in cycles that have only monitors.
    pub on_monitors: i64,
}

/// The offsets that lead from a monitor to its owner.
pub struct Monitors {
    owner: u64,
    /// From JDK 21, a monitor may not know its owner. It then has this value in its place.
    anonymous: Option<(u64, LockStack)>,
    /// From JDK 24 an address in the owner's stack, which earlier releases have as the owner, is here.
    stack_locker: Option<u64>,
}

/// Each thread lists the objects that it has locked without a monitor.
struct LockStack {
    /// This is an offset in the monitor.
    object: u64,
    /// These two are offsets in the thread.
    top: u64,
    first: u64,
}

impl Monitors {
    pub fn new(tables: &Tables<'_>) -> Result<Self, Fault> {
        let lock_stack = |stack: u64| {
            let lock_stack = LockStack {
                object: tables.offset("ObjectMonitor::_object")?,
                top: stack.wrapping_add(tables.offset("LockStack::_top")?),
                first: stack.wrapping_add(tables.offset("LockStack::_base[0]")?),
            };
            Ok((tables.number("ObjectMonitor::ANONYMOUS_OWNER")?, lock_stack))
        };
        Ok(Self {
            owner: tables.offset("ObjectMonitor::_owner")?,
            anonymous: tables
                .offset("JavaThread::_lock_stack")
                .ok()
                .map(lock_stack)
                .transpose()?,
            stack_locker: tables.offset("ObjectMonitor::_stack_locker").ok(),
        })
    }
}

impl LockStack {
    fn slots(
        &self,
        memory: &MemoryView<'_>,
        thread: Address,
    ) -> Result<impl Iterator<Item = Address> + use<>, Fault> {
        const CAPACITY: u64 = 32;
        let (count, first) = (
            u64::from(memory.u32(thread + self.top)?).wrapping_sub(self.first) / 8,
            thread + self.first,
        );
        check(count <= CAPACITY, "a thread's stack of locks")?;
        Ok((0..count).map(move |index| first.item(index, 8)))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    /// There is none, or it is not waiting for anything.
    Nobody,
    Thread(Address),
    /// The monitor names something that is no thread we know, such as a virtual thread.
    Unknown(u64),
}

pub struct Search<'a> {
    pub guard: &'a Guard<'a>,
    pub list: &'a ThreadList,
    pub objects: &'a ThreadObjects,
    pub monitors: &'a Monitors,
}

impl Search<'_> {
    /// Returns `None` if it finds no deadlock, but cannot rule one out.
    pub fn run(
        &self,
        threads: &[NativeThread],
        waiters: &[NativeThread],
    ) -> Result<Option<Deadlocks>, Fault> {
        let memory = self.guard.memory;
        let holds_locks = |thread: &&NativeThread| {
            let slots = self
                .monitors
                .anonymous
                .as_ref()
                .map(|it| it.1.slots(memory, thread.address));
            slots.is_some_and(|it| it.is_ok_and(|mut it| it.next().is_some()))
        };
        let holders = Vec::from_iter(waiters.iter().filter(holds_locks).cloned());
        let (mut by_monitor, mut waits_for, mut unknown) =
            (HashMap::new(), HashMap::new(), Vec::new());
        for waiter in waiters {
            let known = waiter
                .awaited_monitor
                .and_then(|it| by_monitor.get(&it).copied());
            let owner = known.map_or_else(|| self.owner(waiter, threads, &holders), Ok)?;
            by_monitor.extend(waiter.awaited_monitor.map(|it| (it, owner)));
            match owner {
                // A thread that has just entered a monitor is its owner, and still shows as waiting.
                Owner::Thread(owner)
                    if owner == waiter.address && waiter.awaited_monitor.is_some() => {}
                Owner::Thread(owner) => drop(waits_for.insert(waiter.address, owner)),
                Owner::Unknown(_) if known.is_none() => unknown.push((waiter, owner)),
                Owner::Unknown(_) | Owner::Nobody => {}
            }
        }

        let by_address = HashMap::<_, _>::from_iter(waiters.iter().map(|it| (it.address, it)));
        let members = |cycle: Vec<Address>| Vec::from_iter(cycle.iter().map(|it| by_address[it]));
        let mut cycles = Vec::from_iter(cycles(&waits_for).into_iter().map(members));
        for round in 0..CONFIRMATIONS {
            if round > 0 && cycles.len() + unknown.len() > 0 {
                std::thread::sleep(CONFIRMATION_GAP);
            }
            cycles = try_filter(cycles, |cycle| self.is_still_closed(cycle))?;
            unknown = try_filter(unknown, |&(waiter, owner)| {
                Ok(self.owner_now(waiter, threads)? == owner)
            })?;
        }
        let mut deadlocks = Deadlocks::default();
        for cycle in &cycles {
            deadlocks.threads += cycle.len() as i64;
            if cycle.iter().all(|it| it.awaited_monitor.is_some()) {
                deadlocks.on_monitors += cycle.len() as i64;
            }
        }
        Ok((unknown.is_empty() || !cycles.is_empty()).then_some(deadlocks))
    }

    fn is_still_closed(&self, cycle: &[&NativeThread]) -> Result<bool, Fault> {
        for (waiter, owner) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
            if self.owner_now(waiter, std::slice::from_ref(owner))? != Owner::Thread(owner.address)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The thread must be waiting in the same place as before, both before and after the owner is read.
    fn owner_now(&self, waiter: &NativeThread, suspects: &[NativeThread]) -> Result<Owner, Fault> {
        let is_waiting = || {
            self.guard.memory.refresh();
            let now = self.list.read(self.guard.memory, waiter.address);
            tolerate(
                now.map(|it| it.awaited_monitor == waiter.awaited_monitor),
                false,
            )
        };
        if !is_waiting()? {
            return Ok(Owner::Nobody);
        }
        let owner = self.owner(waiter, suspects, suspects)?;
        Ok(if is_waiting()? { owner } else { Owner::Nobody })
    }

    /// The owner is looked for among `threads`, or if a monitor does not know it, in the stacks of `holders`.
    fn owner(
        &self,
        waiter: &NativeThread,
        threads: &[NativeThread],
        holders: &[NativeThread],
    ) -> Result<Owner, Fault> {
        let owner = match waiter.awaited_monitor {
            Some(monitor) => self.owner_of_monitor(monitor, threads, holders),
            None => {
                let owner = self
                    .guard
                    .read(|heap| self.objects.owner_of_awaited_lock(heap, waiter));
                owner.map(|it| it.map_or(Owner::Nobody, Owner::Thread))
            }
        };
        tolerate(owner, Owner::Nobody)
    }

    fn owner_of_monitor(
        &self,
        monitor: Address,
        threads: &[NativeThread],
        holders: &[NativeThread],
    ) -> Result<Owner, Fault> {
        let (memory, offsets) = (self.guard.memory, self.monitors);
        memory.refresh();
        let mut owner = memory.u64(monitor + offsets.owner)?;
        if let Some((_, lock_stack)) = offsets.anonymous.as_ref().filter(|it| it.0 == owner) {
            owner = offsets
                .stack_locker
                .map_or(Ok(0), |it| memory.u64(monitor + it))?;
            if owner == 0 {
                return self.holder_of(monitor, lock_stack, holders);
            }
        }
        let is_owner =
            |it: &&NativeThread| it.owner_id == owner || it.stack.contains(&Address(owner));
        Ok(match threads.iter().find(is_owner) {
            _ if owner == 0 => Owner::Nobody,
            Some(thread) => Owner::Thread(thread.address),
            None => Owner::Unknown(owner),
        })
    }

    fn holder_of(
        &self,
        monitor: Address,
        lock_stack: &LockStack,
        holders: &[NativeThread],
    ) -> Result<Owner, Fault> {
        for holder in holders {
            let holds_it = self.guard.read(|heap| {
                let handle = heap.memory.pointer(monitor + lock_stack.object)?;
                let Some(object) = heap.follow(heap.root(handle)?)? else {
                    return Ok(false);
                };
                let mut slots = lock_stack.slots(heap.memory, holder.address)?;
                slots.try_fold(false, |found, slot| {
                    Ok(found || heap.is_on_stack(slot, object)?)
                })
            });
            if tolerate(holds_it, false)? {
                return Ok(Owner::Thread(holder.address));
            }
        }
        Ok(Owner::Nobody)
    }
}

/// What is deadlocked stands still. So a read that fails because something changed or was freed has
/// met no deadlock.
fn tolerate<T>(outcome: Result<T, Fault>, if_changed: T) -> Result<T, Fault> {
    match outcome {
        Err(Fault::Unreadable | Fault::Invalid(_) | Fault::Unsteady) => Ok(if_changed),
        outcome => outcome,
    }
}

fn try_filter<T>(
    items: Vec<T>,
    is_kept: impl Fn(&T) -> Result<bool, Fault>,
) -> Result<Vec<T>, Fault> {
    let check_one = |item| is_kept(&item).map(|it| it.then_some(item)).transpose();
    items.into_iter().filter_map(check_one).collect()
}

/// Each cycle lists its threads in the order in which they wait for each other.
fn cycles(waits_for: &HashMap<Address, Address>) -> Vec<Vec<Address>> {
    let (mut visited, mut cycles) = (HashSet::new(), Vec::new());
    for &start in waits_for.keys() {
        let (mut chain, mut next) = (Vec::new(), Some(start));
        while let Some(thread) = next.filter(|&it| visited.insert(it)) {
            chain.push(thread);
            next = waits_for.get(&thread).copied();
        }
        if let Some(first) = chain.iter().position(|&it| Some(it) == next) {
            cycles.push(chain.split_off(first));
        }
    }
    cycles
}

#[cfg(test)]
mod tests {
    use proptest::collection::hash_map;
    use proptest::prelude::*;

    use super::*;
    use crate::source::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_cycles_hold_each_thread_that_waits_for_itself_once(edges in hash_map(0..12_u64, 0..14_u64, 0..12)) {
            let waits_for = HashMap::from_iter(edges.iter().map(|(&a, &b)| (Address(a), Address(b))));
            let waits_for_itself = |&start: &Address| {
                let chain = std::iter::successors(Some(start), |it| waits_for.get(it).copied());
                chain.skip(1).take(12).any(|it| it == start)
            };
            let mut expected = Vec::from_iter(waits_for.keys().copied().filter(waits_for_itself));
            let mut found = cycles(&waits_for).concat();
            expected.sort();
            found.sort();
            prop_assert_eq!(found, expected);
        }
    }
}
