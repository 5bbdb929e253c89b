//! How the daemon's descriptors are shared out.

use rustix::process::{Resource, getrlimit};

/// A target holds its directory in `/proc`, a pidfd and a region.
const PER_TARGET: usize = 3;
/// This many are kept free for discovery and reads, and at least as many for connections.
const RESERVE: usize = 64;
const MAX_CONNECTIONS: usize = 256;

#[derive(Clone, Copy)]
pub struct FdBudget {
    pub descriptors: usize,
}

impl FdBudget {
    pub fn now() -> Self {
        let limit = getrlimit(Resource::Nofile)
            .current
            .and_then(|it| it.try_into().ok());
        Self {
            descriptors: limit.unwrap_or(usize::MAX),
        }
    }

    /// How many files may stay open only to save time.
    pub fn cached_files(self) -> usize {
        self.descriptors / 8
    }

    pub fn connections(self) -> usize {
        (self.descriptors / 16).clamp(self.reserve(), MAX_CONNECTIONS)
    }

    pub fn targets(self) -> usize {
        (self.descriptors - self.cached_files() - self.connections() - self.reserve()) / PER_TARGET
    }

    fn reserve(self) -> usize {
        RESERVE.min(self.descriptors / 4)
    }

    /// Pools have a share of their own, since a pool's directory stays open even if it is refused.
    pub fn pools(self) -> usize {
        self.descriptors / 8
    }
}
