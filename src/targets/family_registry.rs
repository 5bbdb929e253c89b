//! Decides which name each family is served under. A name has one type and one help in a scrape,
//! whichever targets use it, so a family that clashes with an earlier one gets a suffix.
//!
//! The lock is taken only when a target's series change, and not for a read.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;

use crate::model::{Family, IdentityLabel, Interner, Kind, Problem, Reason, keyed_hash, names};
use crate::rules::RULE_ORIGIN;

/// Targets that hold the same families share one list of them.
static HELD: Interner<Vec<Arc<Family>>> = Interner::new();

#[derive(Default)]
pub struct FamilyRegistry {
    /// The names in the daemon's own tables. A program can share such a family, but not take its name.
    fixed: HashMap<String, &'static Family>,
    /// The labels that any `[[target]]` adds.
    added_labels: HashSet<String>,
    in_use: Mutex<InUse>,
    /// Counts the times that a family lost its last user.
    removals: AtomicU64,
}

#[derive(Default)]
struct InUse {
    /// Each family, with the number of targets that hold it.
    by_name: HashMap<String, (Arc<Family>, usize)>,
    /// The names that those families keep from others, such as `x_count`.
    reserved: HashSet<String>,
}

/// The families that one target holds.
#[derive(Default)]
pub struct HeldFamilies {
    pub families: Arc<Vec<Arc<Family>>>,
    /// The origins of the families whose names another target had. They keep their suffix when that
    /// target ends, since a series must not change its name.
    displaced: HashSet<String>,
}

/// Orders the families that want one name: the daemon's tables win, then programs' by kind and
/// original name, then those that had to be made legal, then rules'. The order in a region plays no part, so a restart swaps no two series.
pub type Rank<'a> = (u8, Kind, &'a str, &'a str);

pub fn rank(family: &Family) -> Rank<'_> {
    let class = match family.origin() {
        "" => 0,
        RULE_ORIGIN => 3,
        _ if family.illegal_published_name().is_some() => 2,
        _ => 1,
    };
    (class, family.kind(), family.origin(), family.name())
}

fn is_named_by_program(family: &Family) -> bool {
    !matches!(family.origin(), "" | RULE_ORIGIN)
}

impl FamilyRegistry {
    pub fn new(
        fixed: impl IntoIterator<Item = &'static Family>,
        added_labels: HashSet<String>,
    ) -> Self {
        let names =
            |family: &'static Family| family.reserved_names().map(move |name| (name, family));
        Self {
            fixed: fixed.into_iter().flat_map(names).collect(),
            added_labels,
            ..Self::default()
        }
    }

    /// Returns the daemon's own family for one that a program has published under the same name and kind.
    pub fn canonical<'a>(&self, family: &'a Family) -> &'a Family {
        let is_same = |ours: &&Family| (ours.name(), ours.kind()) == (family.name(), family.kind());
        let ours = self.fixed.get(family.name()).copied().filter(is_same);
        ours.filter(|_| family.is_as_published() && !names::is_reserved(family.name()))
            .unwrap_or(family)
    }

    /// Exchanges the families that a target holds for the `wanted` ones, in one step, so that no other
    /// target takes a name in between. Returns the family that each wanted one is served as.
    pub fn replace<'a>(
        &self,
        held: &mut HeldFamilies,
        wanted: impl Iterator<Item = &'a Family>,
        problems: &mut Vec<Problem>,
    ) -> BTreeMap<Rank<'a>, Arc<Family>> {
        let mut distinct = BTreeMap::new();
        for family in wanted {
            distinct.entry(rank(family)).or_insert(family);
        }
        let before = std::mem::take(held);
        let mut in_use = self.in_use.lock();
        let mut unused = in_use.release(&before.families);
        // Two targets may share a family, but two families of one target must stay apart.
        let mut taken = HashSet::new();
        let mut admitted = BTreeMap::new();
        for (rank, family) in distinct {
            let is_programs = is_named_by_program(family);
            let family = match is_programs && names::is_reserved(family.name()) {
                true => family.renamed(&format!("exported_{}", family.name())),
                false => family.clone(),
            };
            let mut candidate = family.clone();
            let mut is_displaced = before.displaced.contains(family.origin());
            let served = loop {
                let is_first_try = candidate.name() == family.name();
                let is_free = !candidate.reserved_names().any(|name| taken.contains(&name));
                if is_free && !(is_first_try && is_displaced) {
                    let is_fixed = candidate
                        .reserved_names()
                        .any(|it| self.fixed.contains_key(&it));
                    if !(is_programs && is_fixed)
                        && let Some(served) = in_use.admit(&candidate, &mut unused)
                    {
                        break served;
                    }
                    is_displaced |= is_first_try;
                }
                candidate = candidate.with_suffix();
            };
            taken.extend(served.reserved_names());
            if !is_programs && served.name() != family.name() {
                problems.push(clash(&family, &served));
            } else if is_displaced {
                held.displaced.insert(family.origin().into());
            }
            admitted.insert(rank, served);
        }
        self.note_removals(&unused);
        let addresses = Vec::from_iter(admitted.values().map(Arc::as_ptr));
        held.families = HELD.intern(
            keyed_hash(addresses),
            Arc::new(admitted.values().cloned().collect()),
        );
        admitted
    }

    pub fn release(&self, held: &mut HeldFamilies) {
        if !held.families.is_empty() {
            let mut in_use = self.in_use.lock();
            let unused = in_use.release(&std::mem::take(&mut held.families));
            self.note_removals(&unused);
        }
    }

    /// The lock must be held, so that no other target takes a name before its removal is counted.
    fn note_removals(&self, removed: &HashMap<String, Arc<Family>>) {
        if !removed.is_empty() {
            self.removals.fetch_add(1, SeqCst);
        }
    }

    /// While this stays the same, every family that was registered still is.
    pub fn removals(&self) -> u64 {
        self.removals.load(SeqCst)
    }

    pub fn are_registered(&self, families: &[Arc<Family>]) -> bool {
        let in_use = self.in_use.lock();
        families.iter().all(|family| {
            let entry = in_use.by_name.get(family.name());
            entry.is_some_and(|(registered, _)| Arc::ptr_eq(registered, family))
        })
    }

    /// Whether some target may have a label of this name.
    pub fn may_identify(&self, name: &str) -> bool {
        IdentityLabel::is_reserved(name) || self.added_labels.contains(name)
    }
}

