//! Makes snapshots. This is what scrapes, pushes and the commands call.
//!
//! Targets change while a snapshot is being made, so an ID or a family's name can pass from one
//! target to another between their reads. After reading, the collector therefore checks that each
//! target still holds the names that it was read with, and reads again the few that do not.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::assessment::{self, Assessment};
use super::batch_read::{Purpose, read_batch};
use super::context::{CollectConfig, Context};
use super::registry::{TargetList, TargetRegistry};
use super::target::{Target, TargetRead};
use crate::discovery::Change;
use crate::history::PlotData;
use crate::model::{Limits, Matches, MemoryUse, Snapshot, TargetSnapshot};
use crate::os::clock;
use crate::sampler::Sampler;

/// A target whose read is still outdated after this many is left out of the snapshot.
const MAX_READS: usize = 4;

pub struct Collector {
    registry: TargetRegistry,
}

impl Collector {
    pub fn new(config: CollectConfig) -> Self {
        let registry = TargetRegistry::new(config);
        Self { registry }
    }

    /// Unless someone runs it, series are followed only from one snapshot to the next.
    pub fn sampler(&self) -> Arc<Sampler> {
        Arc::clone(&self.context().daemon.sampler)
    }

    /// Only one thread may call this and `reconfigure`.
    pub fn apply(&self, changes: impl IntoIterator<Item = Change>) {
        self.registry.apply(changes);
    }

    pub fn reconfigure(&self, config: CollectConfig, changes: impl IntoIterator<Item = Change>) {
        self.registry.reconfigure(config, changes);
    }

    /// Does the work between scrapes, on the thread that calls `apply`.
    pub fn maintain(&self) {
        self.registry.maintain();
    }

    pub fn limits(&self) -> Limits {
        *self.context().limits()
    }

    /// Reads every target. Those not reached by `deadline` are down, with `timeout`.
    pub fn snapshot(&self, deadline: Option<Instant>) -> Snapshot {
        self.snapshot_by(|list| {
            let targets = read(
                &Vec::from_iter(list.targets.values()),
                &list.context,
                deadline,
            );
            // This comes after the targets, whose reads may find that a process has ended.
            let (services, missing_services) = list.context.daemon.services.lock().snapshot();
            Snapshot {
                targets,
                own: vec![services],
                missing_services,
                matches: count_matches(list),
                ..empty_snapshot(&list.context)
            }
        })
    }

    /// Reads one target alone. Returns `None` if none is served under that ID.
    pub fn snapshot_of(&self, id: &str, deadline: Option<Instant>) -> Option<Snapshot> {
        let snapshot = self.snapshot_by(|list| {
            let targets = match find(list, id) {
                None if list.is_reloading => Vec::from_iter(list.targets.values()),
                target => Vec::from_iter(target),
            };
            let mut targets = read(&targets, &list.context, deadline);
            targets.retain(|it| it.state.is_served() && it.identity.id == id);
            Snapshot {
                targets,
                ..empty_snapshot(&list.context)
            }
        });
        (!snapshot.targets.is_empty()).then_some(snapshot)
    }

    /// Reads every target, and tells how each is doing.
    pub fn assess(&self, deadline: Option<Instant>) -> Assessment {
        Assessment::new(self.snapshot(deadline), &self.context())
    }

    /// Does that for one ID, and gives its plots. The snapshot is empty if no target holds the ID now.
    pub fn assess_one(&self, id: &str, deadline: Option<Instant>) -> (Assessment, Vec<PlotData>) {
        let (snapshot, context) = (
            self.snapshot_of(id, deadline).unwrap_or_default(),
            self.context(),
        );
        assessment::record_watched(&snapshot.targets, &context);
        let plots = context
            .daemon
            .history
            .lock()
            .plots(id, &context.config.sources);
        (Assessment::new(snapshot, &context), plots)
    }

    /// From now on, every read also goes into the history.
    pub fn keep_history(&self) {
        self.context().daemon.keeps_history.store(true, Relaxed);
    }

    /// Reads the targets that no scrape has given a point of the history lately, and forgets those that are gone.
    pub fn update_history(&self, deadline: Instant) {
        let (list, now) = (self.registry.current(), clock::unix_seconds());
        let history = list.context.daemon.history.lock();
        let is_due = |it: &&Arc<Target>| {
            it.served_identity()
                .is_some_and(|it| history.is_due(&it.id, now))
        };
        let due = Vec::from_iter(list.targets.values().filter(is_due));
        drop(history);
        // One batch of all would hold the values of all.
        for targets in due.chunks(64) {
            read(targets, &list.context, Some(deadline));
        }
        assessment::prune_history(&self.context());
    }

    pub fn offers_utf8_names(&self) -> bool {
        self.context().config.utf8_names
    }

