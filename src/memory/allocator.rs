//! Tunes glibc's allocator for the exporter's own heap. It is in this module because the calls are
//! `unsafe`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static IS_TRIM_WANTED: AtomicBool = AtomicBool::new(false);

/// Says that much memory is about to be freed. Discovery's thread then trims the heap, off the scrapes.
pub fn request_trim() {
    IS_TRIM_WANTED.store(true, Relaxed);
}

pub fn take_trim_request() -> bool {
    IS_TRIM_WANTED.swap(false, Relaxed)
}

/// Gives free pages back to the kernel. By itself glibc keeps free pages in the middle of the heap,
/// which is where parsing and ended targets leave them.
pub fn trim_heap() {
    // SAFETY: it takes the allocator's own locks, and touches no memory that is in use.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Makes glibc keep the memory that one scrape frees for the next. Otherwise each scrape would
/// spend a tenth of its time on page faults. One arena is enough for our few threads, and only the
/// main arena can be trimmed completely.
pub fn tune_allocator() {
    // SAFETY: they only set numbers, under the allocator's lock.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
        // This is just above a full OTLP request, so that a push reuses those pages as well.
        libc::mallopt(libc::M_MMAP_THRESHOLD, (1 << 20) + (64 << 10));
    }
}
