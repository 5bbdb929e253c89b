//! Applies the limits on one target's series.
//!
//! Past `limits.series_per_target` a metric is left out whole, since a sum over
//! some of its labels would be a wrong number. One long label costs only its own series.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use crate::model::{Limits, Problem, SeriesDefinition, names};
use crate::series::SamplerSettings;

/// A line of a scrape counts once more for each time that its text is this long.
const LINE_BYTES: usize = 512;

pub struct PerTargetLimits<'a> {
    label_length: usize,
    left_out: HashSet<&'a str>,
    /// How many sample lines the admitted series add to a scrape.
    pub lines: usize,
    pub problems: Vec<Problem>,
}

impl<'a> PerTargetLimits<'a> {
    pub fn new(
        definitions: impl Iterator<Item = &'a SeriesDefinition>,
        limits: &Limits,
        sampler: &SamplerSettings,
    ) -> Self {
        let mut per_target = Self {
            label_length: limits.label_length.get(),
            left_out: HashSet::new(),
            lines: 0,
            problems: Vec::new(),
        };
        let mut by_name: HashMap<_, usize> = HashMap::new();
        for definition in definitions {
            let name = definition.family.name();
            if per_target.admits(definition) {
                let bytes: usize = texts(definition).map(str::len).sum();
                let lines = sampler.lines_of(definition) * (1 + bytes / LINE_BYTES);
                *by_name.entry(name).or_default() += lines;
                per_target.lines += lines;
            } else if per_target.problems.is_empty() {
                let (name, limit) = (names::shorten(name), limits.label_length);
                let cause = format!(
                    "a series of {name} has a name or label of over {limit} bytes, so it is left out"
                );
                per_target
                    .problems
                    .push(Problem::past_limit("label_length", cause));
            }
        }
        let limit = limits.series_per_target.get();
        let mut largest_first =
            Vec::from_iter(by_name.into_iter().filter(|_| per_target.lines > limit));
        largest_first.sort_unstable_by_key(|&(name, lines)| (Reverse(lines), name));
        for &(name, lines) in &largest_first {
            if per_target.lines > limit {
                per_target.left_out.insert(name);
                per_target.lines -= lines;
            }
        }
        if let Some((name, _)) = largest_first.first() {
            let (name, others) = (names::shorten(name), per_target.left_out.len() - 1);
            let cause = format!(
                "the target has over {limit} series, so {name} and {others} more of its largest metrics are left out"
            );
            per_target
                .problems
                .push(Problem::past_limit("series_per_target", cause));
        }
        per_target
    }

    pub fn admits(&self, definition: &SeriesDefinition) -> bool {
        texts(definition).all(|text| text.len() <= self.label_length)
            && !self.left_out.contains(definition.family.name())
    }
}

fn texts(definition: &SeriesDefinition) -> impl Iterator<Item = &str> {
    let labels = definition
        .labels
        .iter()
        .flat_map(|(name, value)| [&**name, &**value]);
    labels.chain([definition.family.name()])
}
