//! The size of SGen's heap, which Mono's own region has only for Boehm.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;
use shm_counters::Metric;

use crate::mono::{self, HeapReader};
use crate::thread_cpu_time;

const PERIOD: Duration = Duration::from_secs(1);
/// Measuring walks the heap under the collector's lock, so it may take only this part of the time.
const SLEEP_FACTOR: u32 = 200;

static IS_STOPPING: AtomicBool = AtomicBool::new(false);
static IN_MONO: Mutex<()> = Mutex::new(());

pub fn start() {
    if mono::is_generational() {
        crate::spawn("shm heap", run);
    }
}

/// The wait is bounded, since the reader may be behind a collection that waits for this thread.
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

/// Once Mono shuts down, the thread must not even end, since that too would call into Mono.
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
