//! Gives each target labels and an ID that no other has, and that outlive its restart.
//!
//! Targets that would have the same ID are twins, and a slot tells them apart. A new one takes the free
//! slot whose last holder was started most like it, or else the lowest free number.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use super::label_settings::{LabelSettings, SLOT_MARK};
use crate::discovery::TargetKey;
use crate::model::{Identity, LaunchDigest, TargetInfo, label};
use crate::os::clock;

/// How long the last holder of a free slot is remembered, and for how many slots.
const KEEP_VACANT_FOR: Duration = Duration::from_secs(3600);
const MAX_VACANT: usize = 256;
/// In an overlapping restart, the new process starts at most this long before the old one ends.
const MAX_OVERLAP: Duration = Duration::from_secs(600);

pub struct TargetIds {
    settings: LabelSettings,
    /// For each ID without its slot, who holds each slot. Slot 0 has no label.
    slots: HashMap<String, BTreeMap<usize, Holder>>,
    /// The slots that twins have left, oldest first.
    vacant: Vec<Vacancy>,
    /// While this count stands still, every ID has stayed with its holder.
    pub releases: u64,
    /// Whether a target was moved to another slot since this was last cleared.
    pub has_moved_a_target: bool,
}

struct Holder {
    key: TargetKey,
    launch: LaunchDigest,
    since: Instant,
}

struct Vacancy {
    stem: String,
    slot: usize,
    launch: LaunchDigest,
    since: Instant,
}

impl TargetIds {
    pub fn new(settings: &LabelSettings) -> Self {
        Self {
            settings: settings.clone(),
            slots: HashMap::new(),
            vacant: Vec::new(),
            releases: 0,
            has_moved_a_target: false,
        }
    }

    /// A target keeps the slot of its `previous` identity unless its name has changed.
    pub fn assign(
        &mut self,
        key: &TargetKey,
        info: TargetInfo,
        previous: Option<&Identity>,
    ) -> Identity {
        let stem = self.settings.id_stem(&info);
        let kept = previous.filter(|it| split(&it.id).0 == stem);
        let slot = kept
            .and_then(|it| self.slot_of(key, it))
            .unwrap_or_else(|| {
                if let Some(previous) = previous {
                    self.release(key, previous);
                }
                self.take_slot(&stem, key, &info)
            });
        let id = match slot {
            0 => stem,
            _ => format!("{stem}{SLOT_MARK}{slot}"),
        };
        let mut labels = self.settings.labels(&id, &info);
        labels.extend((slot > 0).then(|| label("slot", slot.to_string())));
        Identity::new(id, labels, info)
    }

    /// The slot that a target holds, which is another than in `identity` if it was moved.
    fn slot_of(&self, key: &TargetKey, identity: &Identity) -> Option<usize> {
        let (stem, slot) = split(&identity.id);
        let holders = self.slots.get(stem)?;
        let mut candidates = holders.get_key_value(&slot).into_iter().chain(holders);
        Some(*candidates.find(|it| it.1.key == *key)?.0)
    }

    fn take_slot(&mut self, stem: &str, key: &TargetKey, info: &TargetInfo) -> usize {
        self.vacant
            .retain(|it| clock::since(it.since) < KEEP_VACANT_FOR);
        let holders = self.slots.entry(stem.into()).or_default();
        let vacancies = self
            .vacant
            .iter()
            .enumerate()
            .filter(|(_, it)| it.stem == stem);
        let nearest = vacancies.min_by_key(|(_, it)| (it.launch.distance(&info.launch), it.slot));
        let slot = match nearest {
            Some((index, _)) => self.vacant.remove(index).slot,
            None => (0..)
                .zip(holders.keys())
                .take_while(|(n, slot)| n == *slot)
                .count(),
        };
        if holders.len() == 1
            && holders
                .values()
                .all(|it| it.launch.distance(&info.launch) == 0)
        {
            tracing::warn!(
                id = stem,
                "two targets have this name, and only the order of their starts tells which has which slot; name each with a [[target]]"
            );
        }
        let holder = Holder {
            key: key.clone(),
            launch: info.launch.clone(),
            since: clock::now(),
        };
        holders.insert(slot, holder);
        slot
    }

    pub fn release(&mut self, key: &TargetKey, identity: &Identity) {
        self.releases += 1;
        let stem = split(&identity.id).0;
        let (Some(slot), Some(holders)) = (self.slot_of(key, identity), self.slots.get_mut(stem))
        else {
            return;
        };
        let Some(Holder { launch, .. }) = holders.remove(&slot) else {
            return;
        };
        if let Some(successor) =
            successor_of(key, &launch, holders).and_then(|it| holders.remove(&it))
        {
            holders.insert(slot, successor);
            self.has_moved_a_target = true;
            return;
        }
        let has_twins = !holders.is_empty() || self.vacant.iter().any(|it| it.stem == stem);
        if holders.is_empty() {
            self.slots.remove(stem);
        }
        if has_twins {
            if self.vacant.len() == MAX_VACANT {
                self.vacant.remove(0);
            }
            let (stem, since) = (stem.into(), clock::now());
            self.vacant.push(Vacancy {
                stem,
                slot,
                launch,
                since,
            });
        }
    }

    pub fn holder(&self, id: &str) -> Option<&TargetKey> {
        let (stem, slot) = split(id);
        Some(&self.slots.get(stem)?.get(&slot)?.key)
    }
}

