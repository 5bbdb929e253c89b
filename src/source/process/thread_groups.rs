//! Adds up threads and their CPU time by group, from one walk of the threads to the next.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// This many groups have a name. A JVM's own threads take about twenty.
const MAX_GROUPS: usize = 48;
pub const OTHER: &str = "other";
/// A group that comes from a name which the kernel has cut is at least this long.
const SHORTEST_CUT_NAME: usize = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    pub name: Arc<str>,
    pub threads: u64,
    pub cpu_millis: u64,
}

/// One thread in one walk.
pub struct Sighting {
    pub group: Option<Arc<str>>,
    /// The CPU time that it has used since the last walk, or else since its start.
    pub new_millis: u64,
}

#[derive(Default)]
pub struct ThreadGroups {
    /// They are sorted by name. A group stays without threads until its place is needed.
    pub groups: Vec<Group>,
    /// The process's CPU time that has been given to some group.
    assigned_millis: u64,
}

/// A group's state after a walk, and the CPU time that the walk adds.
#[derive(Default)]
struct Candidate {
    threads: u64,
    old_millis: Option<u64>,
    new_millis: u64,
}

impl ThreadGroups {
    /// `process_millis` was read before the threads. Returns whether the list of names has changed.
    pub fn add_walk(
        &mut self,
        threads: impl IntoIterator<Item = Sighting>,
        process_millis: u64,
    ) -> bool {
        let mut candidates = BTreeMap::<Arc<str>, Candidate>::new();
        for group in &self.groups {
            candidates
                .entry(Arc::clone(&group.name))
                .or_default()
                .old_millis = Some(group.cpu_millis);
        }
        let mut other = candidates.remove(OTHER).unwrap_or_default();
        for Sighting { group, new_millis } in threads {
            let candidate = match group.filter(|it| **it != *OTHER) {
                Some(name) => candidates.entry(name).or_default(),
                None => &mut other,
            };
            candidate.threads += 1;
            candidate.new_millis += new_millis;
            self.assigned_millis += new_millis;
        }
        // The rest is of threads that have ended since the last walk, and whose groups nobody can tell.
        let rest = process_millis.saturating_sub(self.assigned_millis);
        self.assigned_millis += rest;
        other.new_millis += rest;

        let mut candidates = Vec::from_iter(candidates);
        follow_completed_names(&mut candidates);
        candidates.sort_by_key(|(_, it)| Reverse(it.weight()));
        for (_, left_out) in candidates.drain(MAX_GROUPS.min(candidates.len())..) {
            other.threads += left_out.threads;
            other.new_millis += left_out.new_millis;
        }
        if other.weight() > 0 || other.old_millis.is_some() {
            candidates.push((OTHER.into(), other));
        }
        candidates.sort_by(|a, b| a.0.cmp(&b.0));
        let has_changed = !candidates
            .iter()
            .map(|it| &it.0)
            .eq(self.groups.iter().map(|it| &it.name));
        let groups = candidates.iter().map(|(name, it)| Group {
            name: Arc::clone(name),
            threads: it.threads,
            cpu_millis: it.old_millis.unwrap_or(0) + it.new_millis,
        });
        self.groups = groups.collect();
        has_changed
    }
}

impl Candidate {
    /// A leaking or spinning pool gets a name however late it comes. A group that has one counts
    /// double, so that two of a like size do not take turns.
    fn weight(&self) -> u64 {
        (100 * self.threads + self.new_millis) << u32::from(self.old_millis.is_some())
    }
}

/// When full names become readable, a group that went by a cut name goes on under the full one.
/// `candidates` are sorted by name.
fn follow_completed_names(candidates: &mut Vec<(Arc<str>, Candidate)>) {
    candidates.dedup_by(|full, cut| {
        let is_completion = cut.1.threads == 0
            && full.1.old_millis.is_none()
            && cut.0.len() >= SHORTEST_CUT_NAME
            && full.0.starts_with(&*cut.0);
        if is_completion {
            full.1.old_millis = cut.1.old_millis;
            std::mem::swap(full, cut);
        }
        is_completion
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn walk(
        groups: &mut ThreadGroups,
        threads: &[(&str, u64)],
        process_millis: u64,
    ) -> Vec<(String, u64, u64)> {
        let sightings = threads.iter().map(|&(name, new_millis)| Sighting {
            group: (!name.is_empty()).then(|| name.into()),
            new_millis,
        });
        groups.add_walk(sightings, process_millis);
        groups
            .groups
            .iter()
            .map(|it| (it.name.to_string(), it.threads, it.cpu_millis))
            .collect()
    }

    fn group(name: &str, threads: u64, millis: u64) -> (String, u64, u64) {
        (name.into(), threads, millis)
    }

    #[test]
    fn a_total_stays_when_its_threads_end_and_all_add_up_to_the_processs() {
        let groups = &mut ThreadGroups::default();
        let first = walk(
            groups,
            &[("main", 50), ("worker", 100), ("worker", 200)],
            350,
        );
        assert_eq!(first, [group("main", 1, 50), group("worker", 2, 300)]);
        let second = walk(groups, &[("main", 10), ("", 5)], 400);
        assert_eq!(
            second,
            [
                group("main", 1, 60),
                group("other", 1, 40),
                group("worker", 0, 300)
            ]
        );
    }

    #[test]
    fn time_that_was_used_during_a_walk_is_not_counted_again_by_the_next() {
        let groups = &mut ThreadGroups::default();
        walk(groups, &[("worker", 130)], 100);
        assert_eq!(
            walk(groups, &[("worker", 70)], 200),
            [group("worker", 1, 200)]
        );
    }

    #[test]
    fn a_pool_that_comes_late_takes_a_name_and_other_does_not_jump() {
        let names = Vec::from_iter((0..60).map(|it| format!("idle{it:02}")));
        let mut threads = Vec::from_iter(names.iter().map(|it| (it.as_str(), 1000)));
        let groups = &mut ThreadGroups::default();
        let before = walk(groups, &threads, 60_000);
        assert_eq!(before[MAX_GROUPS..], [group("other", 12, 12_000)]);

        threads.iter_mut().for_each(|it| it.1 = 0);
        assert_eq!(walk(groups, &threads, 60_000), before);
        threads.extend([("leak", 0); 3].into_iter().chain([("spin", 900)]));
        let after = walk(groups, &threads, 60_900);
        let expected = [
            group("leak", 3, 0),
            group("other", 14, 12_000),
            group("spin", 1, 900),
        ];
        assert_eq!(after[MAX_GROUPS - 2..], expected);
    }

    #[test]
    fn a_cut_name_gives_way_to_the_full_one() {
        let groups = &mut ThreadGroups::default();
        walk(groups, &[("C2 CompilerThre", 70), ("job", 1)], 71);
        let after = walk(groups, &[("C2 CompilerThread", 5), ("job-retry", 0)], 76);
        assert_eq!(
            after,
            [
                group("C2 CompilerThread", 1, 75),
                group("job", 0, 1),
                group("job-retry", 1, 0)
            ]
        );
    }
}
