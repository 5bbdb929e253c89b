//! Files that stay open only to save time, and so may take only a share of the descriptors.

use std::fs::File;
use std::ops::Deref;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::FdBudget;

static KEPT: AtomicUsize = AtomicUsize::new(0);
static PINNED: AtomicUsize = AtomicUsize::new(0);
static BUDGET: LazyLock<usize> = LazyLock::new(|| FdBudget::now().cached_files());

#[derive(Debug)]
pub struct CachedFd<F>(F);

impl<F> CachedFd<F> {
    pub fn new(file: F) -> Self {
        KEPT.fetch_add(1, Relaxed);
        Self(file)
    }

    /// Keeps the file if there are descriptors to spare, and otherwise closes it.
    pub fn within_budget(self) -> Option<Self> {
        (KEPT.load(Relaxed) <= *BUDGET).then_some(self)
    }

    /// For a file that saves less time than the others, and so is the first to be closed. Returns `known`
    /// or else a new one, but only while an eighth of the budget is free.
    pub fn while_plentiful(known: Option<Self>, open: impl FnOnce() -> Option<F>) -> Option<Self> {
        let needed = KEPT.load(Relaxed) + usize::from(known.is_none());
        let has_room = needed <= *BUDGET / 8 * 7;
        has_room.then(|| known.or_else(|| open().map(Self::new)))?
    }
}

impl<F> Deref for CachedFd<F> {
    type Target = F;

    fn deref(&self) -> &F {
        &self.0
    }
}

impl<F> Drop for CachedFd<F> {
    fn drop(&mut self) {
        KEPT.fetch_sub(1, Relaxed);
    }
}

/// A file that cannot simply be opened again. It counts among the cached files, so that the others are
/// closed first when descriptors are short.
#[derive(Debug)]
pub struct PinnedFd(CachedFd<File>);

impl PinnedFd {
    /// How many more may be opened.
    pub fn room() -> usize {
        FdBudget::now()
            .cached_files()
            .saturating_sub(PINNED.load(Relaxed))
    }

    pub fn new(file: File) -> Self {
        PINNED.fetch_add(1, Relaxed);
        Self(CachedFd::new(file))
    }
}

impl Deref for PinnedFd {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl Drop for PinnedFd {
    fn drop(&mut self) {
        PINNED.fetch_sub(1, Relaxed);
    }
}
