//! Publishes the size of SGen's heap, which Mono's own region has only for Boehm. It runs on a
//! thread of its own.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;
use shm_counters::Metric;

use crate::mono::{self, HeapReader};
use crate::thread_cpu_time;

const PERIOD: Duration = Duration::from_secs(1);
/// Measuring walks the heap under the collector's lock, so the thread then sleeps at least this
/// many times as long as it took.
const SLEEP_FACTOR: u32 = 200;

static IS_STOPPING: AtomicBool = AtomicBool::new(false);
static IN_MONO: Mutex<()> = Mutex::new(());

pub fn start() {
    if mono::is_generational() {
        crate::spawn("shm heap", run);
    }
}

/// Stops the thread from calling Mono. The wait is bounded, since that thread may be blocked by a
/// collection that waits for this one.
pub fn stop() {
    IS_STOPPING.store(true, SeqCst);
    drop(IN_MONO.try_lock_for(Duration::from_millis(200)));
}

fn run() {
    let Some(reader) = unless_stopping(HeapReader::attach) else {
        return;
    };
    let metrics = [
        Metric::new("mono_gc_heap_used_bytes").help("Heap in use, with the whole nursery."),
        Metric::new("mono_gc_heap_committed_bytes").help("The heap's size."),
    ];
    loop {
        let started = thread_cpu_time();
        let sizes = unless_stopping(|| reader.read());
        for (metric, bytes) in metrics.iter().zip(sizes) {
            metric.gauge().set(bytes as f64);
        }
        std::thread::sleep(PERIOD.max(thread_cpu_time().saturating_sub(started) * SLEEP_FACTOR));
    }
}

/// Runs `call`, or parks the thread for good once Mono shuts down. The thread must not end, since
/// that too would call into Mono.
fn unless_stopping<T>(call: impl FnOnce() -> T) -> T {
    let in_mono = IN_MONO.lock();
    if !IS_STOPPING.load(SeqCst) {
        return call();
    }
    drop(in_mono);
    loop {
        std::thread::park();
    }
}
