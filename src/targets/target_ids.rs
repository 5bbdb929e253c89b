//! Gives each target labels and an ID that no other has, and that outlive its restart.
//!
//! Targets that would have the same ID are told apart by a slot, which is the lowest free number.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use crate::discovery::TargetKey;
use crate::model::{Identity, IdentityLabel, Labels, TargetInfo, label};

const DEFAULT_IDENTITY: [IdentityLabel; 5] = [
    IdentityLabel::ProcessName,
    IdentityLabel::Namespace,
    IdentityLabel::Pod,
    IdentityLabel::Container,
    IdentityLabel::Unit,
];

/// Separates a slot from the rest of an ID.
const SLOT_MARK: char = '~';

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct LabelSettings {
    pub identity: BTreeSet<IdentityLabel>,
}

impl Default for LabelSettings {
    fn default() -> Self {
        Self {
            identity: DEFAULT_IDENTITY.into(),
        }
    }
}

pub struct TargetIds {
    shown: BTreeSet<IdentityLabel>,
    /// What an ID is made of.
    in_id: BTreeSet<IdentityLabel>,
    host: String,
    /// For each ID without its slot, who holds each slot. Slot 0 has no label.
    slots: HashMap<String, BTreeMap<usize, TargetKey>>,
    /// While this count stands still, every ID has stayed with its holder.
    pub releases: u64,
}

impl TargetIds {
    pub fn new(settings: &LabelSettings) -> Self {
        let mut in_id = settings.identity.clone();
        // `instance` is made from the ID, and may be the only label that is shown.
        if in_id.remove(&IdentityLabel::Instance) {
            in_id.extend(DEFAULT_IDENTITY);
        }
        Self {
            shown: settings.identity.clone(),
            in_id,
            host: crate::procfs::host_name(),
            slots: HashMap::new(),
            releases: 0,
        }
    }

    /// A target keeps the slot of its `previous` identity unless its name has changed.
    pub fn assign(
        &mut self,
        key: &TargetKey,
        info: TargetInfo,
        previous: Option<&Identity>,
    ) -> Identity {
        let stem = self.id_stem(&info);
        let slot = match previous.map(|previous| split(&previous.id)) {
            Some((previous_stem, slot)) if previous_stem == stem => slot,
            _ => {
                if let Some(previous) = previous {
                    self.release(previous);
                }
                let taken = self.slots.entry(stem.clone()).or_default();
                let slot = (0..)
                    .zip(taken.keys())
                    .take_while(|(n, slot)| n == *slot)
                    .count();
                taken.insert(slot, key.clone());
                slot
            }
        };
        let id = match slot {
            0 => stem,
            _ => format!("{stem}{SLOT_MARK}{slot}"),
        };
        let shown = self.shown.iter().filter_map(|&which| {
            let value = match which {
                IdentityLabel::Instance => format!("{}/{id}", self.host),
                _ => value(which, &info)?,
            };
            Some(label(which.name(), value))
        });
        let mut labels: Labels = shown.collect();
        labels.extend_from_slice(&info.labels);
        labels.extend((slot > 0).then(|| label("slot", slot.to_string())));
        Identity::new(id, labels, info)
    }

    pub fn release(&mut self, identity: &Identity) {
        self.releases += 1;
        let (stem, slot) = split(&identity.id);
        if let Some(taken) = self.slots.get_mut(stem) {
            taken.remove(&slot);
            if taken.is_empty() {
                self.slots.remove(stem);
            }
        }
    }

    pub fn holder(&self, id: &str) -> Option<&TargetKey> {
        let (stem, slot) = split(id);
        self.slots.get(stem)?.get(&slot)
    }

    fn id_stem(&self, info: &TargetInfo) -> String {
        let escape = |text: String| {
            text.replace('%', "%25")
                .replace('/', "%2F")
                .replace(SLOT_MARK, "%7E")
        };
        let values = self.in_id.iter().filter_map(|&which| value(which, info));
        let added = info
            .labels
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        let stem = values
            .chain(added)
            .map(escape)
            .collect::<Vec<_>>()
            .join("/");
        if stem.is_empty() {
            "target".into()
        } else {
            stem
        }
    }
}

fn split(id: &str) -> (&str, usize) {
    let parts = id.split_once(SLOT_MARK);
    parts.map_or((id, 0), |(stem, slot)| (stem, slot.parse().unwrap_or(0)))
}

/// An empty value counts as none, since to Prometheus the two are the same.
fn value(which: IdentityLabel, info: &TargetInfo) -> Option<String> {
    let placement = &info.placement;
    let value = match which {
        IdentityLabel::ProcessName => Some(info.name.clone()),
        IdentityLabel::Namespace => placement.namespace.clone(),
        IdentityLabel::Pod => placement.pod.clone(),
        IdentityLabel::Container => placement.container.clone(),
        IdentityLabel::Unit => placement.unit.clone(),
        IdentityLabel::User => info.user.clone(),
        IdentityLabel::Pid => info.pid.map(|pid| pid.to_string()),
        IdentityLabel::Instance => None,
    };
    value.filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: TargetKey = TargetKey {
        created: std::time::Duration::ZERO,
        location: crate::discovery::Location::Process(1),
    };

    fn named(name: &str) -> TargetInfo {
        TargetInfo {
            name: name.into(),
            ..TargetInfo::default()
        }
    }

    #[test]
    fn a_slot_is_the_lowest_free_and_is_kept() {
        let mut target_ids = TargetIds::new(&LabelSettings::default());
        let [first, second, third] = [(); 3].map(|()| target_ids.assign(&KEY, named("A"), None));
        assert_eq!([&first.id, &second.id, &third.id], ["A", "A~1", "A~2"]);
        assert_eq!(first.labels, [label("process_name", "A")]);
        assert_eq!(second.labels[1], label("slot", "1"));
        target_ids.release(&second);
        assert_eq!(target_ids.assign(&KEY, named("A"), Some(&third)).id, "A~2");
        assert_eq!(target_ids.assign(&KEY, named("A"), None).id, "A~1");
        assert_eq!(target_ids.assign(&KEY, named("A~1"), None).id, "A%7E1");
        assert_eq!(target_ids.assign(&KEY, named("B"), Some(&first)).id, "B");
        assert_eq!(target_ids.assign(&KEY, named("A"), None).id, "A");
    }

    #[test]
    fn targets_stay_apart_under_any_choice_of_labels() {
        for identity in [
            vec![],
            vec![IdentityLabel::Instance],
            vec![IdentityLabel::Pod],
        ] {
            let identity = identity.into_iter().collect();
            let mut target_ids = TargetIds::new(&LabelSettings { identity });
            let [a, b] = ["A", "B"].map(|name| target_ids.assign(&KEY, named(name), None));
            assert_ne!(a.labels, b.labels);
            assert_ne!(a.id, b.id);
        }
    }
}
