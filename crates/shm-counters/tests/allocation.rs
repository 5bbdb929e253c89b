//! Checks that an update allocates nothing.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

use shm_counters::{DEFAULT_BUCKETS, Metric};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn an_update_allocates_nothing() {
    let (counter, gauge) = (Metric::new("a").counter(), Metric::new("b").gauge());
    let histogram = Metric::new("c").histogram(DEFAULT_BUCKETS);
    let timer = Metric::new("d").timer(DEFAULT_BUCKETS);
    let before = ALLOCATIONS.get();
    assert!(before > 0 && histogram.is_published() && timer.is_published());
    counter.add(2);
    gauge.add(0.5);
    histogram.observe(1.0);
    timer.observe(Duration::from_secs(1));
    assert_eq!(
        (ALLOCATIONS.get(), counter.get(), gauge.get()),
        (before, 2, 0.5)
    );
}
