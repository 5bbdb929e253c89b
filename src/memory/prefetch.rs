//! Starts loading something into the processor's cache, without waiting for it. It is in this module
//! because the instruction is `unsafe`.
//!
//! Between two scrapes a target's state leaves the cache. It lies in dozens of allocations, and a read
//! that waited for each in turn would spend most of its time waiting.

const LINE_BYTES: usize = 64;
/// The processor follows a longer array by itself.
const MAX_BYTES: usize = 2048;
/// An `Arc` keeps its two counts just before its value.
const HEADER_BYTES: usize = 2 * size_of::<usize>();

#[inline]
pub fn prefetch<T: ?Sized>(value: &T) {
    let address = std::ptr::from_ref(value).addr();
    let first = address.saturating_sub(HEADER_BYTES) & !(LINE_BYTES - 1);
    let end = address + size_of_val(value).min(MAX_BYTES);
    (first..end).step_by(LINE_BYTES).for_each(prefetch_line);
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn prefetch_line(address: usize) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: it is only a hint, which changes nothing and cannot fault at any address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address)) };
}

/// Stable Rust has no such hint for other processors.
#[cfg(not(target_arch = "x86_64"))]
fn prefetch_line(_address: usize) {}