impl InUse {
    /// Returns the shared family of that name and kind, or `None` if another has one of its names.
    /// An equal family in `unused` is taken back, so that snapshots which hold it stay valid.
    fn admit(
        &mut self,
        family: &Family,
        unused: &mut HashMap<String, Arc<Family>>,
    ) -> Option<Arc<Family>> {
        if let Some((shared, users)) = self.by_name.get_mut(family.name()) {
            if shared.kind() != family.kind() {
                return None;
            }
            *users += 1;
            return Some(Arc::clone(shared));
        }
        if (family.reserved_names()).any(|name| self.reserved.contains(&name)) {
            return None;
        }
        self.reserved.extend(family.reserved_names());
        let is_unchanged = unused.get(family.name()).is_some_and(|it| **it == *family);
        let shared = match is_unchanged {
            true => unused.remove(family.name())?,
            false => Arc::new(family.clone()),
        };
        self.by_name
            .insert(family.name().into(), (Arc::clone(&shared), 1));
        Some(shared)
    }

    /// Removes and returns those of `families` that no other target holds.
    fn release(&mut self, families: &[Arc<Family>]) -> HashMap<String, Arc<Family>> {
        let mut unused = HashMap::new();
        for family in families {
            match self.by_name.get_mut(family.name()) {
                Some((_, users @ 2..)) => *users -= 1,
                _ => {
                    let entry = self.by_name.remove_entry(family.name());
                    unused.extend(entry.map(|(name, (family, _))| (name, family)));
                    for name in family.reserved_names() {
                        self.reserved.remove(&name);
                    }
                }
            }
        }
        unused
    }
}

fn clash(wanted: &Family, given: &Family) -> Problem {
    let (wanted, given) = (wanted.full_name(), given.full_name());
    Problem::new(
        Reason::RuleConflict,
        format!(
            "after the rules, {wanted} clashes with another metric, so it is served as {given}"
        ),
        "choose another name in the rule or the field",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hold(
        registry: &FamilyRegistry,
        held: &mut HeldFamilies,
        families: &[(Kind, &str, &str)],
    ) -> Vec<String> {
        let family = |&(kind, name, origin)| Family::foreign(kind, name, "", origin);
        let families = Vec::from_iter(families.iter().map(family));
        let served = registry.replace(held, families.iter(), &mut Vec::new());
        families
            .iter()
            .map(|it| served[&rank(it)].full_name())
            .collect()
    }

    #[test]
    fn clashing_families_get_the_same_names_whatever_their_order() {
        let mut families = [
            (Kind::Gauge, "a", "A"),
            (Kind::Gauge, "a", "a"),
            (Kind::Counter, "a", "a/sec"),
            (Kind::Gauge, "a_total", "a total"),
        ];
        let names = |it: &[_]| hold(&Default::default(), &mut Default::default(), it);
        let forward = names(&families);
        families.reverse();
        let mut backward = names(&families);
        backward.reverse();
        assert_eq!(forward, backward);
        assert_eq!(forward[2], "a_total");
        assert_eq!(forward.iter().collect::<HashSet<_>>().len(), 4);
    }

    #[test]
    fn targets_share_a_name_only_if_the_kind_agrees_and_a_suffix_lasts() {
        let registry = &FamilyRegistry::default();
        let [mut first, mut second, mut third] = [(); 3].map(|()| HeldFamilies::default());
        hold(registry, &mut first, &[(Kind::Histogram, "a", "a")]);
        hold(registry, &mut second, &[(Kind::Histogram, "a", "A")]);
        assert!(Arc::ptr_eq(&first.families[0], &second.families[0]));
        let gauge = [(Kind::Gauge, "a_count", "a count")];
        let with_suffix = hold(registry, &mut third, &gauge);
        assert_ne!(with_suffix, ["a_count"]);
        registry.release(&mut first);
        registry.release(&mut second);
        assert_eq!(hold(registry, &mut third, &gauge), with_suffix);
        assert_eq!(hold(registry, &mut first, &gauge), ["a_count"]);
    }

    #[test]
    fn a_family_stays_registered_until_its_last_holder_drops_it() {
        let (registry, held) = (&FamilyRegistry::default(), &mut HeldFamilies::default());
        let [a, b] = ["a", "b"].map(|it| (Kind::Gauge, it, it));
        hold(registry, held, &[a]);
        let earlier = Arc::clone(&held.families);
        hold(registry, held, &[a, b]);
        assert!(registry.are_registered(&earlier) && registry.removals() == 0);
        hold(registry, held, &[b]);
        assert!(!registry.are_registered(&earlier) && registry.removals() == 1);
    }
}
