//! Applies the limits on one target's series.
//!
//! Past `limits.series_per_target` a metric is left out whole, since a sum over
//! some of its labels would be a wrong number. One long label costs only its own series.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::SamplerSettings;
use crate::model::{Definition, Limits, ListedSeries, Problem, SeriesList, names};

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
    pub fn new(lists: &[&'a SeriesList], limits: &Limits, sampler: &SamplerSettings) -> Self {
        let mut per_target = Self {
            label_length: limits.label_length.get(),
            left_out: HashSet::new(),
            lines: 0,
            problems: Vec::new(),
        };
        let mut by_name: HashMap<_, usize> = HashMap::new();
        for list in lists {
            let mut counts = vec![0; list.definitions.len()];
            for series in list.iter() {
                let definition = &list.definitions[series.definition];
                if definition.is_spare {
                    continue;
                }
                let name = definition.family.name();
                if per_target.admits(definition, series) {
                    counts[series.definition] += 1 + text_length(name, series) / LINE_BYTES;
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
            for (definition, count) in list.definitions.iter().zip(counts) {
                let lines = count * sampler.lines_of(definition);
                *by_name.entry(definition.family.name()).or_default() += lines;
                per_target.lines += lines;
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

    pub fn admits(&self, definition: &Definition, series: ListedSeries<'_>) -> bool {
        let (name, limit) = (definition.family.name(), self.label_length);
        let is_short = |(name, value): (&str, Cow<'_, str>)| name.len().max(value.len()) <= limit;
        !definition.is_spare
            && name.len() <= limit
            && (series.labels.0.len() <= limit || series.labels.iter().all(is_short))
            && (self.left_out.is_empty() || !self.left_out.contains(name))
    }
}

/// The length of the name and labels, or 0 if it is certain to be short.
fn text_length(name: &str, series: ListedSeries<'_>) -> usize {
    let of_labels = series
        .labels
        .iter()
        .map(|(name, value)| name.len() + value.len());
    match name.len() + series.labels.0.len() < LINE_BYTES {
        true => 0,
        false => name.len() + of_labels.sum::<usize>(),
    }
}
