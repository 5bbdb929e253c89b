//! The rule for `shm_target_up`, and which reader is to blame when it is 0.
//!
//! A target is up if at least one of its inputs can be read, and no required one is unreadable or
//! corrupt. The same rule, applied to the inputs of one source, gives `shm_target_source_up`.

use super::reader_result::ReaderResult;
use crate::discovery::DiscoveredTarget;
use crate::model::{Problem, Reason};
use crate::source::Input;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Readable,
    /// Something was read, but a required input is unreadable or corrupt.
    Damaged,
    /// The only problems are those that a program has while it starts.
    NotReady,
    Unreadable,
}

pub struct HealthReport {
    pub health: Health,
    pub problems: Vec<Problem>,
    /// For a target with several sources, the name of each and whether it is up.
    pub sources: Vec<(String, bool)>,
}

impl HealthReport {
    pub fn new(target: &DiscoveredTarget, results: &[ReaderResult]) -> Self {
        let has_several_sources = target.info.source.contains(',');
        let input_of = |result: &ReaderResult| Some(&target.inputs[result.input?]);
        let mut problems = target.problems.clone();
        for result in results {
            let source = input_of(result).filter(|_| has_several_sources);
            problems.extend(result.problems().map(|problem| match source {
                Some(input) => Problem {
                    cause: format!("{}: {}", input.source.name, problem.cause).into(),
                    ..problem.clone()
                },
                None => problem.clone(),
            }));
        }

        let inputs = || results.iter().filter_map(|it| Some((input_of(it)?, it)));
        // Why a process has no region is told only once its memory has failed to stand in for one.
        let of_memory = || inputs().filter(|(input, _)| input.memory().is_some());
        let has_failed = |(_, it): (_, &ReaderResult)| {
            it.outcome
                .as_ref()
                .is_err_and(|it| it.reason != Reason::NotReady)
        };
        if of_memory().next().is_some() && of_memory().all(has_failed) {
            problems.splice(..0, target.problems_without_memory.iter().cloned());
        }
        let is_starting = |it: &Problem| {
            matches!(
                it.reason,
                Reason::NotReady | Reason::NoRegion | Reason::Timeout
            )
        };
        let health = if is_up(inputs()) {
            Health::Readable
        } else if problems.iter().all(is_starting) {
            Health::NotReady
        } else if inputs().any(|(_, it)| it.outcome.is_ok()) {
            Health::Damaged
        } else {
            Health::Unreadable
        };

        let names = target
            .info
            .source
            .split(',')
            .filter(|_| has_several_sources);
        let sources = names.map(|name| {
            let its_inputs = inputs().filter(|(input, _)| input.source.name == name);
            (name.into(), is_up(its_inputs))
        });
        Self {
            health,
            sources: sources.collect(),
            problems,
        }
    }
}

fn is_up<'a>(inputs: impl Iterator<Item = (&'a Input, &'a ReaderResult)>) -> bool {
    let mut is_any_sound = false;
    for (input, result) in inputs {
        if result.outcome.is_ok() && result.problems().all(|it| it.reason != Reason::Corrupt) {
            is_any_sound = true;
        } else if input.is_required() {
            return false;
        }
    }
    is_any_sound
}
