//! The last values of targets that have ended, kept for the next push.

use std::collections::VecDeque;

use crate::model::TargetSnapshot;

/// Past this many, or past `max_bytes`, the oldest are lost, so that a dead receiver cannot make
/// memory grow.
const CAPACITY: usize = 1000;
/// What pushes remember of each total, with room for the series that have gone.
pub const PUSH_BYTES_PER_SERIES: usize = 64;

#[derive(Default)]
pub struct EndedTargets {
    /// Each target with the memory that it keeps in use, oldest first.
    waiting: VecDeque<(TargetSnapshot, usize)>,
    pub max_bytes: usize,
    pub lost: u64,
}

impl EndedTargets {
    pub fn add(&mut self, target: TargetSnapshot) {
        let bytes = bytes_of(&target);
        // One that can never fit must not push out the others.
        match bytes <= self.max_bytes {
            true => self.waiting.push_back((target, bytes)),
            false => self.lost += 1,
        }
        self.trim();
    }

    pub fn take(&mut self) -> Vec<TargetSnapshot> {
        self.waiting.drain(..).map(|(target, _)| target).collect()
    }

    /// Keeps those that could not be delivered for the next push.
    pub fn put_back(&mut self, targets: Vec<TargetSnapshot>) {
        for target in targets.into_iter().rev() {
            let bytes = bytes_of(&target);
            self.waiting.push_front((target, bytes));
        }
        self.trim();
    }

    fn trim(&mut self) {
        let mut total: usize = self.waiting.iter().map(|it| it.1).sum();
        while (total > self.max_bytes || self.waiting.len() > CAPACITY)
            && let Some((_, bytes)) = self.waiting.pop_front()
        {
            total -= bytes;
            self.lost += 1;
        }
    }
}

fn bytes_of(target: &TargetSnapshot) -> usize {
    target.heap_bytes() + PUSH_BYTES_PER_SERIES * target.series_count()
}
