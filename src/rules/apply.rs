//! Applies the `[[rule]]` tables to a list of series, when the list or the rules change.
//!
//! The rules run once for each definition, and not for each series. Only a rule with `with_labels` or
//! `count` can treat two series of one definition differently. There the definition's path through the
//! rules forks into branches, and each series follows its own.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::edit::{Edited, RULE_ORIGIN};
use super::rule::Rule;
use crate::memory::AllocationGuard;
use crate::model::{
    CounterId, LabelText, ListedSeries, Problem, RawCounter, Reason, SeriesList, TargetInfo,
    keyed_hash, names, render_label, series_id,
};

/// The rules that apply to one target.
#[derive(Clone, Default, PartialEq)]
pub struct RuleSet {
    all: Arc<[Rule]>,
    indexes: Vec<usize>,
}

pub struct Ruled {
    pub series: Arc<SeriesList>,
    /// The index of each rule, and how many series it matched.
    pub matches: Vec<(usize, usize)>,
    pub problems: Vec<Problem>,
    /// Whether a series now reads the counters of another, so that none may be taken out of the row.
    pub has_joins: bool,
}

impl RuleSet {
    pub fn new(all: &Arc<[Rule]>, info: &TargetInfo) -> Self {
        let indexes = (0..all.len()).filter(|&index| all[index].table.target.matches(info));
        Self {
            indexes: indexes.collect(),
            all: Arc::clone(all),
        }
    }

    pub fn apply(
        &self,
        list: &Arc<SeriesList>,
        guard: &mut AllocationGuard,
    ) -> Result<Ruled, Problem> {
        let mut ruled = Ruled {
            series: Arc::clone(list),
            matches: self.indexes.iter().map(|&index| (index, 0)).collect(),
            problems: Vec::new(),
            has_joins: false,
        };
        if self.indexes.is_empty() {
            return Ok(ruled);
        }
        let mut tree = Tree {
            rules: self,
            list,
            branches: Vec::new(),
            forks: FxHashMap::default(),
            by_raw_name: None,
        };
        for definition in &list.definitions {
            tree.add_branch(Edited::new(definition), 0, Vec::new(), guard)?;
        }
        guard.allow(32 * list.len())?;
        let mut ends = Vec::with_capacity(list.len());
        for series in list.iter() {
            ends.push(tree.follow(series, guard)?);
        }
        for branch in &tree.branches {
            for &position in &branch.matched {
                ruled.matches[position].1 += branch.series;
            }
        }
        if ruled.matches.iter().any(|it| it.1 > 0) {
            ruled.has_joins = tree
                .branches
                .iter()
                .any(|it| it.edited.joined_with.is_some());
            let mut series = tree.collect(&ends, &mut ruled.problems, guard)?;
            let rules = Vec::from_iter(self.indexes.iter().map(|&it| self.all[it].hash));
            // The source's whole list is hashed, since a joined counter need not be in the new one.
            series.closure_hash = list.content_hash().map(|it| keyed_hash((it, rules)));
            ruled.series = Arc::new(series);
        }
        Ok(ruled)
    }
}

/// The paths of the definitions through the rules. The first branches are those of the definitions.
struct Tree<'a> {
    rules: &'a RuleSet,
    list: &'a SeriesList,
    branches: Vec<Branch>,
    /// The branch that follows another, by what the rule at its end found in a series.
    forks: FxHashMap<(usize, Finding), usize>,
    /// The index of each series that is a raw counter, by its name and labels.
    by_raw_name: Option<HashMap<(&'a str, LabelText<'a>), usize>>,
}

/// A stretch of rules that treat all its series alike.
struct Branch {
    edited: Edited,
    /// The positions of the rules that matched, and how many series came this way.
    matched: Vec<usize>,
    series: usize,
    /// The position of the rule at which it forks, and the name that this rule's `count` gives.
    fork: Option<(usize, Option<String>)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Finding {
    NoMatch,
    Match,
    /// The cells of the counter of operations, counted from the series' own first counter.
    Count(Vec<CounterId>),
}

impl<'a> Tree<'a> {
    fn rule(&self, position: usize) -> (usize, &'a Rule) {
        let index = self.rules.indexes[position];
        (index, &self.rules.all[index])
    }

