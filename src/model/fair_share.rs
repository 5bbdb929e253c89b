//! Decides which targets give way when they want more of something than a limit allows.
//!
//! Users take turns, and so do the groups of one user, so that whoever has the least is served
//! next. What is refused is thus always the greediest's. `limits.targets` and `limits.series` both
//! work this way.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;

use super::{TargetInfo, names};

/// How much one target wants.
#[derive(Clone, Copy, PartialEq)]
pub struct Claim {
    user: Option<u32>,
    /// Stands for its container or unit, or else for its name, since pods often share one uid.
    group: u64,
    cost: usize,
}

impl Claim {
    pub fn new(info: &TargetInfo, cost: usize) -> Self {
        let placement = &info.placement;
        let group = placement.container_id.as_ref().or(placement.unit.as_ref());
        Self {
            user: info.uid,
            group: names::stable_hash([group.unwrap_or(&info.name).as_str()]),
            cost,
        }
    }
}

/// The claims on one limit. Between equal claims, the lower key wins.
pub struct FairShare<K> {
    limit: usize,
    claims: BTreeMap<K, Claim>,
    refused: BTreeSet<K>,
    total: usize,
    /// How much the claims have grown since the last decision. `None` if none has changed.
    growth: Option<usize>,
}

impl<K: Ord + Clone> FairShare<K> {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            claims: BTreeMap::new(),
            refused: BTreeSet::new(),
            total: 0,
            growth: None,
        }
    }

    /// Returns whether that is a change.
    pub fn set_limit(&mut self, limit: usize) -> bool {
        let is_change = limit != self.limit;
        if is_change {
            self.limit = limit;
            self.growth.get_or_insert(0);
        }
        is_change
    }

    /// A new claim counts as granted until the next call of [`decide`](Self::decide).
    pub fn claim(&mut self, key: &K, claim: Claim) {
        let before = self.claims.insert(key.clone(), claim);
        if before != Some(claim) {
            let cost_before = before.map_or(0, |it| it.cost);
            self.total = self.total - cost_before + claim.cost;
            *self.growth.get_or_insert(0) += claim.cost.saturating_sub(cost_before);
        }
    }

    pub fn withdraw(&mut self, key: &K) {
        if let Some(claim) = self.claims.remove(key) {
            self.total -= claim.cost;
            self.refused.remove(key);
            self.growth.get_or_insert(0);
        }
    }

    pub fn is_refused(&self, key: &K) -> bool {
        self.refused.contains(key)
    }

    /// Whether so much was claimed since the last decision that the next one should not wait.
    pub fn is_decision_urgent(&self) -> bool {
        self.growth.is_some_and(|it| it > self.limit / 8)
    }

    /// Applies the limit, and returns the keys that were granted and are now refused, or the reverse.
    pub fn decide(&mut self) -> Vec<K> {
        if self.growth.take().is_none() {
            return Vec::new();
        }
        let before = std::mem::take(&mut self.refused);
        if self.total > self.limit {
            let mut order = Vec::from_iter(&self.claims);
            order.sort_by_key(|(_, claim)| claim.cost);
            take_turns(&mut order, |it| (it.user, it.group));
            take_turns(&mut order, |it| it.user);
            let mut left = self.limit;
            for (key, claim) in order {
                if claim.cost <= left {
                    left -= claim.cost;
                } else {
                    self.refused.insert(key.clone());
                }
            }
        }
        before
            .symmetric_difference(&self.refused)
            .cloned()
            .collect()
    }
}

/// Sorts claims by how much their owner would hold with each and with the owner's earlier ones.
fn take_turns<K, O: Eq + Hash>(order: &mut Vec<(&K, &Claim)>, owner: impl Fn(&Claim) -> O) {
    let (mut held, mut levels) = (HashMap::new(), Vec::with_capacity(order.len()));
    for (key, claim) in order.drain(..) {
        let held: &mut usize = held.entry(owner(claim)).or_default();
        *held += claim.cost;
        levels.push((*held, (key, claim)));
    }
    levels.sort_by_key(|&(level, _)| level);
    order.extend(levels.into_iter().map(|(_, it)| it));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each claim is a user, a group and a cost. Its key is its position.
    fn share(claims: &[(u32, u64, usize)], limit: usize) -> FairShare<usize> {
        let mut share = FairShare::new(limit);
        for (key, &(user, group, cost)) in claims.iter().enumerate() {
            let user = Some(user);
            share.claim(&key, Claim { user, group, cost });
        }
        share
    }

    #[test]
    fn the_greediest_gives_way_however_early_it_came() {
        let many_groups_of_one_user = [(1, 1, 1), (1, 2, 1), (1, 3, 1), (1, 4, 1), (2, 1, 1)];
        assert_eq!(share(&many_groups_of_one_user, 3).decide(), [2, 3]);
        let one_group_of_many = [(1, 1, 1), (1, 1, 1), (1, 1, 1), (1, 2, 1)];
        assert_eq!(share(&one_group_of_many, 2).decide(), [1, 2]);
        let one_large_target = [(1, 1, 90), (1, 1, 10), (2, 1, 30), (3, 1, 30)];
        assert_eq!(share(&one_large_target, 100).decide(), [0]);
    }

    #[test]
    fn a_decision_reports_only_what_it_changes() {
        let mut share = share(&[(1, 1, 5), (2, 1, 4), (3, 1, 3)], 8);
        assert_eq!(share.decide(), [0]);
        assert_eq!(share.decide(), [0; 0]);
        share.withdraw(&1);
        assert_eq!((share.decide(), share.is_refused(&0)), (vec![0], false));
        share.set_limit(2);
        assert_eq!(share.decide(), [0, 2]);
    }
}
