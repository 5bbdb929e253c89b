//! What all targets share under one configuration. A reload makes a new context.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;

use super::ended_targets::EndedTargets;
use super::family_registry::FamilyRegistry;
use super::label_settings::LabelSettings;
use super::parse_budget::ParseBudget;
use super::service_registry::ServiceRegistry;
use super::target_ids::TargetIds;
use super::{self_metrics, service, status};
use crate::discovery::TargetKey;
use crate::history::History;
use crate::model::{FairShare, Family, Identity, Limits, Matches, SemconvMapping};
use crate::os::clock;
use crate::rules::{self, Choice, FieldRule, Rule, TargetRule};
use crate::sampler::{self, Sampler};
use crate::series::SamplerSettings;
use crate::source::{Sources, process};

/// The part of the configuration that decides which series a discovered target gets.
pub struct CollectConfig {
    pub sources: Sources,
    pub labels: LabelSettings,
    pub keep_ended: Duration,
    pub sampler: Arc<SamplerSettings>,
    pub targets: Vec<TargetRule>,
    pub rules: Arc<[Rule]>,
    pub fields: Vec<FieldRule>,
    pub utf8_names: bool,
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
    /// The service and the count of each `[[target]]` with `expect`, by the table's index.
    pub expected_services: BTreeMap<usize, (Identity, u32)>,
    /// The IDs outlive a reload, unless it changes `labels.identity`.
    pub ids: Arc<Mutex<TargetIds>>,
    pub daemon: Arc<DaemonState>,
}

/// What outlives every reload.
pub struct DaemonState {
    /// When the daemon started, since boot.
    pub started: Duration,
    pub sampler: Arc<Sampler>,
    pub ended_targets: Mutex<EndedTargets>,
    pub services: Mutex<ServiceRegistry>,
    /// Its lock is taken before those of the IDs and the services.
    pub history: Mutex<History>,
    pub keeps_history: AtomicBool,
    /// Counts the times that a target was moved to another slot. Each target then asks for its identity again.
    pub slot_moves: AtomicU64,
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
                services: Mutex::new(ServiceRegistry::new(clock::since_boot())),
                history: Mutex::default(),
                keeps_history: AtomicBool::new(false),
                slot_moves: AtomicU64::new(0),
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
        daemon.history.lock().set_limit(limits.memory_for_history());
        let ids = match previous {
            Some(it) if it.config.labels.identity == config.labels.identity => Arc::clone(&it.ids),
            _ => Arc::new(Mutex::new(TargetIds::new(&config.labels))),
        };
        let added_labels = config.targets.iter().flat_map(TargetRule::label_names);
        let added_labels = added_labels.map(Into::into).collect();
        let sources = &config.sources;
        let mappings = sources.iter().filter_map(|it| it.semconv_mapping.clone());
        // A push takes totals that began before this time as sent, so it must precede the new services.
        let configured = clock::unix_seconds();
        let expected = rules::expected_services(&config.targets);
        let expected = expected
            .map(|(index, count, info)| (index, (config.labels.expected_service_of(&info), count)));
        let expected_services = BTreeMap::from_iter(expected);
        daemon.services.lock().configure(
            config.keep_ended,
            limits.ended_services(),
            expected_services
                .values()
                .map(|(service, count)| (service, *count)),
        );
        Self {
            configured,
            expected_services,
            semconv_mappings: mappings.collect(),
            families: FamilyRegistry::new(fixed_families(sources), added_labels),
            ids,
            daemon,
            config,
        }
    }

    pub fn service_of(&self, choice: &Choice) -> Identity {
        match choice
            .expected_by
            .and_then(|it| self.expected_services.get(&it))
        {
            Some((service, _)) => service.clone(),
            None => self.config.labels.service_of(&choice.info),
        }
    }

    pub fn with_ids<T>(&self, change: impl FnOnce(&mut TargetIds) -> T) -> T {
        let ids = &mut *self.ids.lock();
        let result = change(ids);
        if std::mem::take(&mut ids.has_moved_a_target) {
            self.daemon.slot_moves.fetch_add(1, Relaxed);
        }
        result
    }

    pub fn limits(&self) -> &Limits {
        &self.config.sources.options.limits
    }
}

/// The families that the daemon's own tables define, as opposed to those that programs name.
pub fn fixed_families(sources: &Sources) -> impl Iterator<Item = &'static Family> {
    let common = [
        process::FAMILIES,
        sampler::FAMILIES,
        status::FAMILIES,
        service::FAMILIES,
        self_metrics::FAMILIES,
    ];
    let of_sources = sources.iter().flat_map(|source| &source.families);
    of_sources.chain(common.into_iter().flatten()).copied()
}
