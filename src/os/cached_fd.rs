//! Files that stay open only to save time, and so may take only a share of the descriptors.

use std::ops::Deref;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::FdBudget;

static KEPT: AtomicUsize = AtomicUsize::new(0);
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
