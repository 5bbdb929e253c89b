//! Lets the sampler skip a region whose watched words have not changed since its last read.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::{Mapping, WorkingSet};

/// Tells whether any of a few words has changed, for a fraction of the cost of a read.
#[derive(Clone, Debug)]
pub struct ChangeDetector {
    /// Each word's address, and its value when `set` was last called. The addresses are checked
    /// once and not on each load, so that the processor can overlap the cache misses of many
    /// regions. A JVM has four.
    words: SmallVec<[(usize, usize); 4]>,
    is_set: bool,
    _mapping: Arc<Mapping>,
}

impl ChangeDetector {
    /// Watches the words that hold the bytes at `offsets`. It reports a change until `set` is first
    /// called.
    pub fn new(mapping: Arc<Mapping>, offsets: impl Iterator<Item = usize>) -> Self {
        let addresses = offsets.filter_map(|offset| mapping.address_of_word(offset));
        let mut words: Vec<_> = addresses.map(|address| (address, 0)).collect();
        words.sort_unstable();
        words.dedup();
        Self {
            words: SmallVec::from_slice(&words),
            is_set: false,
            _mapping: mapping,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.words)
    }

    pub fn add_to_working_set(&self, set: &mut WorkingSet) {
        self.words.iter().take(4).for_each(|it| set.add_word(it.0));
    }

    pub fn set(&mut self) {
        for index in 0..self.words.len() {
            self.words[index].1 = self.load(index);
        }
        self.is_set = true;
    }

    pub fn has_changed(&self) -> bool {
        let changes = (0..self.words.len()).map(|index| self.load(index) ^ self.words[index].1);
        !self.is_set || changes.fold(0, |all, change| all | change) != 0
    }

    fn load(&self, index: usize) -> usize {
        // SAFETY: the address is that of an aligned word in a page of `_mapping`, which lives as
        // long as `self`. Any bits are a valid atomic integer, a relaxed load is allowed on
        // read-only memory, and the guard backs a truncated page with zeros.
        unsafe { &*ptr::with_exposed_provenance::<AtomicUsize>(self.words[index].0) }.load(Relaxed)
    }
}