    /// Applies the rules from position `first` on, up to one that must look at each series.
    fn add_branch(
        &mut self,
        mut edited: Edited,
        first: usize,
        mut matched: Vec<usize>,
        guard: &mut AllocationGuard,
    ) -> Result<usize, Problem> {
        let (mut fork, mut full_name) = (None, edited.definition.family.full_name());
        for position in first..self.rules.indexes.len() {
            let (index, rule) = self.rule(position);
            let raw = edited.definition.raw.clone();
            let name = name_to_match(rule, &edited, raw.as_deref(), &full_name);
            let Some(captures) = name.and_then(|it| rule.pattern.captures(it)) else {
                continue;
            };
            if rule.table.count.is_some() || !rule.table.with_labels.is_empty() {
                let count = rule.table.count.as_ref();
                fork = Some((
                    position,
                    count.map(|it| it.expand(&captures, "", str::to_owned)),
                ));
                break;
            }
            if edited.apply(index, rule, &captures, None) {
                matched.push(position);
                full_name = edited.definition.family.full_name();
            }
        }
        let of_labels: usize = edited
            .labels
            .iter()
            .map(|it| 96 + it.0.len() + it.1.len())
            .sum();
        guard.allow(edited.definition.heap_bytes() + of_labels + 8 * matched.len())?;
        self.branches.push(Branch {
            edited,
            matched,
            series: 0,
            fork,
        });
        Ok(self.branches.len() - 1)
    }

    /// Returns the branch in which `series` ends.
    fn follow(
        &mut self,
        series: ListedSeries<'a>,
        guard: &mut AllocationGuard,
    ) -> Result<usize, Problem> {
        let mut branch = series.definition;
        loop {
            self.branches[branch].series += 1;
            let Some((position, count_name)) = self.branches[branch].fork.clone() else {
                return Ok(branch);
            };
            let (index, rule) = self.rule(position);
            let edited = &self.branches[branch].edited;
            let has_labels = rule.table.with_labels.iter().all(|(name, pattern)| {
                match edited.labels.iter().find(|it| it.0 == *name) {
                    Some((_, value)) => pattern.matches(value),
                    None => pattern.matches(&series.labels.get(name).unwrap_or_default()),
                }
            });
            let finding = match &count_name {
                _ if !has_labels => Finding::NoMatch,
                Some(name) => self
                    .find_count(name, series)
                    .map_or(Finding::NoMatch, Finding::Count),
                None => Finding::Match,
            };
            let key = (branch, finding);
            if let Some(&next) = self.forks.get(&key) {
                branch = next;
                continue;
            }
            let (mut edited, mut matched) = (self.branches[branch].edited.clone(), Vec::new());
            let (raw, full_name) = (
                edited.definition.raw.clone(),
                edited.definition.family.full_name(),
            );
            let count = match (&key.1, count_name) {
                (Finding::Count(cells), Some(name)) => Some(RawCounter {
                    name,
                    cells: cells.clone(),
                }),
                _ => None,
            };
            if key.1 != Finding::NoMatch
                && let Some(name) = name_to_match(rule, &edited, raw.as_deref(), &full_name)
                && let Some(captures) = rule.pattern.captures(name)
                && edited.apply(index, rule, &captures, count.as_ref())
            {
                matched.push(position);
            }
            branch = self.add_branch(edited, position + 1, matched, guard)?;
            self.forks.insert(key, branch);
        }
    }

