//! Owns each target's state, and turns the live set into one snapshot.

mod ended_targets;
mod family_registry;
#[cfg(test)]
mod metric_reference;
mod per_target_limits;
mod process_series;
mod readers;
mod registry;
mod self_metrics;
mod series_table;
mod status;
mod target;
mod target_ids;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use self::ended_targets::EndedTargets;
use self::family_registry::FamilyRegistry;
use self::registry::TargetRegistry;
pub use self::self_metrics::{PushRecord, SelfMetrics};
use self::target::Target;
pub use self::target_ids::LabelSettings;
use self::target_ids::TargetIds;
use crate::discovery::Change;
use crate::model::{Family, Row, SemconvMapping, Snapshot, TargetSnapshot};
use crate::procfs;
use crate::rules::{Rule, TargetRule};
use crate::sampler::{self, Sampler};
use crate::source::Sources;

/// The part of the configuration that decides what is made of a finding.
pub struct CollectConfig {
    pub sources: Sources,
    pub labels: LabelSettings,
    pub sampler: Arc<crate::series::SamplerSettings>,
    pub targets: Vec<TargetRule>,
    pub rules: Arc<[Rule]>,
}

impl CollectConfig {
    fn semconv_mappings(&self) -> Arc<[SemconvMapping]> {
        self.sources
            .iter()
            .map(|source| source.semconv_mapping())
            .collect()
    }

    fn family_registry(&self) -> FamilyRegistry {
        let added = self.targets.iter().flat_map(TargetRule::label_names);
        FamilyRegistry::new(
            fixed_families(&self.sources),
            added.map(Into::into).collect(),
            self.sources.options.limits,
        )
    }
}

pub struct Collector {
    registry: Mutex<TargetRegistry>,
    sampler: Arc<Sampler>,
}

/// What the targets share.
struct Commons {
    collect_config: CollectConfig,
    family_registry: FamilyRegistry,
    target_ids: TargetIds,
    semconv_mappings: Arc<[SemconvMapping]>,
    ended_targets: EndedTargets,
    sampler: Arc<Sampler>,
    /// When the daemon started, since boot.
    started: Duration,
    configured: f64,
    /// Reused from read to read.
    row: Row,
    read_failures: u64,
}

impl Collector {
    pub fn new(collect_config: CollectConfig) -> Self {
        let sampler = Arc::new(Sampler::default());
        sampler.configure(Arc::clone(&collect_config.sampler));
        let commons = Commons {
            family_registry: collect_config.family_registry(),
            target_ids: TargetIds::new(&collect_config.labels),
            semconv_mappings: collect_config.semconv_mappings(),
            ended_targets: EndedTargets::default(),
            collect_config,
            sampler: Arc::clone(&sampler),
            started: crate::os::clock::since_boot(),
            configured: crate::os::clock::unix_seconds(),
            row: Row::default(),
            read_failures: 0,
        };
        Self {
            registry: Mutex::new(TargetRegistry::new(commons)),
            sampler,
        }
    }

    /// Unless it is run, series are followed only from one snapshot to the next.
    pub fn sampler(&self) -> &Arc<Sampler> {
        &self.sampler
    }

