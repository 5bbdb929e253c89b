//! Stops work whose size a target chooses, such as parsing a layout, before it passes `limits.memory`.
//!
//! The guard goes by the daemon's resident memory as the kernel counts it, so an estimate that is
//! wrong elsewhere, or a fragmented heap, cannot defeat it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{request_trim, trim_heap};
use crate::model::{ByteSize, Limits, Problem};

/// The resident memory is measured again each time that the work has grown by this much.
const STEP: usize = 256 << 10;
/// Work up to this size may go past the ceiling, so that a small target is never refused only because
/// a large one is being parsed.
const SMALL: usize = 1 << 20;

/// What the guards of all threads have allowed, and may not be resident yet.
static ALLOWED: AtomicUsize = AtomicUsize::new(0);

pub struct AllocationGuard {
    limits: Limits,
    total: usize,
    /// This guard's part of `ALLOWED`, and how much of that is left.
    allowed: usize,
    left: usize,
}

impl AllocationGuard {
    pub fn new(limits: &Limits) -> Self {
        Self {
            limits: *limits,
            total: 0,
            allowed: 0,
            left: 0,
        }
    }

    /// Call this before allocating about `bytes`. After an error, give up the work and free its memory.
    #[inline]
    pub fn allow(&mut self, bytes: usize) -> Result<(), Problem> {
        self.total = self.total.saturating_add(bytes);
        match self.left.checked_sub(bytes) {
            Some(left) => self.left = left,
            None => self.measure(bytes)?,
        }
        Ok(())
    }

    fn measure(&mut self, bytes: usize) -> Result<(), Problem> {
        ALLOWED.fetch_sub(self.allowed, Relaxed);
        (self.allowed, self.left) = (bytes.min(self.limits.memory()) + STEP, STEP);
        let by_others = ALLOWED.fetch_add(self.allowed, Relaxed);
        let (wanted, ceiling) = match self.total <= SMALL {
            true => (self.allowed, self.limits.memory() / 20 * 19),
            false => (self.allowed + by_others, self.limits.memory_ceiling()),
        };
        let fits = || resident_bytes().unwrap_or(0) + wanted <= ceiling;
        if fits() {
            return Ok(());
        }
        trim_heap();
        let limit = ByteSize::<0>(self.limits.memory());
        let cause = || format!("reading its series would take the exporter past {limit} of memory");
        fits()
            .then_some(())
            .ok_or_else(|| Problem::past_memory_limit(cause()))
    }
}

impl Drop for AllocationGuard {
    fn drop(&mut self) {
        if self.total > SMALL {
            request_trim();
        }
        ALLOWED.fetch_sub(self.allowed, Relaxed);
    }
}

fn resident_bytes() -> Option<usize> {
    static STATM: LazyLock<Option<File>> = LazyLock::new(|| File::open("/proc/self/statm").ok());
    let mut buffer = [0; 128];
    let length = STATM.as_ref()?.read_at(&mut buffer, 0).ok()?;
    let pages = str::from_utf8(&buffer[..length]).ok()?.split(' ').nth(1)?;
    Some(pages.parse::<usize>().ok()? * rustix::param::page_size())
}
