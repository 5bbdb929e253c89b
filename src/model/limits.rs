//! `[limits]`, and who gives way when a total is reached.

use std::collections::HashMap;
use std::hash::Hash;
use std::num::NonZeroUsize;

use serde::Deserialize;

use super::{Problem, Reason, TargetInfo, names};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Limits {
    pub targets: NonZeroUsize,
    pub region_bytes: NonZeroUsize,
    pub series_per_target: NonZeroUsize,
    pub series: NonZeroUsize,
    pub label_length: NonZeroUsize,
}

impl Default for Limits {
    fn default() -> Self {
        let limit = |number| NonZeroUsize::new(number).unwrap_or(NonZeroUsize::MAX);
        Self {
            targets: limit(10_000),
            // Twice the largest region that a JVM can be told to make.
            region_bytes: limit(8 << 20),
            series_per_target: limit(100_000),
            series: limit(2_000_000),
            label_length: limit(2048),
        }
    }
}

impl Limits {
    pub fn check_region(&self, bytes: usize) -> Result<(), Problem> {
        let limit = self.region_bytes;
        match bytes <= limit.get() {
            true => Ok(()),
            false => Err(Problem::past_limit(
                "region_bytes",
                format!(
                    "offset 0 (0x0): the header claims {bytes} bytes, and the limit is {limit}"
                ),
            )),
        }
    }
}

impl Problem {
    /// `key` is one of `[limits]`.
    pub fn past_limit(key: &str, cause: String) -> Self {
        let remedy = format!("raise limits.{key}, or have the programs publish less");
        Self::new(Reason::TooLarge, cause, remedy)
    }
}

/// What one target wants of a total.
pub struct Claim {
    user: Option<u32>,
    /// Its container or unit, or else its name: pods often share one uid.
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

    /// Which claims are granted. They come oldest first.
    ///
    /// Users take turns, and so do the groups of one user, so that whoever has the least is served
    /// next. What is refused is thus always the greediest's.
    pub fn fair_share(claims: &[Self], total: usize) -> Vec<bool> {
        let mut order: Vec<_> = (0..claims.len()).collect();
        order.sort_by_key(|&index| claims[index].cost);
        take_turns(&mut order, claims, |it| (it.user, it.group));
        take_turns(&mut order, claims, |it| it.user);
        let (mut granted, mut left) = (vec![false; claims.len()], total);
        for index in order {
            if let Some(rest) = left.checked_sub(claims[index].cost) {
                (granted[index], left) = (true, rest);
            }
        }
        granted
    }
}

/// Sorts by what a claim's owner would hold with it and the owner's earlier ones.
fn take_turns<K: Eq + Hash>(order: &mut [usize], claims: &[Claim], owner: impl Fn(&Claim) -> K) {
    let (mut held, mut levels) = (HashMap::new(), vec![0; claims.len()]);
    for &index in &*order {
        let held: &mut usize = held.entry(owner(&claims[index])).or_default();
        *held += claims[index].cost;
        levels[index] = *held;
    }
    order.sort_by_key(|&index| levels[index]);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn granted(claims: &[(u32, u64, usize)], total: usize) -> Vec<usize> {
        let claim = |&(user, group, cost)| Claim {
            user: Some(user),
            group,
            cost,
        };
        let granted = Claim::fair_share(&Vec::from_iter(claims.iter().map(claim)), total);
        (0..claims.len()).filter(|&index| granted[index]).collect()
    }

    #[test]
    fn the_greediest_gives_way_however_early_it_came() {
        let many_groups_of_one_user = [(1, 1, 1), (1, 2, 1), (1, 3, 1), (1, 4, 1), (2, 1, 1)];
        assert_eq!(granted(&many_groups_of_one_user, 3), [0, 1, 4]);
        let one_group_of_many = [(1, 1, 1), (1, 1, 1), (1, 1, 1), (1, 2, 1)];
        assert_eq!(granted(&one_group_of_many, 2), [0, 3]);
        let one_large_target = [(1, 1, 90), (1, 1, 10), (2, 1, 30), (3, 1, 30)];
        assert_eq!(granted(&one_large_target, 100), [1, 2, 3]);
    }
}
