//! `limits.targets`. A refused target keeps its name, for `list`, and is not read. A refused process
//! also gives up its descriptors.

use std::collections::BTreeMap;

use super::process_scanner::ProcessScanner;
use super::{Change, DiscoveredTarget, Location, TargetKey};
use crate::model::{Claim, Limits, Problem, Reason};
use crate::os::FdBudget;

#[derive(Default)]
pub struct TargetLimit {
    /// With whether each is refused. Of a refused process only the subject is left.
    targets: BTreeMap<TargetKey, (DiscoveredTarget, bool)>,
    limit: usize,
}

impl TargetLimit {
    pub fn is_empty(&self) -> bool {
        self.targets.is_empty()
    }

    /// Notes the changes from `new` on, and amends all so that no more targets than the limit are
    /// open.
    pub fn enforce(
        &mut self,
        limits: &Limits,
        processes: &mut ProcessScanner,
        changes: &mut Vec<Change>,
        new: usize,
    ) {
        let (limit, refusal) = effective(limits);
        let mut has_news = changes[new..]
            .iter()
            .fold(limit != self.limit, |news, it| self.note(it) || news);
        if std::mem::replace(&mut self.limit, limit) != limit {
            let refused_ones = self.targets.iter().filter(|(_, it)| it.1);
            changes.extend(
                refused_ones.map(|(key, it)| {
                    Change::Found(key.clone(), Box::new(refused(&it.0, &refusal)))
                }),
            );
        }
        // One that is admitted may turn out to have gone, and so free its place again.
        while has_news && (self.targets.len() > limit || self.targets.values().any(|it| it.1)) {
            let count = self.targets.len();
            for pid in self.fair_share(&refusal, processes, changes) {
                let before = changes.len();
                processes.admit(pid, changes);
                changes[before..].iter().for_each(|it| _ = self.note(it));
            }
            has_news = self.targets.len() < count;
        }
        for change in changes {
            if let Change::Found(key, discovered) = change
                && !discovered.is_refused
                && self.targets.get(key).is_some_and(|it| it.1)
            {
                **discovered = refused(discovered, &refusal);
            }
        }
    }

    /// True if a target has come or gone.
    fn note(&mut self, change: &Change) -> bool {
        match change {
            Change::Gone(key) => self.targets.remove(key).is_some(),
            Change::Found(_, discovered) if discovered.is_refused => false,
            // A file that nobody writes has no series, and makes room for those that do.
            Change::Found(key, discovered) if discovered.is_stale => {
                self.targets
                    .insert(key.clone(), (DiscoveredTarget::clone(discovered), false));
                true
            }
            Change::Found(key, discovered) => {
                let is_refused = self.targets.get(key).is_some_and(|it| it.1);
                let before = self.targets.insert(
                    key.clone(),
                    (DiscoveredTarget::clone(discovered), is_refused),
                );
                before.is_none_or(|(before, _)| before.is_stale)
            }
        }
    }

    /// Returns the processes that are no longer refused.
    fn fair_share(
        &mut self,
        refusal: &Problem,
        processes: &mut ProcessScanner,
        changes: &mut Vec<Change>,
    ) -> Vec<u32> {
        let claim =
            |(it, _): &(DiscoveredTarget, _)| Claim::new(&it.info, usize::from(!it.is_stale));
        let granted = Claim::fair_share(
            &Vec::from_iter(self.targets.values().map(claim)),
            self.limit,
        );
        let mut admitted = Vec::new();
        for ((key, (discovered, is_refused)), is_granted) in self.targets.iter_mut().zip(granted) {
            if std::mem::replace(is_refused, !is_granted) != is_granted {
                continue;
            }
            let news = match (&key.place, is_granted) {
                (&Location::Process(pid), true) => {
                    admitted.push(pid);
                    continue;
                }
                (&Location::Process(pid), false) => {
                    processes.refuse(pid);
                    *discovered = refused(discovered, refusal);
                    discovered.clone()
                }
                (_, true) => discovered.clone(),
                (_, false) => refused(discovered, refusal),
            };
            changes.push(Change::Found(key.clone(), Box::new(news)));
        }
        admitted
    }
}

fn refused(discovered: &DiscoveredTarget, refusal: &Problem) -> DiscoveredTarget {
    DiscoveredTarget {
        info: discovered.info.clone(),
        problems: vec![refusal.clone()],
        is_refused: true,
        ..DiscoveredTarget::default()
    }
}

/// The limit, and what to say past it.
fn effective(limits: &Limits) -> (usize, Problem) {
    let budget = FdBudget::now();
    let (descriptors, affordable) = (budget.descriptors, budget.targets());
    let limit = limits.targets.get();
    let share = "and its user or container has the most";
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
            "raise its hard limit on open files",
        ),
    )
}
