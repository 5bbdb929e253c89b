//! Our own heap. It is here because the calls are `unsafe`.

/// Gives free pages back to the kernel. glibc keeps those in the middle of the heap, which is
/// where parsing and targets that have ended leave them.
pub fn trim_heap() {
    // SAFETY: it takes the allocator's own locks, and touches no memory that is in use.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Keeps what one scrape frees for the next. Otherwise each would fault its pages in anew, at a
/// tenth of its cost. One arena is enough for our few threads, and the only one that trims whole.
pub fn tune_allocator() {
    // SAFETY: they only set numbers, under the allocator's lock.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
    }
}
