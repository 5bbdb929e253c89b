//! The list of targets, and how discovery's changes and reloads get into it.
//!
//! A list is never changed. The one thread that applies changes publishes a new one, and a scrape
//! goes on with the list that it began with.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::batch_read::{Purpose, read_batch};
use super::context::{CollectConfig, Context};
use super::target::Target;
use crate::discovery::{Change, DiscoveredTarget, TargetKey};
use crate::os::clock;

pub struct TargetRegistry(Mutex<Arc<TargetList>>);

#[derive(Clone)]
pub struct TargetList {
    pub context: Arc<Context>,
    pub targets: BTreeMap<TargetKey, Arc<Target>>,
    /// True after a reload until every target has been read, and so has its new ID.
    pub is_reloading: bool,
}

type Found = BTreeMap<TargetKey, Arc<DiscoveredTarget>>;

impl TargetRegistry {
    pub fn new(config: CollectConfig) -> Self {
        Self(Mutex::new(Arc::new(TargetList {
            context: Arc::new(Context::new(config, None)),
            targets: BTreeMap::new(),
            is_reloading: false,
        })))
    }

    pub fn current(&self) -> Arc<TargetList> {
        Arc::clone(&self.0.lock())
    }

    /// A first read names each new target, oldest first, before any scrape can see it.
    pub fn apply(&self, changes: impl IntoIterator<Item = Change>) {
        let mut list = TargetList::clone(&self.current());
        let found = list.remove_gone(changes);
        let changed = list.add_found(found);
        list.read_and_limit(&changed);
        self.publish(list);
    }

    /// `changes` are what discovery found under the new configuration.
    pub fn reconfigure(&self, config: CollectConfig, changes: impl IntoIterator<Item = Change>) {
        let before = self.current();
        let mut list = TargetList::clone(&before);
        let found = list.remove_gone(changes);
        list.context = Arc::new(Context::new(config, Some(&before.context)));
        // Under the lock, so that a scrape which meets a reconfigured target then finds the new list.
        let mut published = self.0.lock();
        for target in list.targets.values() {
            target.set_context(&list.context);
        }
        list.add_found(found);
        *published = Arc::new(TargetList {
            is_reloading: true,
            ..list.clone()
        });
        drop(published);
        list.read_and_limit(&Vec::from_iter(list.targets.values().cloned()));
        self.publish(list);
    }

    /// Does the work between scrapes. The targets that have waited longest to be parsed or measured
    /// are read first.
    pub fn maintain(&self) {
        let (list, now, mut due) = (self.current(), clock::now(), Vec::new());
        for target in list.targets.values() {
            target.maintain();
            due.extend(
                target
                    .maintenance_due()
                    .filter(|&it| it <= now)
                    .map(|it| (it, target)),
            );
        }
        due.sort_by_key(|it| it.0);
        for (_, target) in due {
            if list.context.daemon.parse_budget.allows_maintenance() {
                list.read_and_limit(std::slice::from_ref(target));
            }
        }
        list.context.daemon.services.lock().maintain();
        // A scrape of one target can refuse another, which must not wait for a scrape to be closed.
        let refused = list.context.daemon.shares.lock().refused_keys();
        let refused = refused.iter().filter_map(|key| list.targets.get(key));
        let still_open = refused.filter(|it| it.maintenance_due().is_none());
        read_batch(still_open.enumerate(), Purpose::Maintenance, |_, _| {});
    }

    fn publish(&self, list: TargetList) {
        // Dropping the old list can close files, so that happens after the lock is released.
        let old = std::mem::replace(&mut *self.0.lock(), Arc::new(list));
        drop(old);
    }
}

impl TargetList {
    /// Ends the targets that are gone, which frees their slots. Returns the other changes.
    fn remove_gone(&mut self, changes: impl IntoIterator<Item = Change>) -> Found {
        let (mut found, mut gone) = (Found::new(), Vec::new());
        for change in changes {
            match change {
                Change::Found(key, discovered) => drop(found.insert(key, discovered)),
                Change::Gone(key) => {
                    // A process that came and went between two calls still counts for its service.
                    let unseen = found
                        .remove(&key)
                        .filter(|it| it.program.iter().any(|it| it.has_ended()));
                    let new = |it| Arc::new(Target::new(key.clone(), it, &self.context));
                    gone.extend(self.targets.remove(&key).or_else(|| unseen.map(new)));
                }
            }
        }
        for target in &gone {
            target.set_gone();
        }
        read_batch(gone.iter().enumerate(), Purpose::Maintenance, |_, _| {});
        found
    }

    /// Returns the targets that are new or have changed.
    fn add_found(&mut self, found: Found) -> Vec<Arc<Target>> {
        let mut changed = Vec::with_capacity(found.len());
        for (key, discovered) in found {
            let new = || {
                Arc::new(Target::new(
                    key.clone(),
                    Arc::clone(&discovered),
                    &self.context,
                ))
            };
            let target = self.targets.entry(key.clone()).or_insert_with(new);
            target.set_discovered(discovered);
            changed.push(Arc::clone(target));
        }
        changed
    }

    /// Enforces the shared limits as it goes, so that a flood of new targets cannot fill the memory.
    fn read_and_limit(&self, targets: &[Arc<Target>]) {
        read_batch(targets.iter().enumerate(), Purpose::Maintenance, |_, _| {
            let is_urgent = self.context.daemon.shares.lock().is_decision_urgent();
            if is_urgent {
                self.enforce_limits();
            }
        });
        self.enforce_limits();
    }

    /// A target opens or closes its readers when it is next read, so those affected are read now.
    fn enforce_limits(&self) {
        let changed = self.context.daemon.shares.lock().decide();
        let changed = changed.iter().filter_map(|key| self.targets.get(key));
        read_batch(changed.enumerate(), Purpose::Maintenance, |_, _| {});
    }
}
