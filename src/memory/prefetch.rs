//! Starts loading something into the processor's cache, without waiting for it. It is in this module
//! because the instruction is `unsafe`.

use std::ops::Range;
use std::sync::Arc;

use crate::model::Values;

const LINE_BYTES: usize = 64;
/// The processor follows a longer array by itself.
const MAX_BYTES: usize = 2048;
/// An `Arc` keeps its two counts just before its value.
const HEADER_BYTES: usize = 2 * size_of::<usize>();

/// Cache lines that follow each other, stored as the address of the first plus their count. An address is a
/// multiple of `LINE_BYTES` and a count is smaller, so one word holds both.
#[derive(Clone, Copy)]
pub(super) struct CacheLines(usize);

impl CacheLines {
    #[inline]
    pub fn of<T: ?Sized>(value: &T) -> Self {
        match size_of_val(value).min(MAX_BYTES) {
            0 => Self(0),
            bytes => Self::with_header(std::ptr::from_ref(value).addr(), bytes),
        }
    }

    #[inline]
    pub fn of_counts<T: ?Sized>(shared: &Arc<T>) -> Self {
        Self::at(Arc::as_ptr(shared).addr() - HEADER_BYTES)
    }

    pub fn of_values(values: &Values) -> [Self; 3] {
        let (kinds, slots, others) = values.arrays();
        [Self::of(kinds), Self::of(slots), Self::of(others)]
    }

    /// The one line that holds this address.
    #[inline]
    pub fn at(address: usize) -> Self {
        Self(address / LINE_BYTES * LINE_BYTES + 1)
    }

    #[inline]
    fn with_header(address: usize, bytes: usize) -> Self {
        let first = address.saturating_sub(HEADER_BYTES) / LINE_BYTES;
        Self(first * LINE_BYTES + ((address + bytes).div_ceil(LINE_BYTES) - first))
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Prefetches those of its lines that have these indexes.
    #[inline]
    pub fn prefetch(self, indexes: Range<usize>) {
        let count = self.0 % LINE_BYTES;
        for index in indexes.start..indexes.end.min(count) {
            prefetch_line(self.0 - count + index * LINE_BYTES);
        }
    }
}

#[inline]
pub fn prefetch<T: ?Sized>(value: &T) {
    CacheLines::of(value).prefetch(0..usize::MAX);
}

/// For an `Arc` that will only be cloned or dropped.
#[inline]
pub fn prefetch_counts<T: ?Sized>(shared: &Arc<T>) {
    CacheLines::of_counts(shared).prefetch(0..1);
}

pub fn prefetch_values(values: &Values) {
    for lines in CacheLines::of_values(values) {
        lines.prefetch(0..usize::MAX);
    }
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

#[test]
fn the_lines_of_a_value_cover_it_and_the_counts_before_it() {
    let lines = |address, bytes| {
        let CacheLines(packed) = CacheLines::with_header(address, bytes);
        (packed / LINE_BYTES, packed % LINE_BYTES)
    };
    assert_eq!(lines(640 + 16, 48), (10, 1));
    assert_eq!(lines(640 + 16, 49), (10, 2));
    assert_eq!(lines(640, 0), (9, 1));
    assert_eq!(lines(640 + 8, MAX_BYTES), (9, 34));
    assert!(CacheLines::of("").is_empty());
}
