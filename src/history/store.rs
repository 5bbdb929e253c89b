//! The histories of all targets, and the bounds on their memory and on the work that they take.

use std::collections::HashMap;
use std::sync::Arc;

use super::target_history::{Condition, TargetHistory, plots_of};
use super::timeline::{PlotData, Timeline, WINDOW};
use crate::model::{Identity, TargetSnapshot};
use crate::os::clock;
use crate::source::Sources;

/// The seconds between two points grow with the number of targets, from the least to the most.
pub const MIN_STEP: f64 = 5.0;
const MAX_STEP: f64 = 60.0;
const STEP_PER_TARGET: f64 = 0.06;
/// Reads that come at about the step's interval must each give a point.
const STEP_TOLERANCE: f64 = 0.9;
/// How many IDs that no target holds keep their history.
const MAX_ENDED: usize = 64;

#[derive(Default)]
pub struct History {
    by_id: HashMap<String, TargetHistory>,
    max_bytes: usize,
}

impl History {
    pub fn set_limit(&mut self, max_bytes: usize) {
        self.max_bytes = max_bytes;
    }

    /// Whether a read of this target at `now` would add a point.
    pub fn is_due(&self, id: &str, now: f64) -> bool {
        self.is_due_after(self.step(), id, now)
    }

    /// Whether a target whose last point is of the time `last` is due for another at `now`.
    pub fn is_due_since(&self, last: f64, now: f64) -> bool {
        is_step_apart(self.step(), last, now)
    }

    /// The time of the target's last point.
    pub fn last_time(&self, id: &str) -> Option<f64> {
        self.by_id.get(id)?.timeline.last_time()
    }

    /// Adds a point if one is due. Someone who looks at a target's plots gets the finest step.
    /// `service` is asked for the target's service.
    pub fn record(
        &mut self,
        target: &TargetSnapshot,
        sources: &Sources,
        is_watched: bool,
        service: impl FnOnce() -> Option<Arc<Identity>>,
    ) {
        let (id, step) = (
            &target.identity.id,
            if is_watched { MIN_STEP } else { self.step() },
        );
        if !target.state.is_served() || !self.is_due_after(step, id, target.time) {
            return;
        }
        let share = self.max_bytes / (self.by_id.len() + 1);
        let history = self
            .by_id
            .entry(id.clone())
            .or_insert_with(|| TargetHistory::new(&target.identity));
        match history.timeline.last_time() {
            // The host's clock has been set back.
            Some(last) if last > clock::unix_seconds() => history.timeline = Timeline::default(),
            // A slow scrape has been overtaken by a later read.
            Some(last) if last > target.time => return,
            _ => {}
        }
        history.follow(&target.identity);
        history.service = service();
        let overviews = Vec::from_iter(sources.overviews_of(&target.identity.info));
        history.timeline.add(target, plots_of(&overviews));
        history.timeline.shrink_to(share);
        history.check(target, &overviews);
    }

    /// Returns `None` for a target that has no history.
    pub fn condition(&mut self, target: &TargetSnapshot, sources: &Sources) -> Option<Condition> {
        let history = self
            .by_id
            .get_mut(&target.identity.id)
            .filter(|_| target.state.is_served())?;
        history.follow(&target.identity);
        Some(history.check(
            target,
            &Vec::from_iter(sources.overviews_of(&target.identity.info)),
        ))
    }

    pub fn plots(&self, id: &str, sources: &Sources) -> Vec<PlotData> {
        self.by_id.get(id).map_or_else(Vec::new, |history| {
            let overviews = Vec::from_iter(sources.overviews_of(&history.identity.info));
            history.timeline.plots(plots_of(&overviews))
        })
    }

    /// For each service by its rendered labels, the process of it that was seen last.
    pub fn last_processes(&self) -> HashMap<&str, &Arc<Identity>> {
        let mut all = Vec::from_iter(self.by_id.values());
        all.sort_by(|a, b| last_time(a).total_cmp(&last_time(b)));
        let of_services = all
            .into_iter()
            .filter_map(|it| Some((&*it.service.as_ref()?.rendered_labels, &it.identity)));
        of_services.collect()
    }

    /// Forgets the IDs that nothing holds, unless their service is remembered. `is_running` gives `None`
    /// for a service that is forgotten.
    pub fn prune(
        &mut self,
        now: f64,
        is_held: impl Fn(&str) -> bool,
        is_running: impl Fn(&Identity) -> Option<bool>,
    ) {
        let mut ended = Vec::new();
        self.by_id.retain(|id, history| {
            if is_held(id) {
                return true;
            }
            let is_kept = match history.service.as_deref().and_then(&is_running) {
                Some(true) => now - last_time(history) < WINDOW,
                Some(false) => true,
                None => false,
            };
            // A flood of short jobs must not push out a service that has run for a while.
            let rank = (
                history.timeline.point_count() > 2,
                last_time(history) as u64,
            );
            ended.extend(is_kept.then(|| (rank, id.clone())));
            is_kept
        });
        ended.sort_unstable();
        for (_, id) in ended.iter().rev().skip(MAX_ENDED) {
            self.by_id.remove(id);
        }
        let share = self.max_bytes / self.by_id.len().max(1);
        for (_, id) in &ended {
            self.by_id
                .get_mut(id)
                .into_iter()
                .for_each(|it| it.timeline.shrink_to(share));
        }
        self.by_id.shrink_to(2 * self.by_id.len());
    }

    #[cfg(test)]
    pub fn heap_bytes(&self) -> usize {
        self.by_id.values().map(|it| it.timeline.heap_bytes()).sum()
    }

    fn step(&self) -> f64 {
        (STEP_PER_TARGET * self.by_id.len() as f64).clamp(MIN_STEP, MAX_STEP)
    }

    fn is_due_after(&self, step: f64, id: &str, now: f64) -> bool {
        self.last_time(id)
            .is_none_or(|it| is_step_apart(step, it, now))
    }
}

fn is_step_apart(step: f64, last: f64, now: f64) -> bool {
    (now - last).abs() >= STEP_TOLERANCE * step
}

fn last_time(history: &TargetHistory) -> f64 {
    history.timeline.last_time().unwrap_or(0.0)
}
