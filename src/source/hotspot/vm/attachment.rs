//! Does the work that is needed once for each JVM, when it has started. A failure is tried again, but only
//! as often as a small budget allows.

use std::time::Duration;

use super::tables::Tables;
use crate::model::{Problem, Reason};
use crate::process_memory::{Address, AddressSpace, CpuBudget, Fault, MemoryView};

/// A real JVM takes under a tenth of this.
const MAX_READS: usize = 100_000;

pub struct Attachment<T> {
    outcome: Result<T, Problem>,
    /// For a JVM that was still starting, where it counts its threads.
    thread_count: Option<Address>,
    budget: CpuBudget,
}

impl<T> Attachment<T> {
    pub fn new() -> Self {
        Self {
            outcome: Err(still_starting()),
            thread_count: None,
            budget: CpuBudget::new(0.0005, Duration::from_millis(250)),
        }
    }

    /// Has the next call of `get` attach anew, if the budget allows.
    pub fn detach(&mut self) {
        if self.budget.has_credit() {
            self.outcome = Err(still_starting());
        }
    }

    pub fn attached(&mut self) -> Option<&mut T> {
        self.outcome.as_mut().ok()
    }

    pub fn as_ref(&self) -> Option<&T> {
        self.outcome.as_ref().ok()
    }

    pub fn get(
        &mut self,
        space: &dyn AddressSpace,
        attach: impl FnOnce(&Tables<'_>) -> Result<T, Fault>,
    ) -> Result<&mut T, Problem> {
        if self.outcome.is_err() && self.budget.has_credit() {
            let (memory, thread_count) =
                (&MemoryView::new(space, MAX_READS), &mut self.thread_count);
            let attempt = || {
                if thread_count.is_some_and(|it| has_started(memory, it) != Ok(true)) {
                    return Err(Fault::Starting);
                }
                let mut tables = Tables::read(memory)?;
                let count = *thread_count.insert(tables.address("Threads::_number_of_threads")?);
                if !has_started(memory, count)? {
                    return Err(Fault::Starting);
                }
                memory.refresh();
                tables.read_flags()?;
                attach(&tables)
            };
            self.outcome = self.budget.spend(attempt).map_err(|fault| match fault {
                Fault::Starting | Fault::Ended => still_starting(),
                _ => unsupported("the JVM's memory", fault),
            });
        }
        self.outcome.as_mut().map_err(|it| it.clone())
    }
}

/// The main thread, the reference handler and the finalizer start before the class library is ready, and
/// the next thread after it.
fn has_started(memory: &MemoryView<'_>, thread_count: Address) -> Result<bool, Fault> {
    Ok(memory.i32(thread_count)? > 3)
}

fn still_starting() -> Problem {
    Problem::new(
        Reason::NotReady,
        "the JVM is starting or ending",
        "wait for it",
    )
}

/// `what` is the part of the JVM whose series are lost.
pub fn unsupported(what: &str, fault: Fault) -> Problem {
    fault.into_problem(
        what,
        "memory is read on 64-bit HotSpot 8 to 25; report this JVM's version and options, or set discovery.read_memory = false",
    )
}
