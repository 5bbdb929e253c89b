//! The families in use across all targets. A name has one type and one help in a scrape.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use crate::model::{Family, IdentityLabel, Labels, Limits, Series, names, rename_to_exported};
use crate::rules::RULE_ORIGIN;

#[derive(Default)]
pub struct FamilyRegistry {
    by_name: HashMap<String, RegisteredFamily>,
    /// The names that those families keep from others, such as `x_count`.
    reserved: HashSet<String>,
    /// The names of our own tables. A region can share such a family, but not take its name.
    fixed: HashMap<String, &'static Family>,
    /// The labels that any `[[target]]` adds.
    added_labels: HashSet<String>,
    /// The series of recent plans, by a hash of them.
    lists: HashMap<u64, Arc<[Series]>>,
    pub limits: Limits,
}

struct RegisteredFamily {
    family: Arc<Family>,
    users: usize,
}

impl FamilyRegistry {
    pub fn new(
        fixed: impl IntoIterator<Item = &'static Family>,
        added_labels: HashSet<String>,
        limits: Limits,
    ) -> Self {
        let names =
            |family: &'static Family| family.reserved_names().map(move |name| (name, family));
        Self {
            fixed: fixed.into_iter().flat_map(names).collect(),
            added_labels,
            limits,
            ..Self::default()
        }
    }

    /// Our own family, for one that a program has published under its very name and kind.
    pub fn canonical<'a>(&self, family: &'a Family) -> &'a Family {
        let is_same = |ours: &&Family| (ours.name(), ours.kind()) == (family.name(), family.kind());
        let ours = self.fixed.get(family.name()).copied().filter(is_same);
        ours.filter(|_| family.is_as_published() && !names::is_reserved(family.name()))
            .unwrap_or(family)
    }

    /// The shared family of that name and kind, or `None` if another has one of its names.
    pub fn admit(&mut self, family: &Family) -> Option<Arc<Family>> {
        let is_a_regions = !matches!(family.origin(), "" | RULE_ORIGIN);
        if is_a_regions
            && family
                .reserved_names()
                .any(|name| self.fixed.contains_key(&name))
        {
            return None;
        }
        if let Some(entry) = self.by_name.get_mut(family.name()) {
            return (entry.family.kind() == family.kind()).then(|| {
                entry.users += 1;
                Arc::clone(&entry.family)
            });
        }
        if (family.reserved_names()).any(|name| self.reserved.contains(&name)) {
            return None;
        }
        self.reserved.extend(family.reserved_names());
        let family = Arc::new(family.clone());
        let entry = RegisteredFamily {
            family: Arc::clone(&family),
            users: 1,
        };
        self.by_name.insert(family.name().into(), entry);
        Some(family)
    }

    /// A series' own labels, of which none could be taken for a target's.
    pub fn clear_of_identity(&self, labels: &Labels) -> Labels {
        let is_identity =
            |name: &str| IdentityLabel::is_reserved(name) || self.added_labels.contains(name);
        let mut labels = labels.clone();
        while let Some((name, _)) = labels.iter().find(|(name, _)| is_identity(name)).cloned() {
            rename_to_exported(&mut labels, &name);
        }
        labels
    }

    /// Targets of one kind have the same series. One copy saves memory, and a scrape's cache misses.
    pub fn share(&mut self, series: Vec<Series>) -> Arc<[Series]> {
        fn keys(series: &[Series]) -> Vec<(*const Family, &Labels)> {
            series
                .iter()
                .map(|it| (Arc::as_ptr(&it.family), &it.labels))
                .collect()
        }
        // Only a short list, since the last few may stay here after their targets have gone.
        if series.len() > 256 {
            return series.into();
        }
        if self.lists.len() == 64 {
            self.lists.clear();
        }
        let hash = self.lists.hasher().hash_one(keys(&series));
        let known = self.lists.get(&hash).cloned();
        let list = known
            .filter(|it| keys(it) == keys(&series))
            .unwrap_or_else(|| series.into());
        self.lists.insert(hash, Arc::clone(&list));
        list
    }

    /// Undoes one `admit`.
    pub fn release(&mut self, family: &Family) {
        let Some(entry) = self.by_name.get_mut(family.name()) else {
            return;
        };
        entry.users -= 1;
        if entry.users == 0 {
            self.by_name.remove(family.name());
            // Those that hold this family can match no plan again.
            self.lists.clear();
            for name in family.reserved_names() {
                self.reserved.remove(&name);
            }
        }
    }
}
