//! Puts a snapshot together with the history and the services, to tell people how each target is doing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::MutexGuard;

use super::context::Context;
use super::service::Service;
use super::service_findings::{findings_of, unix_time_of};
use super::target::{Target, TargetRead};
use crate::history::{Condition, History, findings_in};
use crate::model::{Finding, Identity, Snapshot, TargetSnapshot};
use crate::os::clock;

pub struct Assessment {
    pub snapshot: Snapshot,
    /// One for each target of the snapshot.
    pub targets: Vec<TargetAssessment>,
    pub ended: Vec<EndedService>,
}

pub struct TargetAssessment {
    /// The findings of a service go with its first target.
    pub condition: Condition,
    /// The bytes in use, and the limit.
    pub heap: Option<(f64, f64)>,
    pub restarts: Option<u32>,
}

/// A service that is remembered or expected, and has no process.
pub struct EndedService {
    /// That of its last process if that has a history, and otherwise the service's.
    pub identity: Arc<Identity>,
    /// When its last process ended, in Unix time, if it has had one.
    pub ended: Option<f64>,
    pub restarts: u32,
    pub findings: Vec<Finding>,
}

impl Assessment {
    pub fn new(snapshot: Snapshot, context: &Context) -> Self {
        let (sources, history) = (&context.config.sources, &mut *context.daemon.history.lock());
        let mut services_seen = HashSet::new();
        let targets = snapshot.targets.iter().map(|target| {
            let overviews = Vec::from_iter(sources.overviews_of(&target.identity.info));
            let mut condition = history
                .condition(target, sources)
                .unwrap_or_else(|| Condition {
                    findings: findings_in(target, &overviews),
                    ..Condition::default()
                });
            let restarts = with_service_of(target, context, |service| {
                if services_seen.insert(Arc::as_ptr(&service.identity)) {
                    condition.findings.extend(findings_of(service));
                }
                service.restarts
            });
            TargetAssessment {
                heap: overviews.iter().find_map(|it| (it.heap)(target)),
                condition,
                restarts,
            }
        });
        let targets = targets.collect();
        let services = context.daemon.services.lock();
        let mut last_processes: Option<HashMap<_, _>> = None;
        let ended = services
            .iter()
            .filter(|it| it.counts.running == 0)
            .map(|service| {
                let last_processes = last_processes.get_or_insert_with(|| history.last_processes());
                let last_process = last_processes
                    .get(&*service.identity.rendered_labels)
                    .copied();
                EndedService {
                    identity: Arc::clone(last_process.unwrap_or(&service.identity)),
                    ended: service
                        .counts
                        .last_run
                        .map(|_| unix_time_of(service.last_active)),
                    restarts: service.restarts,
                    findings: findings_of(service),
                }
            });
        Self {
            ended: ended.collect(),
            snapshot,
            targets,
        }
    }
}

/// Adds reads that someone is looking at to the history, if that is kept.
pub fn record_watched(targets: &[TargetSnapshot], context: &Context) {
    if let Some(mut history) = kept_history(context) {
        targets
            .iter()
            .for_each(|it| record_one(&mut history, it, context, true));
    }
}

/// Adds the reads that are due to the history, if that is kept. Each target remembers the time of its last
/// point, so that the others need no lookup.
pub fn record<'a>(reads: impl Iterator<Item = (&'a Target, &'a TargetRead)>, context: &Context) {
    let Some(mut history) = kept_history(context) else {
        return;
    };
    for (target, read) in reads {
        if history.is_due_since(read.last_point, read.snapshot.time) {
            record_one(&mut history, &read.snapshot, context, false);
            let identity = &read.snapshot.identity;
            target.set_last_point(identity, history.last_time(&identity.id).unwrap_or(0.0));
        }
    }
}

fn kept_history(context: &Context) -> Option<MutexGuard<'_, History>> {
    let daemon = &context.daemon;
    daemon
        .keeps_history
        .load(Relaxed)
        .then(|| daemon.history.lock())
}

fn record_one(history: &mut History, target: &TargetSnapshot, context: &Context, is_watched: bool) {
    let service = || with_service_of(target, context, |it| Arc::clone(&it.identity));
    history.record(target, &context.config.sources, is_watched, service);
}

pub fn prune_history(context: &Context) {
    context.daemon.history.lock().prune(
        clock::unix_seconds(),
        |id| context.ids.lock().holder(id).is_some(),
        |service| Some(context.daemon.services.lock().get(service)?.counts.running > 0),
    );
}

fn with_service_of<T>(
    target: &TargetSnapshot,
    context: &Context,
    visit: impl FnOnce(&Service) -> T,
) -> Option<T> {
    let id = Some(&target.identity.id).filter(|_| target.state.is_served())?;
    let key = context.ids.lock().holder(id)?.clone();
    context.daemon.services.lock().service_of(&key).map(visit)
}
