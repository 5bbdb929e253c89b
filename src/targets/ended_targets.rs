//! The last values of targets that have ended, kept for the next push.

use crate::model::TargetSnapshot;

/// Past this, the oldest are lost, so that a dead receiver cannot make memory grow.
const CAPACITY: usize = 1000;

#[derive(Default)]
pub struct EndedTargets {
    /// This is false without pushes, since nobody would take the values.
    pub is_wanted: bool,
    waiting: std::collections::VecDeque<TargetSnapshot>,
    pub lost: u64,
}

impl EndedTargets {
    pub fn add(&mut self, target: TargetSnapshot) {
        if self.is_wanted {
            self.waiting.push_back(target);
            self.trim();
        }
    }

    pub fn take(&mut self) -> Vec<TargetSnapshot> {
        std::mem::take(&mut self.waiting).into()
    }

    /// Keeps those that could not be delivered for the next push.
    pub fn put_back(&mut self, targets: Vec<TargetSnapshot>) {
        for target in targets.into_iter().rev() {
            self.waiting.push_front(target);
        }
        self.trim();
    }

    fn trim(&mut self) {
        let excess = self.waiting.len().saturating_sub(CAPACITY);
        self.lost += self.waiting.drain(..excess).count() as u64;
    }
}