    /// Each instance of a category has a counter of that name, so the labels must match too.
    fn find_count(&mut self, name: &str, total: ListedSeries<'a>) -> Option<Vec<CounterId>> {
        let list = self.list;
        let by_raw_name = self.by_raw_name.get_or_insert_with(|| {
            let mut by_raw_name = HashMap::new();
            for (index, series) in list.iter().enumerate() {
                if let Some(raw) = &list.definitions[series.definition].raw {
                    by_raw_name
                        .entry((raw.name.as_str(), series.labels))
                        .or_insert(index);
                }
            }
            by_raw_name
        });
        let count = list.get(*by_raw_name.get(&(name, total.labels))?);
        let offset = count.first_counter.wrapping_sub(total.first_counter);
        let cells = list.definitions[count.definition]
            .raw
            .as_ref()?
            .cells
            .iter();
        Some(
            cells
                .map(|it| CounterId(it.0.wrapping_add(offset)))
                .collect(),
        )
    }

    /// Lists the series that are served. It leaves out each to which a rule gave a reserved name, or
    /// the name and labels of another series, and reports the rule.
    fn collect(
        &self,
        ends: &[usize],
        problems: &mut Vec<Problem>,
        guard: &mut AllocationGuard,
    ) -> Result<SeriesList, Problem> {
        let edited = |index: usize| &self.branches[ends[index]].edited;
        let mut order = Vec::from_iter((0..ends.len()).filter(|&it| edited(it).is_served()));
        order.sort_by_key(|&it| edited(it).named_by);
        let (mut list, mut labels) = (SeriesList::default(), String::new());
        let (mut definitions, mut families) = (FxHashMap::default(), HashMap::new());
        let (mut seen, mut reported) = (FxHashSet::default(), HashSet::new());
        for index in order {
            let (series, edited) = (self.list.get(index), edited(index));
            let definition = *definitions.entry(ends[index]).or_insert_with(|| {
                let mut definition = edited.definition.clone();
                let family = &mut definition.family;
                let first = families.entry((family.full_name(), family.kind()));
                let first = first.or_insert_with(|| family.clone());
                if family.origin() == RULE_ORIGIN {
                    *family = first.clone();
                }
                list.add_definition(definition)
            });
            set_labels(&mut labels, series.labels, &edited.labels);
            guard.allow(48 + labels.len())?;
            let (family, labels) = (&list.definitions[definition].family, LabelText(&labels));
            let is_new = seen.insert(series_id(family, labels));
            let (rule, conflict) = match edited.named_by {
                Some(rule) if names::is_reserved(family.name()) => {
                    (rule, "a name that is the exporter's own")
                }
                Some(rule) if !is_new => (rule, "the name and labels of another"),
                _ => {
                    let id = series.id ^ edited.joined_with.unwrap_or(0);
                    list.push(ListedSeries {
                        id,
                        definition,
                        labels,
                        ..series
                    });
                    continue;
                }
            };
            if reported.insert(rule) {
                let (number, name) = (rule + 1, family.full_name());
                problems.push(Problem::new(
                    Reason::RuleConflict,
                    format!("[[rule]] number {number} gives a series {conflict}, {name}, so it is left out"),
                    "put a capture in the rule's name or labels, or narrow its pattern",
                ));
            }
        }
        Ok(list)
    }
}

/// A `counter` rule matches the raw counter's name, and a `series` rule that of a series that exists.
fn name_to_match<'a>(
    rule: &Rule,
    edited: &Edited,
    raw: Option<&'a RawCounter>,
    full_name: &'a str,
) -> Option<&'a str> {
    match rule.is_for_raw {
        true => Some(&raw?.name),
        false => (!edited.definition.is_spare).then_some(full_name),
    }
}

fn set_labels(text: &mut String, own: LabelText<'_>, edits: &[(String, String)]) {
    text.clear();
    for (name, value) in own.iter() {
        if edits.iter().all(|it| it.0 != name) {
            render_label(text, name, &value);
        }
    }
    for (name, value) in edits.iter().filter(|it| !it.1.is_empty()) {
        render_label(text, name, value);
    }
}
