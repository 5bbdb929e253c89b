//! The targets that there are now, and their shares of `limits.series`.

use std::collections::BTreeMap;
use std::time::Instant;

use super::Commons;
use super::target::Target;
use crate::discovery::{Change, TargetKey};
use crate::model::{Claim, Matches, TargetSnapshot};

pub struct TargetRegistry {
    pub targets: BTreeMap<TargetKey, Target>,
    pub commons: Commons,
    /// The lines of the targets that have come since the last rationing.
    unrationed: usize,
    was_over: bool,
}

impl TargetRegistry {
    pub fn new(commons: Commons) -> Self {
        Self {
            targets: BTreeMap::new(),
            commons,
            unrationed: 0,
            was_over: false,
        }
    }

    pub fn tally(&self) -> Matches {
        let mut matches = Matches {
            targets: vec![0; self.commons.collect_config.targets.len()],
            rules: vec![0; self.commons.collect_config.rules.len()],
        };
        self.targets
            .values()
            .for_each(|target| target.count(&mut matches));
        matches
    }

    /// Returns the targets that were found.
    pub fn absorb(&mut self, changes: impl IntoIterator<Item = Change>) -> Vec<TargetKey> {
        let mut found = Vec::new();
        for change in changes {
            match change {
                Change::Gone(key) => {
                    if let Some(mut target) = self.targets.remove(&key) {
                        target.retire(&mut self.commons);
                    }
                }
                Change::Found(key, discovered) => {
                    self.targets
                        .entry(key.clone())
                        .or_default()
                        .update(*discovered, &self.commons);
                    found.push(key);
                }
            }
        }
        found
    }

    /// A first read names each target: after the dead have left their slots, oldest first.
    pub fn name(&mut self, mut keys: Vec<TargetKey>) {
        keys.sort();
        for key in keys {
            let Some(target) = self.targets.get_mut(&key) else {
                continue;
            };
            match target.read(&mut self.commons) {
                Some(_) => self.unrationed += target.claim(),
                None => drop(self.targets.remove(&key)),
            }
            if self.unrationed > self.commons.family_registry.limits.series.get() / 8 {
                self.fair_share();
            }
        }
    }

    /// Those that were slow last time come last, so that the deadline hits them first.
    pub fn read_all(&mut self, deadline: Option<Instant>) -> Vec<TargetSnapshot> {
        let mut snapshots = Vec::from_iter(self.targets.values().map(|_| None));
        let mut order: Vec<_> = self.targets.values_mut().zip(&mut snapshots).collect();
        order.sort_by_key(|(target, _)| target.slowness());
        for (target, snapshot) in order {
            *snapshot = match deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                true => Some(target.skip(&mut self.commons)),
                false => target.read(&mut self.commons),
            };
        }
        self.drop_ended(&mut snapshots);
        self.amend(snapshots)
    }

    /// Reads one target alone. `None` if none is served under that ID.
    pub fn read_one(&mut self, id: &str) -> Option<TargetSnapshot> {
        let (key, target) = self
            .targets
            .iter_mut()
            .find(|(_, it)| it.id() == Some(id))?;
        let (key, before) = (key.clone(), target.claim());
        let mut snapshot = target.read(&mut self.commons);
        if snapshot.is_some() && target.claim() != before && !self.fair_share().is_empty() {
            snapshot = self.targets.get_mut(&key)?.read(&mut self.commons);
        }
        if snapshot.is_none() {
            self.targets.remove(&key);
        }
        snapshot.filter(|it| it.state.is_served() && it.identity.id == id)
    }

    /// Rations, and reads again those whose standing that changes. There is one for each target.
    fn amend(&mut self, mut snapshots: Vec<Option<TargetSnapshot>>) -> Vec<TargetSnapshot> {
        // One that is let in may have grown, and have to leave again.
        for _ in 0..2 {
            let changed = self.fair_share();
            if changed.is_empty() {
                break;
            }
            let places = self.targets.values_mut().zip(&mut snapshots).enumerate();
            for (_, (target, snapshot)) in
                places.filter(|(position, _)| changed.binary_search(position).is_ok())
            {
                *snapshot = target.read(&mut self.commons);
            }
            self.drop_ended(&mut snapshots);
        }
        snapshots.into_iter().flatten().collect()
    }

    fn drop_ended(&mut self, snapshots: &mut Vec<Option<TargetSnapshot>>) {
        let mut are_alive = snapshots.iter().map(Option::is_some);
        self.targets.retain(|_, _| are_alive.next() == Some(true));
        snapshots.retain(Option::is_some);
    }

    /// Enforces `limits.series`. Returns the positions of the targets whose standing has changed.
    pub fn fair_share(&mut self) -> Vec<usize> {
        let limit = self.commons.family_registry.limits.series.get();
        let is_over = self.targets.values().map(Target::claim).sum::<usize>() > limit;
        self.unrationed = 0;
        if !std::mem::replace(&mut self.was_over, is_over) && !is_over {
            return Vec::new();
        }
        let claims = self
            .targets
            .values()
            .map(|it| Claim::new(it.info(), it.claim()));
        let granted = Claim::fair_share(&Vec::from_iter(claims), limit);
        let targets = self.targets.values_mut().zip(granted).enumerate();
        let changed = targets.filter_map(|(position, (target, is_granted))| {
            target
                .grant(is_granted, &mut self.commons)
                .then_some(position)
        });
        changed.collect()
    }
}
