//! Enforces `limits.targets`. A refused target keeps its name, for `list`, and is not read. A refused
//! process also gives up its descriptors.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::process_scanner::ProcessScanner;
use super::{Availability, Change, DiscoveredTarget, Location, TargetKey};
use crate::model::{Claim, FairShare, Limits, Problem, Reason};
use crate::os::FdBudget;

pub struct TargetLimit {
    share: FairShare<TargetKey, 1>,
    /// What to announce if a target is admitted again. A process is inspected anew instead.
    targets: BTreeMap<TargetKey, Arc<DiscoveredTarget>>,
}

impl TargetLimit {
    pub fn new() -> Self {
        Self {
            share: FairShare::new([0]),
            targets: BTreeMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.targets.is_empty()
    }

    /// Counts the changes from index `new` on. Then it adds to and rewrites `changes`, so that no
    /// more targets are open than the limit allows.
    pub fn enforce(
        &mut self,
        limits: &Limits,
        processes: &mut ProcessScanner,
        changes: &mut Vec<Change>,
        mut new: usize,
    ) {
        let (limit, refusal) = effective_limit(limits);
        let has_new_limit = self.share.set_limits([limit]);
        // A process that is admitted may turn out to have gone, and so free its place again.
        loop {
            for change in &changes[new..] {
                self.count(change);
            }
            new = changes.len();
            for key in self.share.decide() {
                match (&key.location, self.share.refusal(&key).is_some()) {
                    (&Location::Process(pid), false) => processes.admit(pid, changes),
                    (&Location::Process(pid), true) => {
                        processes.refuse(pid);
                        let refused = refused(&self.targets[&key], &refusal);
                        self.targets.insert(key.clone(), Arc::clone(&refused));
                        changes.push(Change::Found(key, refused));
                    }
                    _ => changes.push(self.announce(&key)),
                }
            }
            if changes.len() == new {
                break;
            }
        }
        // The message of a refused target names the limit.
        if has_new_limit {
            let keys = self
                .targets
                .keys()
                .filter(|it| self.share.refusal(it).is_some());
            changes.extend(keys.map(|key| self.announce(key)));
        }
        for change in changes {
            if let Change::Found(key, discovered) = change
                && self.share.refusal(key).is_some()
            {
                *discovered = refused(discovered, &refusal);
            }
        }
    }

    fn announce(&self, key: &TargetKey) -> Change {
        Change::Found(key.clone(), Arc::clone(&self.targets[key]))
    }

    fn count(&mut self, change: &Change) {
        match change {
            Change::Gone(key) => {
                self.targets.remove(key);
                self.share.withdraw(key);
            }
            Change::Found(_, it) if it.availability == Availability::OverTargetLimit => {}
            Change::Found(key, discovered) => {
                // A file that nobody writes has no series, and leaves its place to those that do.
                let cost = usize::from(discovered.availability != Availability::Stale);
                self.share.claim(key, Claim::new(&discovered.info, [cost]));
                self.targets.insert(key.clone(), Arc::clone(discovered));
            }
        }
    }
}

fn refused(discovered: &DiscoveredTarget, refusal: &Problem) -> Arc<DiscoveredTarget> {
    Arc::new(DiscoveredTarget {
        info: discovered.info.clone(),
        problems: vec![refusal.clone()],
        availability: Availability::OverTargetLimit,
        ..DiscoveredTarget::default()
    })
}

/// Returns the limit, which the descriptors or the memory may lower, and the problem of a target past it.
fn effective_limit(limits: &Limits) -> (usize, Problem) {
    let budget = FdBudget::now();
    let (descriptors, affordable) = (budget.descriptors, budget.targets());
    let limit = limits.targets.get();
    let share = "and its user or container has the most";
    let by_memory = limits.affordable_targets();
    if by_memory < limit.min(affordable) {
        let cause = format!("the exporter's memory is enough for {by_memory} targets, {share}");
        return (by_memory, Problem::past_memory_limit(cause));
    }
    if limit <= affordable {
        return (
            limit,
            Problem::past_limit(
                "targets",
                format!("there are over {limit} targets, {share}"),
            ),
        );
    }
    let cause = format!(
        "the exporter's {descriptors} descriptors are enough for {affordable} targets, {share}"
    );
    (
        affordable,
        Problem::new(
            Reason::TooLarge,
            cause,
            "raise the exporter's hard limit on open files",
        ),
    )
}
