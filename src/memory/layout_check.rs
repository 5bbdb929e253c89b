//! Checks that a region still has the layout that was parsed, so that a read can be trusted.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::WorkingSet;
use crate::model::{Interner, keyed_hash};

/// A region's bytes, either mapped or copied. A load outside them gives `None`.
pub trait Memory {
    /// Loads `N` bytes, where `N` is 1, 2, 4 or 8.
    fn load<const N: usize>(&self, offset: usize) -> Option<[u8; N]>;
}

impl Memory for [u8] {
    fn load<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        self.get(offset..)?.first_chunk().copied()
    }
}

/// Words that stay the same for as long as a parsed layout is valid.
///
/// Truncating and regrowing a file raises no fault and leaves zeros, so a read only counts if these
/// words are unchanged both before and after it.
#[derive(Clone, Debug, Default)]
pub struct LayoutCheck {
    offsets: Arc<Vec<u32>>,
    words: Vec<[u8; 4]>,
}

static OFFSETS: Interner<Vec<u32>> = Interner::new();

impl LayoutCheck {
    /// Remembers the whole, aligned words of `range` in the copy that was parsed.
    pub fn mark(&mut self, copy: &[u8], range: Range<usize>) {
        let starts = (range.start.next_multiple_of(4)..range.end.saturating_sub(3)).step_by(4);
        let offsets = Arc::make_mut(&mut self.offsets);
        for (at, word) in starts.map_while(|at| Some((u32::try_from(at).ok()?, copy.load(at)?))) {
            offsets.push(at);
            self.words.push(word);
        }
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&**self.offsets) + size_of_val(&*self.words)
    }

    pub fn add_to_working_set(&self, set: &mut WorkingSet) {
        set.add(&*self.words);
    }

    /// Shares the offsets with the other regions that have the same layout.
    pub fn intern(mut self) -> Self {
        self.words.shrink_to_fit();
        Arc::make_mut(&mut self.offsets).shrink_to_fit();
        self.offsets = OFFSETS.intern(keyed_hash(&self.offsets), self.offsets);
        self
    }

    /// Runs `read`, and returns whether the words were unchanged both before and after it.
    pub fn bracket<M: Memory + ?Sized>(&self, memory: &M, read: impl FnOnce()) -> bool {
        if !self.hold(memory) {
            return false;
        }
        fence(Ordering::Acquire);
        read();
        fence(Ordering::Acquire);
        self.hold(memory)
    }

    /// It stops at the first difference, since each page that a truncated file has lost costs a SIGBUS.
    pub fn hold<M: Memory + ?Sized>(&self, memory: &M) -> bool {
        let mut marks = self.offsets.iter().zip(&self.words);
        marks.all(|(&at, &word)| memory.load(at as usize) == Some(word))
    }
}

#[test]
fn a_check_holds_until_a_marked_word_changes_although_its_offsets_are_shared() {
    let check_of = |copy: &[u8]| {
        let mut check = LayoutCheck::default();
        check.mark(copy, 0..8);
        check.mark(copy, 15..24);
        check.intern()
    };
    let (copy, other) = (Vec::from_iter(0..32), [7; 32]);
    let (check, of_other) = (check_of(&copy), check_of(&other));
    assert!(Arc::ptr_eq(&check.offsets, &of_other.offsets));
    assert!(of_other.hold(&other[..]) && !of_other.hold(&*copy));
    assert!(!check.hold(&copy[..23]) && !check.hold(&[0; 32][..]));
    for bit in 0..256 {
        let mut changed = copy.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(check.hold(&*changed), matches!(bit / 8, 8..16 | 24..));
    }
}
