//! Times the collector's pauses and the compiler.

use std::cell::RefCell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use shm_counters::{DEFAULT_BUCKETS, Metric, Timer};

use crate::mono::{self, Method};

/// Values of Mono's `MonoProfilerGCEvent`.
const LOCKS_TAKEN: i32 = 10;
const WORLD_RESUMED: i32 = 9;

struct Timers {
    epoch: Instant,
    /// The timers for minor and for major collections.
    pauses: [Timer; 2],
    compilations: Timer,
}

static TIMERS: OnceLock<Timers> = OnceLock::new();
/// When the current pause began, in nanoseconds since `Timers::epoch`, or 0 between pauses. The
/// collector's lock orders the writers.
static PAUSE_STARTED: AtomicU64 = AtomicU64::new(0);
static PAUSE_IS_MAJOR: AtomicBool = AtomicBool::new(false);
static COMPILING_THREADS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// The methods that this thread is compiling, outermost first.
    static COMPILING: RefCell<Vec<(Method, Instant)>> = const { RefCell::new(Vec::new()) };
}

pub fn start() {
    let pauses = |generation| {
        Metric::new("mono_gc_pause_duration_seconds")
            .help("How long the world was stopped, by the oldest generation collected.")
            .label("generation", generation)
            .timer(DEFAULT_BUCKETS)
    };
    TIMERS.get_or_init(|| Timers {
        epoch: Instant::now(),
        pauses: ["minor", "major"].map(pauses),
        compilations: Metric::new("mono_jit_duration_seconds")
            .help("How long it took to compile a method, with any that it needed.")
            .timer(DEFAULT_BUCKETS),
    });
}

pub fn is_paused() -> bool {
    PAUSE_STARTED.load(Relaxed) != 0
}

pub fn is_compiling() -> bool {
    COMPILING_THREADS.load(Relaxed) != 0
}

/// Handles a GC event. Other threads may be stopped anywhere, so it must neither lock nor allocate.
pub fn on_gc(event: i32, generation: u32) {
    let Some(timers) = TIMERS.get() else { return };
    let now = || timers.epoch.elapsed().as_nanos() as u64 + 1;
    if event == LOCKS_TAKEN {
        PAUSE_IS_MAJOR.store(false, Relaxed);
        PAUSE_STARTED.store(now(), Relaxed);
    }
    // All of Boehm's collections are major, as in Mono's own region.
    PAUSE_IS_MAJOR.fetch_or(generation > 0 || !mono::is_generational(), Relaxed);
    if event == WORLD_RESUMED
        && let started @ 1.. = PAUSE_STARTED.swap(0, Relaxed)
    {
        let timer = timers.pauses[usize::from(PAUSE_IS_MAJOR.load(Relaxed))];
        timer.observe(Duration::from_nanos(now() - started));
    }
}

pub fn begin_compiling(method: Method) {
    COMPILING.with_borrow_mut(|stack| {
        COMPILING_THREADS.fetch_add(stack.is_empty().into(), Relaxed);
        stack.push((method, Instant::now()));
    });
}

/// Records the end of a compilation. Mono also reports an end for methods that it only loaded. For
/// an internal call, the interpreter reports the end of its wrapper instead.
pub fn end_compiling(method: Method) {
    let is_wrapper = method.is_generated() && mono::is_interpreting();
    COMPILING.with_borrow_mut(|stack| {
        let position = stack.iter().rposition(|&(begun, _)| begun == method);
        let position = position.or(stack.len().checked_sub(1).filter(|_| is_wrapper))?;
        let (_, started) = stack.drain(position..).next().filter(|_| position == 0)?;
        COMPILING_THREADS.fetch_sub(1, Relaxed);
        TIMERS
            .get()
            .map(|it| it.compilations.observe(started.elapsed()))
    });
}
