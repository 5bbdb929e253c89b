//! Decides which targets give way when they want more of something than a limit allows.
//!
//! Users take turns, and so do the groups of one user, so that whoever has the least is served
//! next. What is refused is thus always the greediest's. `limits.targets` works this way, and so do
//! `limits.series` and `limits.memory` together. With several limits, a claim's size is the largest
//! share that it wants of any of them.

use std::array::from_fn;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use super::{TargetInfo, names};

/// How much one target wants under each of `N` limits.
#[derive(Clone, Copy, PartialEq)]
pub struct Claim<const N: usize> {
    user: Option<u32>,
    /// Stands for its container or unit, or else for its name, since pods often share one uid.
    group: u64,
    costs: [usize; N],
}

impl<const N: usize> Claim<N> {
    pub fn new(info: &TargetInfo, costs: [usize; N]) -> Self {
        let placement = &info.placement;
        let group = placement.container_id.as_ref().or(placement.unit.as_ref());
        Self {
            user: info.uid,
            group: names::stable_hash([group.unwrap_or(&info.name).as_str()]),
            costs,
        }
    }

    #[must_use]
    pub fn with_costs(self, costs: [usize; N]) -> Self {
        Self { costs, ..self }
    }
}

/// The claims on `N` limits. Between equal claims, the lower key wins.
pub struct FairShare<K, const N: usize> {
    limits: [usize; N],
    claims: BTreeMap<K, Claim<N>>,
    /// Each refused key, with the index of the limit that had no room for it.
    refused: BTreeMap<K, usize>,
    /// The largest shares that the claims have grown by since the last decision, added up. It is
    /// `None` if nothing has changed.
    growth: Option<f64>,
    totals: [usize; N],
}

impl<K: Ord + Clone, const N: usize> FairShare<K, N> {
    pub fn new(limits: [usize; N]) -> Self {
        Self {
            limits,
            claims: BTreeMap::new(),
            refused: BTreeMap::new(),
            growth: None,
            totals: [0; N],
        }
    }

    /// Returns whether that is a change.
    pub fn set_limits(&mut self, limits: [usize; N]) -> bool {
        let is_change = limits != self.limits;
        if is_change {
            self.limits = limits;
            self.growth.get_or_insert(0.0);
        }
        is_change
    }

    /// A new claim counts as granted until the next call of [`decide`](Self::decide).
    pub fn claim(&mut self, key: &K, claim: Claim<N>) {
        let before = self.claims.insert(key.clone(), claim);
        if before != Some(claim) {
            let before = before.map_or([0; N], |it| it.costs);
            self.totals = from_fn(|it| self.totals[it] - before[it] + claim.costs[it]);
            let growth =
                self.largest_share(from_fn(|it| claim.costs[it].saturating_sub(before[it])));
            *self.growth.get_or_insert(0.0) += growth;
        }
    }

    pub fn withdraw(&mut self, key: &K) {
        if let Some(claim) = self.claims.remove(key) {
            self.totals = from_fn(|it| self.totals[it] - claim.costs[it]);
            self.refused.remove(key);
            self.growth.get_or_insert(0.0);
        }
    }

    /// If the key is refused, returns the index of the limit that has no room for it.
    pub fn refusal(&self, key: &K) -> Option<usize> {
        self.refused.get(key).copied()
    }

    pub fn refused_keys(&self) -> Vec<K> {
        self.refused.keys().cloned().collect()
    }

    /// For each limit, how much of it is granted, and how many claims it has refused.
    pub fn usage(&self) -> [(usize, usize); N] {
        let mut usage = self.totals.map(|total| (total, 0));
        for (key, &limit) in &self.refused {
            usage[limit].1 += 1;
            for (usage, cost) in usage.iter_mut().zip(self.claims[key].costs) {
                usage.0 -= cost;
            }
        }
        usage
    }

    /// Whether so much was claimed since the last decision that the next one should not wait.
    pub fn is_decision_urgent(&self) -> bool {
        self.growth.is_some_and(|it| it > 0.125)
    }

    /// Applies the limits, and returns the keys that were granted and are now refused, or the reverse.
    pub fn decide(&mut self) -> Vec<K> {
        if self.growth.take().is_none() {
            return Vec::new();
        }
        let before = std::mem::take(&mut self.refused);
        if self.largest_share(self.totals) > 1.0 {
            let sized =
                |(key, claim): (_, &Claim<N>)| (key, *claim, self.largest_share(claim.costs));
            let mut order = Vec::from_iter(self.claims.iter().map(sized));
            order.sort_by(|a, b| a.2.total_cmp(&b.2));
            take_turns(&mut order, |it| (it.user, it.group));
            take_turns(&mut order, |it| it.user);
            let mut left = self.limits;
            for (key, claim, _) in order {
                match (0..N).find(|&it| claim.costs[it] > left[it]) {
                    Some(limit) => drop(self.refused.insert(key.clone(), limit)),
                    None => left = from_fn(|it| left[it] - claim.costs[it]),
                }
            }
        }
        let admitted = before.keys().filter(|it| !self.refused.contains_key(it));
        let refused = self.refused.keys().filter(|it| !before.contains_key(it));
        // The refused come first, so that their memory is free before the others take it.
        refused.chain(admitted).cloned().collect()
    }

    fn largest_share(&self, costs: [usize; N]) -> f64 {
        let shares = (0..N).map(|it| costs[it] as f64 / self.limits[it] as f64);
        shares.fold(0.0, f64::max)
    }
}

/// Sorts claims by the share that their owner would hold with each and with the owner's earlier ones.
fn take_turns<K, O: Eq + Hash, const N: usize>(
    order: &mut Vec<(K, Claim<N>, f64)>,
    owner: impl Fn(&Claim<N>) -> O,
) {
    let (mut held, mut levels) = (HashMap::new(), Vec::with_capacity(order.len()));
    for entry in order.drain(..) {
        let held: &mut f64 = held.entry(owner(&entry.1)).or_default();
        *held += entry.2;
        levels.push((*held, entry));
    }
    levels.sort_by(|a, b| a.0.total_cmp(&b.0));
    order.extend(levels.into_iter().map(|(_, it)| it));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each claim is a user, a group and a cost. Its key is its position.
    fn share(claims: &[(u32, u64, usize)], limit: usize) -> FairShare<usize, 1> {
        let mut share = FairShare::new([limit]);
        for (key, &(user, group, cost)) in claims.iter().enumerate() {
            let user = Some(user);
            share.claim(
                &key,
                Claim {
                    user,
                    group,
                    costs: [cost],
                },
            );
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
    fn with_two_limits_the_largest_share_of_either_gives_way_and_frees_both() {
        let mut share = FairShare::new([100, 100]);
        for (key, costs) in [[10, 80], [45, 10], [45, 30]].into_iter().enumerate() {
            share.claim(
                &key,
                Claim {
                    user: Some(key as u32),
                    group: 0,
                    costs,
                },
            );
        }
        assert_eq!((share.decide(), share.refusal(&0)), (vec![0], Some(1)));
        assert_eq!(share.usage(), [(90, 0), (40, 1)]);
    }

    #[test]
    fn a_decision_reports_only_what_it_changes() {
        let mut share = share(&[(1, 1, 5), (2, 1, 4), (3, 1, 3)], 8);
        assert_eq!(share.decide(), [0]);
        assert_eq!(share.decide(), [0; 0]);
        share.withdraw(&1);
        assert_eq!((share.decide(), share.refusal(&0)), (vec![0], None));
        share.set_limits([2]);
        assert_eq!(share.decide(), [0, 2]);
    }
}
