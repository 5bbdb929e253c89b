//! Lets equal requests that wait together share one answer. None gets an answer that was begun before it came.

use std::collections::HashMap;
use std::hash::Hash;
use std::io;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// For each request, the group whose answer has not been begun.
pub struct Coalescer<Q, A>(Mutex<HashMap<Q, Weak<Group<A>>>>);

pub struct Group<A> {
    has_started: Mutex<bool>,
    answer: Mutex<Option<A>>,
}

impl<Q, A> Default for Coalescer<Q, A> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Q: Eq + Hash, A> Coalescer<Q, A> {
    pub fn join(&self, request: Q) -> Arc<Group<A>> {
        let mut open = self.0.lock();
        open.retain(|_, group| group.upgrade().is_some_and(|it| !*it.has_started.lock()));
        let entry = open.entry(request).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let group = Arc::new(Group {
                has_started: Mutex::new(false),
                answer: Mutex::new(None),
            });
            *entry = Arc::downgrade(&group);
            group
        })
    }
}

impl<A: Clone> Group<A> {
    /// Only the first of a group runs `work`, unless that fails.
    pub fn answer(&self, work: impl FnOnce() -> io::Result<A>) -> io::Result<A> {
        *self.has_started.lock() = true;
        let mut answer = self.answer.lock();
        let known = answer.take().map_or_else(work, Ok)?;
        Ok(answer.insert(known).clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_shared_only_with_those_who_asked_the_same_before_it_began() {
        let coalescer = Coalescer::default();
        let [first, second, other] = ["a", "a", "b"].map(|it| coalescer.join(it));
        let mut late = None;
        let work = || {
            late = Some(coalescer.join("a"));
            Ok(1)
        };
        assert_eq!(first.answer(work).unwrap(), 1);
        let answers = [second, other, late.unwrap()].map(|it| it.answer(|| Ok(2)).unwrap());
        assert_eq!(answers, [1, 2, 2]);
    }
}
