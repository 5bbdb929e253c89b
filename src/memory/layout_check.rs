//! Checks that a region still has the layout that was parsed, so that a read can be trusted.

use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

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
pub struct LayoutCheck(Vec<(u32, [u8; 4])>);

impl LayoutCheck {
    /// Remembers the whole, aligned words of `range` in the copy that was parsed.
    pub fn mark(&mut self, copy: &[u8], range: Range<usize>) {
        let starts = (range.start.next_multiple_of(4)..range.end.saturating_sub(3)).step_by(4);
        let words = starts.map_while(|at| Some((u32::try_from(at).ok()?, copy.load(at)?)));
        self.0.extend(words);
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.0)
    }

    pub fn shrink_to_fit(&mut self) {
        self.0.shrink_to_fit();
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

    pub fn hold<M: Memory + ?Sized>(&self, memory: &M) -> bool {
        let holds = |&(at, word): &(u32, _)| memory.load(at as usize) == Some(word);
        self.0.iter().all(holds)
    }
}