    /// Whether a snapshot of that target, or of all, will most likely be over within a millisecond
    /// or two, and wait for no other thread.
    pub fn is_quick(&self, id: Option<&str>) -> bool {
        let list = self.registry.current();
        match id {
            _ if list.is_reloading => false,
            Some(id) => find(&list, id).is_none_or(|it| it.is_quick()),
            None => list.targets.len() <= 8 && list.targets.values().all(|it| it.is_quick()),
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        count_matches(&self.registry.current()).warnings().collect()
    }

    /// Says whether to keep the last values of targets that end, until `take_ended` is called.
    pub fn keep_ended(&self, is_wanted: bool) {
        self.context().daemon.is_pushing.store(is_wanted, Relaxed);
    }

    pub fn take_ended(&self) -> Vec<TargetSnapshot> {
        self.context().daemon.ended_targets.lock().take()
    }

    pub fn put_back_ended(&self, targets: Vec<TargetSnapshot>) {
        self.context().daemon.ended_targets.lock().put_back(targets);
    }

    fn context(&self) -> Arc<Context> {
        Arc::clone(&self.registry.current().context)
    }

    /// Starts again if a reload comes between, so that no snapshot mixes two configurations.
    fn snapshot_by(&self, make: impl Fn(&TargetList) -> Snapshot) -> Snapshot {
        loop {
            let list = self.registry.current();
            let snapshot = make(&list);
            if Arc::ptr_eq(&list.context, &self.context()) {
                return snapshot;
            }
        }
    }
}

fn find<'a>(list: &'a TargetList, id: &str) -> Option<&'a Arc<Target>> {
    list.targets.get(list.context.ids.lock().holder(id)?)
}

fn read(
    targets: &[&Arc<Target>],
    context: &Context,
    deadline: Option<Instant>,
) -> Vec<TargetSnapshot> {
    let (removals, releases) = (context.families.removals(), context.ids.lock().releases);
    let mut reads = Vec::from_iter(targets.iter().map(|_| None));
    // Those that were slow last time come last, so that the deadline hits them and not the others.
    let mut unread = Vec::from_iter(0..targets.len());
    unread.sort_by_cached_key(|&position| targets[position].read_millis() / 20);
    for _ in 0..MAX_READS {
        let batch = unread.iter().map(|&position| (position, targets[position]));
        read_batch(batch, Purpose::Scrape { deadline }, |position, read| {
            reads[position] = read;
        });
        context.daemon.shares.lock().decide();
        let has_lost_families = context.families.removals() != removals;
        let has_lost_ids = context.ids.lock().releases != releases;
        unread.clear();
        for (position, read) in reads.iter_mut().enumerate() {
            let is_outdated = |it: &mut TargetRead| {
                !is_current(it, targets[position], context, has_lost_ids)
                    || (has_lost_families && !context.families.are_registered(&it.families))
            };
            if read.take_if(is_outdated).is_some() {
                unread.push(position);
            }
        }
        if unread.is_empty() {
            break;
        }
    }
    let all = targets
        .iter()
        .zip(&reads)
        .filter_map(|(target, read)| Some((&***target, read.as_ref()?)));
    assessment::record(all.filter(|it| it.1.was_refused.is_some()), context);
    reads
        .into_iter()
        .filter_map(|it| Some(it?.snapshot))
        .collect()
}

/// Whether the target still has the ID and the share of the limits that it was read with.
fn is_current(read: &TargetRead, target: &Target, context: &Context, has_lost_ids: bool) -> bool {
    let is_refused = context.daemon.shares.lock().refusal(&target.key).is_some();
    let TargetSnapshot {
        state, identity, ..
    } = &read.snapshot;
    // A target that was skipped has the ID of an earlier read.
    let may_have_lost_id = state.is_served() && (has_lost_ids || read.was_refused.is_none());
    read.was_refused.is_none_or(|it| it == is_refused)
        && (!may_have_lost_id || context.ids.lock().holder(&identity.id) == Some(&target.key))
}

fn count_matches(list: &TargetList) -> Matches {
    let config = &list.context.config;
    let mut matches = config.no_matches();
    if !(config.targets.is_empty() && config.rules.is_empty() && config.fields.is_empty()) {
        for target in list.targets.values() {
            target.add_matches_to(&mut matches);
        }
    }
    matches
}

fn empty_snapshot(context: &Context) -> Snapshot {
    let [series, memory] = context.daemon.shares.lock().usage();
    Snapshot {
        memory: MemoryUse {
            limit: context.limits().memory(),
            of_targets: memory.0,
            limit_of_targets: context.limits().memory_for_targets(),
            limited_targets: [series.1, memory.1],
        },
        read_failures: context.daemon.read_failures.load(Relaxed),
        configured: context.configured,
        ended_targets_lost: context.daemon.ended_targets.lock().lost,
        native_histograms: context.config.sampler.native_histograms,
        semconv_mappings: Arc::clone(&context.semconv_mappings),
        ..Snapshot::default()
    }
}