    /// Targets are taken in one by one, oldest first, so that no scrape waits for them all.
    pub fn apply(&self, changes: impl IntoIterator<Item = Change>) {
        let changes = Vec::from_iter(changes);
        let is_gone = |it: &&Change| matches!(it, Change::Gone(_));
        let gone: BTreeSet<_> = changes
            .iter()
            .filter(is_gone)
            .map(|it| it.key().clone())
            .collect();
        let (endings, mut arrivals): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|it| gone.contains(it.key()));
        arrivals.sort_by(|a, b| a.key().cmp(b.key()));
        let mut registry = self.registry.lock();
        let found = registry.absorb(endings);
        registry.name(found);
        let mut arrivals = arrivals.into_iter().peekable();
        while let Some(change) = arrivals.next() {
            if arrivals
                .peek()
                .is_none_or(|next| next.key() != change.key())
            {
                let found = registry.absorb([change]);
                registry.name(found);
                MutexGuard::bump(&mut registry);
            }
        }
        registry.fair_share();
    }

    /// `changes` are what discovery found under the new configuration. No scrape sees one
    /// without the other.
    pub fn reconfigure(
        &self,
        collect_config: CollectConfig,
        changes: impl IntoIterator<Item = Change>,
    ) {
        let registry = &mut *self.registry.lock();
        let TargetRegistry {
            targets, commons, ..
        } = registry;
        let is_renamed = collect_config.labels != commons.collect_config.labels;
        targets
            .values_mut()
            .for_each(|target| target.withdraw(is_renamed, commons));
        if is_renamed {
            commons.target_ids = TargetIds::new(&collect_config.labels);
        }
        self.sampler.configure(Arc::clone(&collect_config.sampler));
        commons.configured = crate::os::clock::unix_seconds();
        commons.semconv_mappings = collect_config.semconv_mappings();
        (commons.family_registry, commons.collect_config) =
            (collect_config.family_registry(), collect_config);
        targets
            .values_mut()
            .for_each(|target| target.reconfigure(commons));
        registry.absorb(changes);
        registry.name(registry.targets.keys().cloned().collect());
        registry.fair_share();
    }

    /// Whether a snapshot would most likely be over within a millisecond or two, and waits for no thread.
    pub fn is_quick(&self) -> bool {
        let are_few_and_quick = |registry: MutexGuard<'_, TargetRegistry>| {
            registry.targets.len() <= 8 && registry.targets.values().all(Target::is_quick)
        };
        self.registry.try_lock().is_some_and(are_few_and_quick)
    }

    pub fn warnings(&self) -> Vec<String> {
        self.registry.lock().tally().warnings().collect()
    }

    /// Whether the last values of targets that end are kept, until `take_ended` is called.
    pub fn keep_ended(&self, is_wanted: bool) {
        self.registry.lock().commons.ended_targets.is_wanted = is_wanted;
    }

    pub fn take_ended(&self) -> Vec<TargetSnapshot> {
        self.registry.lock().commons.ended_targets.take()
    }

    pub fn put_back_ended(&self, targets: Vec<TargetSnapshot>) {
        self.registry.lock().commons.ended_targets.put_back(targets);
    }

    /// Reads one target alone. `None` if none is served under that ID.
    pub fn snapshot_of(&self, id: &str) -> Option<Snapshot> {
        let registry = &mut *self.registry.lock();
        let read = registry.read_one(id)?;
        Some(registry.commons.snapshot(vec![read]))
    }

    /// Reads every target. Those not reached by `deadline` are down, with `timeout`.
    pub fn snapshot(&self, deadline: Option<Instant>) -> Snapshot {
        let registry = &mut *self.registry.lock();
        let snapshots = registry.read_all(deadline);
        Snapshot {
            matches: registry.tally(),
            ..registry.commons.snapshot(snapshots)
        }
    }
}

impl Commons {
    fn snapshot(&self, targets: Vec<TargetSnapshot>) -> Snapshot {
        Snapshot {
            targets,
            read_failures: self.read_failures,
            configured: self.configured,
            ended_targets_lost: self.ended_targets.lost,
            native_histograms: self.collect_config.sampler.native_histograms,
            semconv_mappings: Arc::clone(&self.semconv_mappings),
            ..Snapshot::default()
        }
    }
}

fn fixed_families(sources: &Sources) -> impl Iterator<Item = &'static Family> {
    let ours = [
        procfs::families::ALL,
        sampler::FAMILIES,
        status::FAMILIES,
        self_metrics::FAMILIES,
    ];
    let theirs = sources.iter().flat_map(|source| source.families());
    theirs.chain(ours.into_iter().flatten().copied())
}
