//! Reads a list of targets so that none delays the others by more than its own CPU time.
//!
//! A first round reads whatever can be read at once, and starts the reads that may block. A second
//! round waits for those, which all run at the same time, and for targets that were busy.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::target::{Attempt, Target, TargetRead};
use super::target_state::ReadRequest;
use crate::memory::prefetch;
use crate::model::Row;
use crate::os::clock;

/// In the first round, a target that another thread is reading is waited for this long. That is
/// usually enough to keep the order, in which new targets take their slots.
const BUSY_TIMEOUT: Duration = Duration::from_millis(20);
/// Another scrape can take the answer that this one waited for, but not again and again.
const MAX_WAITS: usize = 8;

#[derive(Clone, Copy)]
pub enum Purpose {
    /// A scrape, a push or a command.
    Scrape { deadline: Option<Instant> },
    /// A read by discovery's thread, whose values nobody waits for.
    Maintenance,
}

/// Passes the position and the result of each target to `visit`. A target that has ended has no
/// result, and one that was not reached by the deadline is down with `timeout`.
pub fn read_batch<'a>(
    targets: impl IntoIterator<Item = (usize, &'a Arc<Target>)>,
    purpose: Purpose,
    mut visit: impl FnMut(usize, Option<TargetRead>),
) {
    let (is_scrape, deadline) = match purpose {
        Purpose::Scrape { deadline } => (true, deadline),
        Purpose::Maintenance => (false, None),
    };
    let mut request = ReadRequest {
        is_scrape,
        since: clock::now(),
        may_wait: true,
        row: &mut Row::default(),
    };
    let mut deferred = Vec::new();
    let mut targets = targets.into_iter().peekable();
    while let Some((position, target)) = targets.next() {
        if let Some((_, next)) = targets.peek() {
            prefetch::<Target>(next);
        }
        let now = Instant::now();
        if deadline.is_some_and(|deadline| now >= deadline) {
            visit(position, target.skip());
            continue;
        }
        match target.read(&mut request, Some(now + BUSY_TIMEOUT)) {
            Attempt::Done(read) => visit(position, read),
            Attempt::Waiting(_) | Attempt::Busy => deferred.push((position, target)),
        }
    }
    for (position, target) in deferred {
        visit(position, wait_and_read(target, &mut request, deadline));
    }
}

fn wait_and_read(
    target: &Target,
    request: &mut ReadRequest<'_>,
    deadline: Option<Instant>,
) -> Option<TargetRead> {
    request.may_wait = true;
    let mut waits = 0;
    loop {
        match target.read(request, deadline) {
            Attempt::Done(read) => return read,
            Attempt::Busy => return target.skip(),
            Attempt::Waiting(pending) => {
                waits += 1;
                let finished = pending.iter().filter(|it| it.wait(deadline)).count();
                request.may_wait = finished > 0 && waits < MAX_WAITS;
            }
        }
    }
}
