//! Keeps the tick ring inside the process: the runtime's state at each of its last 256 ticks. It
//! runs on a thread of its own.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use shm_counters::{Counter, Gauge, Metric};

use crate::options::Ticks;
use crate::threads::Threads;
use crate::{events, samples};

pub const PER_SECOND: u32 = 100;
const SLOTS: usize = 256;

/// The states, highest precedence first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Gc,
    Compiler,
    Running,
    Compiled,
    Interpreted,
    Stub,
    Vm,
    Idle,
}

pub fn start(method: Ticks, is_interpreting: bool) {
    use State::*;
    let states: &[State] = match (method, is_interpreting) {
        (Ticks::Off, _) => return,
        (Ticks::Thread, _) => &[Gc, Compiler, Running, Idle],
        (Ticks::Signal, false) => &[Gc, Compiler, Compiled, Stub, Vm, Idle],
        (Ticks::Signal, true) => &[Gc, Compiler, Compiled, Interpreted, Stub, Vm, Idle],
    };
    // The series are registered at once, so that the exporter never starts a ring of its own.
    let ring = Ring::new(states);
    crate::spawn("shm ticks", move || match method {
        Ticks::Signal => run(ring, samples::take),
        _ => {
            let mut threads = Threads::default();
            run(ring, || threads.state());
        }
    });
}

/// Records a state at each tick, skipping ticks that it is too late for. The loop may use only a
/// twentieth of a core, so a program with many threads gets fewer ticks.
fn run(mut ring: Ring, mut state_of_threads: impl FnMut() -> Option<State>) {
    let period = Duration::from_secs(1) / PER_SECOND;
    let missed = Metric::new("mono_profiler_missed_ticks")
        .help("Ticks that the profiler was too late for, or left out to save time.")
        .counter();
    // `cost` is that of the most expensive recent tick. Using each tick's own cost would bias the
    // shares, since some states take longer to find.
    let (mut deadline, mut cost) = (Instant::now() + period, Duration::ZERO);
    loop {
        std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
        let late = deadline.elapsed().div_duration_f64(period) as u32;
        missed.add(late.into());
        deadline += period * (late + 1);
        let started = crate::thread_cpu_time();
        let runtime = (events::is_paused().then_some(State::Gc))
            .or(events::is_compiling().then_some(State::Compiler));
        if let Some(state) = runtime.into_iter().chain(state_of_threads()).min() {
            ring.record(state);
        }
        cost = (cost * 31 / 32).max(crate::thread_cpu_time().saturating_sub(started));
        let skipped = (cost * 20).div_duration_f64(period) as u32;
        missed.add(skipped.into());
        deadline += period * skipped;
    }
}

struct Ring {
    slots: VecDeque<State>,
    columns: Vec<Column>,
    filled: Gauge,
}

struct Column {
    state: State,
    slots: u32,
    ticks: Counter,
    /// It is registered at the first tick, since an empty ring has no shares.
    share: Option<Gauge>,
}

impl Ring {
    fn new(states: &[State]) -> Self {
        let column = |&state| Column {
            state,
            slots: 0,
            ticks: (Metric::new("shm_vm_ticks").label("state", &name(state)))
                .help("Ticks at which the runtime was in each state.")
                .counter(),
            share: None,
        };
        Self {
            slots: VecDeque::with_capacity(SLOTS),
            columns: states.iter().map(column).collect(),
            filled: Metric::new("shm_vm_ring_filled_slots")
                .help("How many of the tick ring's 256 slots are filled.")
                .gauge(),
        }
    }

    fn record(&mut self, state: State) {
        let oldest = (self.slots.len() == SLOTS)
            .then(|| self.slots.pop_front())
            .flatten();
        self.slots.push_back(state);
        let filled = self.slots.len() as f64;
        self.filled.set(filled);
        for column in &mut self.columns {
            column.slots += u32::from(column.state == state);
            column.slots -= u32::from(Some(column.state) == oldest);
            column.ticks.add((column.state == state).into());
            let share = column.share.get_or_insert_with(|| {
                (Metric::new("shm_vm_time_share_ratio").label("state", &name(column.state)))
                    .help("Each state's share of the filled slots of the tick ring.")
                    .gauge()
            });
            share.set(f64::from(column.slots) / filled);
        }
    }
}

fn name(state: State) -> String {
    format!("{state:?}").to_lowercase()
}
