//! What is known of one process, and when it is due for a check or an inspection.
//!
//! A *check* reads `stat`, in about 15 µs. An *inspection* reads `maps`, which costs ten to a hundred
//! times more, and is skipped if the check shows that nothing can have been mapped.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::inspect::{Access, Candidate, Inspection};
use super::pool_directory::{DeletedFiles, Worker};
use super::{DiscoveredTarget, TargetKey};
use crate::os::{BlockingCall, clock};
use crate::procfs::{Program, Stat};

/// A program younger than this is checked and inspected in every pass.
const YOUNG_AGE: Duration = Duration::from_secs(10);
/// How long a runtime may take to make its region before it counts as down.
pub const GRACE: Duration = Duration::from_secs(3);
/// With passes two seconds apart, an `exec` shows within 8 s and a late mapping within 48 s.
const CHECK_PERIOD: Duration = Duration::from_secs(6);
pub const INSPECTION_PERIOD: Duration = Duration::from_secs(40);
/// Each denial in a row doubles the period, up to this many times, since security modules log them.
const MAX_BACKOFF: u32 = 4;

type InspectionCall = BlockingCall<io::Result<Option<Inspection>>>;

pub struct TrackedProcess {
    /// The inode of its directory in `/proc`, which changes if the pid is reused.
    pub inode: u64,
    /// Its `stat` at the last inspection.
    pub stat: Stat,
    /// When it started this program, as nearly as we know. It is `None` if that was long ago.
    pub started: Option<Instant>,
    pub next_check: Instant,
    next_inspection: Instant,
    denials: u32,
    /// What the last inspection found. With `None`, the next check inspects it.
    pub access: Option<Access>,
    pub target: Option<Target>,
    pub workers: Vec<Worker>,
    pub deleted_files: Vec<DeletedFiles>,
    /// While it is past the limit on targets it is not inspected, and this is its key.
    pub refused_as: Option<TargetKey>,
    /// The inspection that is under way.
    pub inspection: Option<(Arc<Candidate>, InspectionCall)>,
    /// Whether the last inspection outlasted its timeout, so that waiting for the next is useless.
    pub is_slow: bool,
}

pub struct Target {
    pub key: TargetKey,
    pub program: Arc<Program>,
    pub discovered: Arc<DiscoveredTarget>,
    /// Whether a table matches on ports, and it has listened on none of those yet.
    pub awaits_port: bool,
    /// Its `stat` when its regions were last known to be mapped.
    pub last_mapped: Stat,
}

impl TrackedProcess {
    pub fn new(stat: Stat, age: Duration) -> Self {
        let now = clock::now();
        Self {
            inode: 0,
            stat,
            started: now.checked_sub(age).filter(|_| age < YOUNG_AGE),
            next_check: now,
            next_inspection: now,
            denials: 0,
            access: None,
            target: None,
            workers: Vec::new(),
            deleted_files: Vec::new(),
            refused_as: None,
            inspection: None,
            is_slow: false,
        }
    }

    /// Whether `stat` is still that of the program that was seen before.
    pub fn continues_in(&self, stat: &Stat) -> bool {
        match &self.target {
            Some(target) => target.program.observe(Some(stat)),
            None => stat.continues(&self.stat),
        }
    }

    pub fn is_younger_than(&self, age: Duration) -> bool {
        self.started
            .is_some_and(|started| clock::since(started) < age)
    }

    pub fn note_check(&mut self, stat: &Stat) {
        if !self.is_younger_than(YOUNG_AGE) || stat.is_dying() {
            let period = if stat.is_kernel_thread() { 100 } else { 1 } * CHECK_PERIOD;
            self.next_check = clock::now() + period;
        }
    }

    pub fn note_inspection(&mut self, access: Access, stat: &Stat) {
        self.next_inspection = clock::now() + INSPECTION_PERIOD * (1 << self.denials);
        self.denials = match access {
            Access::Denied(_) => MAX_BACKOFF.min(self.denials + 1),
            _ => 0,
        };
        (self.access, self.stat) = (Some(access), stat.clone());
    }

    /// Whether a target may have unmapped a region since this was last asked.
    pub fn may_have_unmapped(&mut self, stat: &Stat) -> bool {
        match (self.access, &mut self.target) {
            (Some(Access::Open), Some(target)) => {
                let before = std::mem::replace(&mut target.last_mapped, stat.clone());
                stat.may_have_mapped_since(&before)
            }
            _ => false,
        }
    }

    /// `is_urgent` says that a new region has appeared in a listed directory.
    pub fn needs_inspection(&self, stat: &Stat, is_urgent: bool) -> bool {
        let is_due = clock::now() >= self.next_inspection;
        let is_likely_to_change = is_urgent || self.is_younger_than(YOUNG_AGE);
        match (self.access, &self.target) {
            _ if stat.is_kernel_thread() || stat.is_dying() || self.refused_as.is_some() => false,
            (None | Some(Access::StartingServer), _) => true,
            // Between its fork and its new session, a master that goes into the background looks like a worker.
            (Some(Access::ServerWorker), _) if stat.session != self.stat.session => true,
            // A busy worker has page faults all the time, and there may be a thousand of them.
            (Some(Access::ServerWorker), _) => {
                stat.has_resized_since(&self.stat) && (is_due || is_likely_to_change)
            }
            (Some(Access::Denied(_)), _) => is_due,
            // What kept its region from us may have passed.
            (_, Some(target)) if target.discovered.regions().next().is_none() && is_due => true,
            (_, Some(target)) if target.lacks_pod_names() => is_due || is_likely_to_change,
            (_, Some(target)) if target.awaits_port && (is_due || target.may_be_starting()) => true,
            _ => stat.may_have_mapped_since(&self.stat) && (is_due || is_likely_to_change),
        }
    }
}

impl Target {
    /// A server can take minutes before it opens its port.
    fn may_be_starting(&self) -> bool {
        clock::since_boot() < self.program.started + Duration::from_secs(300)
    }

    /// Whether it is in a pod whose names the kubelet's directories have not told yet.
    fn lacks_pod_names(&self) -> bool {
        let placement = &self.discovered.info.placement;
        placement.pod_uid.is_some() && placement.container_name().is_none()
    }
}
