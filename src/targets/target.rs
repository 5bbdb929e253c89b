//! One target, as threads share it.
//!
//! It has two locks. The one on its state is held for a whole read. The other is held only to copy
//! a few fields, so discovery can leave news, and a scrape that is out of time can still report the
//! target, while another thread reads it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::context::Context;
use super::status::Status;
use super::target_state::{Progress, ReadRequest, TargetState};
use crate::discovery::{DiscoveredTarget, TargetKey};
use crate::memory::WorkingSet;
use crate::model::{Family, Identity, Matches, TargetSnapshot};
use crate::os::clock;
use crate::series::PendingRead;

/// A target's allocations seldom move, so its working set is made anew only after this many reads.
const READS_PER_WORKING_SET: u8 = 16;

pub struct Target {
    pub key: TargetKey,
    state: Mutex<TargetState>,
    summary: Mutex<Summary>,
    /// How long the last read took. Each scrape sorts all targets by it, so it takes no lock.
    read_millis: AtomicU64,
}

struct Summary {
    // These three are the latest news, which the next read applies.
    discovered: Arc<DiscoveredTarget>,
    context: Arc<Context>,
    is_gone: bool,
    // The others describe the last read.
    status: Option<Arc<Status>>,
    matches: Matches,
    is_quick: bool,
    may_block: bool,
    maintenance_due: Option<Instant>,
    working_set: WorkingSet,
    reads: u8,
    /// When the history last took a point of it under this status, in Unix time, or else 0.
    last_point: f64,
}

/// A target's snapshot, with what must still be true when it is served.
pub struct TargetRead {
    pub snapshot: TargetSnapshot,
    /// The families that the target held.
    pub families: Arc<Vec<Arc<Family>>>,
    /// Whether the shared limits had no room for it. It is `None` if the target was not read.
    pub was_refused: Option<bool>,
    /// The Unix time of a point that the history has of it, as a rule the latest. It is 0 if none is known.
    pub last_point: f64,
}

pub enum Attempt {
    /// It holds `None` if the target has ended.
    Done(Option<TargetRead>),
    Waiting(Vec<PendingRead>),
    /// Another thread is reading the target.
    Busy,
}

impl Target {
    pub fn new(key: TargetKey, discovered: Arc<DiscoveredTarget>, context: &Arc<Context>) -> Self {
        let state = TargetState::new(key.clone(), Arc::clone(&discovered), Arc::clone(context));
        Self {
            key,
            state: Mutex::new(state),
            read_millis: AtomicU64::new(0),
            summary: Mutex::new(Summary {
                discovered,
                context: Arc::clone(context),
                is_gone: false,
                status: None,
                matches: Matches::default(),
                is_quick: false,
                may_block: false,
                maintenance_due: None,
                working_set: WorkingSet::default(),
                reads: 0,
                last_point: 0.0,
            }),
        }
    }

    pub fn set_discovered(&self, discovered: Arc<DiscoveredTarget>) {
        let mut summary = self.summary.lock();
        (summary.discovered, summary.is_quick) = (discovered, false);
    }

    pub fn set_context(&self, context: &Arc<Context>) {
        let mut summary = self.summary.lock();
        (summary.context, summary.is_quick) = (Arc::clone(context), false);
    }

    pub fn set_gone(&self) {
        self.summary.lock().is_gone = true;
    }

    /// It is ignored if the target has another identity by now.
    pub fn set_last_point(&self, identity: &Arc<Identity>, time: f64) {
        let mut summary = self.summary.lock();
        if summary
            .status
            .as_ref()
            .is_some_and(|it| Arc::ptr_eq(&it.identity, identity))
        {
            summary.last_point = time;
        }
    }

    /// Waits for another thread's read until `lock_deadline`, or without one for as long as it takes.
    pub fn read(&self, request: &mut ReadRequest<'_>, lock_deadline: Option<Instant>) -> Attempt {
        let state = match lock_deadline {
            Some(deadline) => self.state.try_lock_until(deadline),
            None => Some(self.state.lock()),
        };
        let Some(mut state) = state else {
            return Attempt::Busy;
        };
        let started = clock::now();
        let summary = self.summary.lock();
        summary.working_set.prefetch();
        let (discovered, context) = (
            Arc::clone(&summary.discovered),
            Arc::clone(&summary.context),
        );
        let (is_gone, reads) = (summary.is_gone, summary.reads);
        drop(summary);
        let refusal = context.daemon.shares.lock().refusal(&self.key);
        let is_refused = refusal.is_some();
        state.update(discovered, context);
        let snapshot = match state.read(request, is_gone, refusal) {
            Progress::Done(snapshot) => Some(snapshot),
            Progress::Waiting(pending) => return Attempt::Waiting(pending),
            Progress::Ended => None,
        };

        let read_time = clock::since(started);
        let (matches, may_block) = (state.count_matches(), state.readers.may_block);
        let working_set = reads
            .is_multiple_of(READS_PER_WORKING_SET)
            .then(|| state.working_set());
        let mut summary = self.summary.lock();
        summary.reads = reads.wrapping_add(1);
        if let Some(working_set) = working_set {
            summary.working_set = working_set;
        }
        if summary.status.as_ref().map(Arc::as_ptr) != state.status.as_ref().map(Arc::as_ptr) {
            (summary.status, summary.last_point) = (state.status.clone(), 0.0);
        }
        summary.maintenance_due = state.maintenance_due();
        summary.is_quick = read_time < Duration::from_millis(1)
            && state.demand.lines < 1000
            && !may_block
            && !is_refused;
        (summary.matches, summary.may_block) = (matches, may_block);
        self.read_millis
            .store(read_time.as_millis() as u64, Relaxed);
        Attempt::Done(snapshot.map(|snapshot| TargetRead {
            snapshot: TargetSnapshot {
                read_time,
                ..snapshot
            },
            families: state.served.families(),
            was_refused: Some(is_refused),
            last_point: summary.last_point,
        }))
    }

    /// Stands in for a read when a scrape has no time left.
    pub fn skip(&self) -> Option<TargetRead> {
        let status = self.summary.lock().status.clone()?;
        Some(TargetRead {
            snapshot: status.snapshot_without_reading(),
            families: Arc::default(),
            was_refused: None,
            last_point: 0.0,
        })
    }

    /// Starts the readers' work between scrapes. A target that is being read waits for the next time.
    pub fn maintain(&self) {
        let may_block = self.summary.lock().may_block;
        if may_block && let Some(state) = self.state.try_lock() {
            state.readers.maintain(&state.context);
        }
    }

    /// When discovery's thread should read the target, to parse a layout or to measure it.
    pub fn maintenance_due(&self) -> Option<Instant> {
        self.summary.lock().maintenance_due
    }

    pub fn add_matches_to(&self, total: &mut Matches) {
        total.add(&self.summary.lock().matches);
    }

    /// Its identity at the last read, if it was served then.
    pub fn served_identity(&self) -> Option<Arc<Identity>> {
        let summary = self.summary.lock();
        let status = summary.status.as_ref().filter(|it| it.state.is_served())?;
        Some(Arc::clone(&status.identity))
    }

    pub fn read_millis(&self) -> u64 {
        self.read_millis.load(Relaxed)
    }

    /// Whether a read will most likely take under a millisecond, and wait for no other thread.
    pub fn is_quick(&self) -> bool {
        self.summary.lock().is_quick && !self.state.is_locked()
    }
}
