//! What is known of one process, and when it deserves a look.
//!
//! A *check* reads `stat`, in about 15 µs. A *look* reads `maps`, which costs ten to a hundred
//! times more and is skipped if the check shows that nothing can have been mapped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::pools::Worker;
use super::{Region, TargetKey};
use crate::os::BlockingCall;
use crate::os::clock;
use crate::procfs::{Credentials, ExitWatch, Process, Stat};

/// A program this young is checked and looked at in every pass.
pub const YOUTH: Duration = Duration::from_secs(10);
/// How long a runtime may take to make its region before it counts as down.
pub const GRACE: Duration = Duration::from_secs(3);
/// With passes two seconds apart, an `exec` shows within 8 s and a late mapping within 48 s.
pub const CHECK_PERIOD: Duration = Duration::from_secs(6);
pub const INSPECTION_PERIOD: Duration = Duration::from_secs(40);
/// Each denial in a row doubles the period, this many times: security modules log them all.
pub const MAX_BACKOFF: u32 = 4;

pub struct TrackedProcess {
    /// Of its directory in `/proc`.
    pub inode: u64,
    /// As of the last look.
    pub stat: Stat,
    /// When it started this program, as nearly as we know. `None` if that was long ago.
    pub started: Option<Instant>,
    pub next_check: Instant,
    pub next_inspection: Instant,
    pub denials: u32,
    pub access: Access,
    pub target: Option<Target>,
    /// Its part in each directory that it writes to.
    pub workers: Vec<Worker>,
    /// It is past the limit on targets, and is not looked at meanwhile.
    pub refused_as: Option<TargetKey>,
    pub blocking_call: BlockingCall,
}

/// What the last look showed.
#[derive(Clone, Copy)]
pub enum Access {
    Unknown,
    Open,
    ForkedChild,
    Denied(Credentials),
}

pub struct Target {
    pub key: TargetKey,
    pub process: Arc<Process>,
    pub regions: Vec<Region>,
    /// It is in a pod, and the kubelet's directories have not told its names yet.
    pub is_unnamed: bool,
    pub _exit: Option<ExitWatch>,
}

impl TrackedProcess {
    pub fn new(stat: Stat, age: Duration) -> Self {
        let now = clock::now();
        Self {
            inode: 0,
            stat,
            started: now.checked_sub(age).filter(|_| age < YOUTH),
            next_check: now,
            next_inspection: now,
            denials: 0,
            access: Access::Unknown,
            target: None,
            workers: Vec::new(),
            refused_as: None,
            blocking_call: BlockingCall::default(),
        }
    }

    pub fn is_younger_than(&self, age: Duration) -> bool {
        self.started
            .is_some_and(|started| clock::since(started) < age)
    }

    pub fn needs_inspection(&self, stat: &Stat, is_urgent: bool) -> bool {
        let is_due = clock::now() >= self.next_inspection;
        let is_hot = is_urgent || self.is_younger_than(YOUTH);
        let has_moved = stat.may_have_mapped_since(&self.stat);
        match (self.access, &self.target) {
            _ if stat.is_kernel_thread() || stat.is_dying() || self.refused_as.is_some() => false,
            (Access::Unknown, _) => true,
            (Access::Denied(_), _) => is_due,
            (_, Some(target)) if target.has_lost_a_region() => true,
            // What kept its region from us may have passed.
            (_, Some(target)) if target.regions.is_empty() && is_due => true,
            (_, Some(target)) if target.is_unnamed && (is_due || is_hot) => true,
            _ => has_moved && (is_due || is_hot),
        }
    }
}

impl Target {
    pub fn has_lost_a_region(&self) -> bool {
        let mut mappings = self.regions.iter().flat_map(|region| &region.mapped);
        !mappings.all(|mapped| self.process.still_maps(mapped))
    }
}
