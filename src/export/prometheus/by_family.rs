//! Orders a snapshot's values by family. A snapshot is ordered by target, but every Prometheus format
//! needs each family's samples in one block.

use std::ops::Range;
use std::sync::Arc;

use super::family_index::{Block, FamilyIndex, IndexCache, Run};
use super::family_text::FamilyTexts;
use super::line_parts::{Part, pad};
use crate::memory::{prefetch, prefetch_counts, prefetch_values};
use crate::model::{
    Family, Section, SeriesTable, Snapshot, StoredValue, TargetSnapshot, Value, Values,
};

/// Labels and histograms lie behind several pointers, and each is likely to miss the cache. The last pointer
/// is prefetched this many runs or values ahead, the one before it twice as many, and so on.
const LOOKAHEAD: usize = 3;

pub struct SamplesByFamily {
    index: Arc<FamilyIndex>,
    /// The table of each section.
    tables: Vec<Arc<SeriesTable>>,
    /// One for each series, in the order in which they are served.
    values: Values,
    /// The labels of all targets, and where those of each lie.
    identities: Vec<u8>,
    identity_ranges: Vec<Range<u32>>,
    pub native_histograms: bool,
}

/// How far an encoder has got in one block.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    run: usize,
    /// How many targets of that run are done, and how many series of the next target.
    targets: u32,
    of_target: u32,
    /// How many series of the block are done.
    of_block: usize,
}

#[derive(Clone, Copy)]
pub struct TargetSample<'a> {
    /// The labels of its target. The exporter's own series have none.
    pub identity: Part<'a>,
    pub labels: Part<'a>,
    pub value: StoredValue<'a>,
}

impl SamplesByFamily {
    pub fn new(snapshot: Snapshot) -> Self {
        Self::with_cache(snapshot, &IndexCache::default(), 0)
    }

    /// `max_bytes` is the most that `cache` may keep.
    pub fn with_cache(snapshot: Snapshot, cache: &IndexCache, max_bytes: usize) -> Self {
        let all = snapshot.targets.iter().map(|it| &it.sections[..]);
        let all = all.chain([&snapshot.own[..]]).zip(0..);
        let tables =
            all.flat_map(|(sections, target)| sections.iter().map(move |it| (&it.table, target)));
        let tables = Vec::from_iter(tables);
        let index = cache.get(&tables, max_bytes);
        let mut next_series = Vec::from_iter(index.blocks.iter().map(|it| it.first_series));
        let mut all = Self {
            tables: Vec::with_capacity(tables.len()),
            values: Values::absent(index.series_count),
            identities: Vec::new(),
            identity_ranges: Vec::with_capacity(snapshot.targets.len() + 1),
            native_histograms: snapshot.native_histograms,
            index,
        };
        let mut targets = snapshot.targets.into_iter();
        while let Some(target) = targets.next() {
            prefetch_targets(targets.as_slice());
            all.add_target(
                &target.identity.rendered_labels,
                target.sections,
                &mut next_series,
            );
        }
        all.add_target("", snapshot.own, &mut next_series);
        pad(&mut all.identities);
        all
    }

    /// `next_series` has, for each block, the position of its next value.
    fn add_target(
        &mut self,
        identity: &str,
        sections: impl IntoIterator<Item = Section>,
        next_series: &mut [u32],
    ) {
        let start = self.identities.len() as u32;
        self.identities.extend_from_slice(identity.as_bytes());
        self.identity_ranges
            .push(start..self.identities.len() as u32);
        for section in sections {
            let places = self
                .index
                .placements(self.tables.len())
                .iter()
                .flat_map(|it| {
                    let next = &mut next_series[it.block as usize];
                    *next += it.length;
                    (*next - it.length) as usize..*next as usize
                });
            self.values
                .copy_from(&section.values, section.table.value_indexes().zip(places));
            self.tables.push(section.table);
        }
    }

    /// There is one block for each family, and they are sorted by name.
    pub fn block_count(&self) -> usize {
        self.index.blocks.len()
    }

    pub fn family(&self, block: usize) -> &Family {
        let first = &self.index.runs(block)[0];
        &self.tables[first.section as usize].groups[first.group as usize].family
    }

    pub fn texts(&self) -> &FamilyTexts {
        &self.index.texts
    }