/// Finds the slot of the process that was started to replace one that has ended. That can be told only
/// if it is the newest of the twins, and more like the old one than any other is.
fn successor_of(
    ended: &TargetKey,
    launch: &LaunchDigest,
    holders: &BTreeMap<usize, Holder>,
) -> Option<usize> {
    let (&slot, newest) = holders.iter().max_by_key(|it| &it.1.key)?;
    let is_replacement = newest.key > *ended
        && clock::since(newest.since) < MAX_OVERLAP
        && newest.launch.has_command_of(launch);
    let distance = newest.launch.distance(launch);
    let mut others = holders.values().filter(|it| it.key != newest.key);
    (is_replacement && holders.len() > 1 && others.all(|it| it.launch.distance(launch) > distance))
        .then_some(slot)
}

fn split(id: &str) -> (&str, usize) {
    let parts = id.split_once(SLOT_MARK);
    parts.map_or((id, 0), |(stem, slot)| (stem, slot.parse().unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::IdentityLabel;

    /// Lower numbers are older.
    fn key(number: u32) -> TargetKey {
        TargetKey {
            created: Duration::from_secs(number.into()),
            location: crate::discovery::Location::Process(number),
        }
    }

    fn named(name: &str) -> TargetInfo {
        TargetInfo {
            name: name.into(),
            ..TargetInfo::default()
        }
    }

    /// Starts a twin with these arguments, and with a variable that differs at each start.
    fn start(ids: &mut TargetIds, number: u32, arguments: &str) -> Identity {
        let (arguments, run) = (
            Vec::from_iter(arguments.split(' ')),
            format!("RUN={number}"),
        );
        let launch = LaunchDigest::new(&arguments, [run.as_str()].into_iter());
        ids.assign(
            &key(number),
            TargetInfo {
                launch,
                ..named("A")
            },
            None,
        )
    }

    #[test]
    fn a_slot_is_the_lowest_free_and_is_kept() {
        let mut ids = TargetIds::new(&LabelSettings::default());
        let [first, second, third] = [1, 2, 3].map(|it| ids.assign(&key(it), named("A"), None));
        assert_eq!([&first.id, &second.id, &third.id], ["A", "A~1", "A~2"]);
        assert_eq!(first.labels, [label("process_name", "A")]);
        assert_eq!(second.labels[1], label("slot", "1"));
        ids.release(&key(2), &second);
        assert_eq!(ids.assign(&key(3), named("A"), Some(&third)).id, "A~2");
        assert_eq!(ids.assign(&key(4), named("A"), None).id, "A~1");
        assert_eq!(ids.assign(&key(5), named("A~1"), None).id, "A%7E1");
        assert_eq!(ids.assign(&key(1), named("B"), Some(&first)).id, "B");
        assert_eq!(ids.assign(&key(6), named("A"), None).id, "A");
    }

    #[test]
    fn twins_keep_their_slots_in_any_order_and_through_an_upgrade_but_not_for_ever() {
        clock::fake::advance(0.0);
        let ids = &mut TargetIds::new(&LabelSettings::default());
        let (small, large) = (
            start(ids, 1, "-Xmx20m v1.jar"),
            start(ids, 2, "-Xmx40m v1.jar"),
        );
        ids.release(&key(1), &small);
        ids.release(&key(2), &large);
        let (large, small) = (
            start(ids, 3, "-Xmx40m v2.jar"),
            start(ids, 4, "-Xmx20m v2.jar"),
        );
        assert_eq!([&small.id, &large.id], ["A", "A~1"]);
        ids.release(&key(3), &large);
        ids.release(&key(4), &small);
        clock::fake::advance(3600.0);
        assert_eq!(start(ids, 5, "-Xmx40m v2.jar").id, "A");
    }

    #[test]
    fn after_an_overlapping_restart_the_new_process_has_the_old_ones_slot() {
        let ids = &mut TargetIds::new(&LabelSettings::default());
        let [old, other, new] =
            [(1, "blue"), (2, "green"), (3, "blue")].map(|it| start(ids, it.0, it.1));
        assert_eq!(new.id, "A~2");
        ids.release(&key(1), &old);
        assert!(ids.has_moved_a_target);
        assert_eq!(ids.assign(&key(3), new.info.clone(), Some(&new)).id, "A");
        assert_eq!(
            ids.assign(&key(2), other.info.clone(), Some(&other)).id,
            "A~1"
        );
    }

    #[test]
    fn a_twin_that_replaces_nobody_is_not_moved() {
        for lines in [
            ["blue", "blue", "blue"],
            ["blue", "green", "red"],
            ["blue", "blue", "green"],
        ] {
            let ids = &mut TargetIds::new(&LabelSettings::default());
            let [first, ..] = [0, 1, 2].map(|it| start(ids, it, lines[it as usize]));
            ids.release(&key(0), &first);
            assert!(!ids.has_moved_a_target, "{lines:?}");
        }
    }

    #[test]
    fn targets_stay_apart_under_any_choice_of_labels() {
        for identity in [
            vec![],
            vec![IdentityLabel::Instance],
            vec![IdentityLabel::Pod],
        ] {
            let identity = identity.into_iter().collect();
            let mut ids = TargetIds::new(&LabelSettings {
                identity,
                ..LabelSettings::default()
            });
            let [a, b] = [(1, "A"), (2, "B")].map(|it| ids.assign(&key(it.0), named(it.1), None));
            assert_ne!(a.labels, b.labels);
            assert_ne!(a.id, b.id);
        }
    }
}
