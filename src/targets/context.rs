//! What all targets share under one configuration. A reload makes a new context.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;

use super::ended_targets::EndedTargets;
use super::family_registry::FamilyRegistry;
use super::parse_budget::ParseBudget;
use super::target_ids::{LabelSettings, TargetIds};
use super::{self_metrics, status};
use crate::discovery::TargetKey;
use crate::model::{FairShare, Family, Limits, Matches, SemconvMapping};
use crate::os::clock;
use crate::rules::{FieldRule, Rule, TargetRule};
use crate::sampler::{self, Sampler};
use crate::series::SamplerSettings;
use crate::source::{Sources, process_usage};

/// The part of the configuration that decides which series a discovered target gets.
pub struct CollectConfig {
    pub sources: Sources,
    pub labels: LabelSettings,
    pub sampler: Arc<SamplerSettings>,
    pub targets: Vec<TargetRule>,
    pub rules: Arc<[Rule]>,
    pub fields: Vec<FieldRule>,
}

impl CollectConfig {
    pub fn no_matches(&self) -> Matches {
        Matches::none(self.targets.len(), self.rules.len(), self.fields.len())
    }
}

pub struct Context {
    pub config: CollectConfig,
    /// When the configuration took effect, in Unix time.
    pub configured: f64,
    pub semconv_mappings: Arc<[Arc<SemconvMapping>]>,
    pub families: FamilyRegistry,
    /// The IDs outlive a reload, unless it changes `[labels]`.
    pub ids: Arc<Mutex<TargetIds>>,
    pub daemon: Arc<DaemonState>,
}

/// What outlives every reload.
pub struct DaemonState {
    /// When the daemon started, since boot.
    pub started: Duration,
    pub sampler: Arc<Sampler>,
    pub ended_targets: Mutex<EndedTargets>,
    pub read_failures: AtomicU64,
    /// The targets' claims on `limits.series` and on `limits.memory`, in that order.
    pub shares: Mutex<FairShare<TargetKey, 2>>,
    pub parse_budget: ParseBudget,
    /// Whether pushes are on. They need the last values of ended targets, and memory for each series.
    pub is_pushing: AtomicBool,
}

impl Context {
    pub fn new(config: CollectConfig, previous: Option<&Self>) -> Self {
        let daemon = previous.map(|it| Arc::clone(&it.daemon));
        let daemon = daemon.unwrap_or_else(|| {
            Arc::new(DaemonState {
                started: clock::since_boot(),
                sampler: Arc::default(),
                ended_targets: Mutex::default(),
                read_failures: AtomicU64::new(0),
                shares: Mutex::new(FairShare::new([1, 1])),
                parse_budget: ParseBudget::new(),
                is_pushing: AtomicBool::new(false),
            })
        });
        daemon.sampler.configure(Arc::clone(&config.sampler));
        let limits = &config.sources.options.limits;
        daemon
            .shares
            .lock()
            .set_limits([limits.series.get(), limits.memory_for_targets()]);
        daemon.ended_targets.lock().max_bytes = limits.memory_for_ended_targets();
        let ids = match previous {
            Some(it) if it.config.labels == config.labels => Arc::clone(&it.ids),
            _ => Arc::new(Mutex::new(TargetIds::new(&config.labels))),
        };
        let added_labels = config.targets.iter().flat_map(TargetRule::label_names);
        let added_labels = added_labels.map(Into::into).collect();
        let sources = &config.sources;
        let mappings = sources.iter().filter_map(|it| it.semconv_mapping.clone());
        Self {
            configured: clock::unix_seconds(),
            semconv_mappings: mappings.collect(),
            families: FamilyRegistry::new(fixed_families(sources), added_labels),
            ids,
            daemon,
            config,
        }
    }

    pub fn limits(&self) -> &Limits {
        &self.config.sources.options.limits
    }
}

/// The families that the daemon's own tables define, as opposed to those that programs name.
pub fn fixed_families(sources: &Sources) -> impl Iterator<Item = &'static Family> {
    let common = [
        process_usage::FAMILIES,
        sampler::FAMILIES,
        status::FAMILIES,
        self_metrics::FAMILIES,
    ];
    let of_sources = sources.iter().flat_map(|source| &source.families);
    of_sources.chain(common.into_iter().flatten()).copied()
}