    /// Passes the block's samples from `cursor` on to `visit`, until that returns false. Returns
    /// whether the block's end was reached, after which `cursor` is of no more use.
    #[inline]
    pub fn visit<'a>(
        &'a self,
        block: usize,
        cursor: &mut Cursor,
        mut visit: impl FnMut(TargetSample<'a>) -> bool,
    ) -> bool {
        let (runs, block) = (self.index.runs(block), &self.index.blocks[block]);
        let mut at = block.first_series as usize + cursor.of_block;
        for (number, run) in runs.iter().enumerate().skip(cursor.run) {
            self.prefetch_tables(&runs[number..]);
            let (table, series) = (&*self.tables[run.section as usize], &run.series);
            let mut first_position = series.start + std::mem::take(&mut cursor.of_target);
            let first_target = run.targets.start + std::mem::take(&mut cursor.targets);
            for target in first_target..run.targets.end {
                let Range { start, end } = self.identity_ranges[target as usize];
                let identity = Part::of(&self.identities, start as usize..end as usize);
                for position in std::mem::replace(&mut first_position, series.start)..series.end {
                    at += 1;
                    let Some(value) = self.value(block, at - 1) else {
                        continue;
                    };
                    let labels = Part::of(table.arrays().1.as_bytes(), table.label_range(position));
                    if !visit(TargetSample {
                        identity,
                        labels,
                        value,
                    }) {
                        *cursor = Cursor {
                            run: number,
                            targets: target - run.targets.start,
                            of_target: position + 1 - series.start,
                            of_block: at - block.first_series as usize,
                        };
                        return false;
                    }
                }
            }
        }
        true
    }

    #[inline(always)]
    fn value(&self, block: &Block, at: usize) -> Option<StoredValue<'_>> {
        let value = self.values.get(at)?;
        if let StoredValue::Other(_) = value {
            self.prefetch_histograms(at);
            if block.counts_estimates {
                return value.estimated_observations();
            }
        }
        Some(value)
    }

    fn prefetch_tables(&self, runs: &[Run]) {
        let table =
            |steps: usize| Some(&*self.tables[runs.get(steps * LOOKAHEAD)?.section as usize]);
        table(2).into_iter().for_each(prefetch);
        if let Some((entries, labels)) = table(1).map(SeriesTable::arrays) {
            prefetch(&entries[0]);
            prefetch(&labels.as_bytes()[..labels.len().min(128)]);
        }
    }

    fn prefetch_histograms(&self, at: usize) {
        let other = |steps: usize| {
            let at = Some(at + steps * LOOKAHEAD).filter(|&it| it < self.values.len())?;
            match self.values.get(at)? {
                StoredValue::Other(value) => Some(value),
                StoredValue::Number(_) => None,
            }
        };
        other(3).into_iter().for_each(prefetch);
        if let Some(Value::Distribution(it)) = other(2) {
            prefetch(&**it);
        }
        if let Some(Value::Distribution(it)) = other(1) {
            prefetch(&*it.counts);
        }
    }

    /// The memory that it can keep in use. Tables count too, since their targets may drop them.
    pub fn heap_bytes(&self) -> usize {
        self.index.table_bytes
            + self.index.heap_bytes()
            + size_of_val(&*self.tables)
            + self.values.heap_bytes()
            + self.identities.len()
            + size_of_val(&*self.identity_ranges)
    }
}

/// Prefetches for the next three targets. A pointer can be followed without waiting only once an earlier call
/// has fetched it, so the nearer a target is, the deeper this goes.
fn prefetch_targets(upcoming: &[TargetSnapshot]) {
    if let Some(target) = upcoming.get(2) {
        prefetch(&target.identity.rendered_labels);
        for section in &target.sections {
            prefetch(&*section.table);
            prefetch(&*section.values);
        }
    }
    if let Some(target) = upcoming.get(1) {
        prefetch(&*target.identity.rendered_labels);
        for section in &target.sections {
            section
                .table
                .arrays()
                .0
                .first()
                .into_iter()
                .for_each(prefetch);
            prefetch_values(&section.values);
        }
    }
    if let Some(target) = upcoming.first() {
        let others = target.sections.iter().flat_map(|it| it.values.arrays().2);
        for value in others.take(16) {
            if let Value::Distribution(it) = value {
                prefetch_counts(it);
            }
        }
    }
}
