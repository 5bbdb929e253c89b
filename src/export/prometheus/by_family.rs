//! Regroups a snapshot by family. A snapshot is ordered by target, but every Prometheus format
//! needs each family's samples in one block.
//!
//! The values are copied into the order in which they are written. Following pointers to each target
//! once for every family would cost a cache miss for every line.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Family, LabelText, Section, SeriesTable, Snapshot, StoredValue, Values};

pub struct SamplesByFamily {
    /// One block for each family, sorted by name.
    pub blocks: Vec<Block>,
    runs: Vec<Run>,
    values: Values,
    /// The table of each section, and where its target's labels lie in `identities`.
    sections: Vec<(Arc<SeriesTable>, Range<u32>)>,
    identities: String,
    pub native_histograms: bool,
}

pub struct Block {
    pub family: Arc<Family>,
    runs: Range<usize>,
    values: Range<usize>,
}

/// The series that one section has of one family, by their positions in its table.
#[derive(Clone, Default)]
struct Run {
    section: u32,
    series: Range<u32>,
}

/// How far an encoder has got in one block.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    run: usize,
    series: u32,
    value: usize,
}

#[derive(Clone, Copy)]
pub struct TargetSample<'a> {
    /// The labels of its target. The exporter's own series have none.
    pub identity: LabelText<'a>,
    pub labels: LabelText<'a>,
    pub value: StoredValue<'a>,
}

impl SamplesByFamily {
    pub fn new(snapshot: Snapshot) -> Self {
        let mut identities = String::new();
        let mut unsorted = Vec::with_capacity(3 * snapshot.targets.len() + 1);
        for target in snapshot.targets {
            let start = identities.len() as u32;
            identities.push_str(&target.identity.rendered_labels);
            let identity = start..identities.len() as u32;
            unsorted.extend(target.sections.into_iter().map(|it| (it, identity.clone())));
        }
        unsorted.extend(snapshot.own.into_iter().map(|it| (it, 0..0)));

        let (mut blocks, blocks_of_groups, first_groups) =
            find_blocks(unsorted.iter().map(|it| &it.0));
        let (mut run_count, mut value_count) = (0, 0);
        for Block { runs, values, .. } in &mut blocks {
            let starts = (run_count, value_count);
            (run_count, value_count) = (run_count + runs.end, value_count + values.end);
            (*runs, *values) = (starts.0..starts.0, starts.1..starts.1);
        }

        let (mut runs, mut values) = (vec![Run::default(); run_count], Values::absent(value_count));
        let mut sections = Vec::with_capacity(unsorted.len());
        for ((section, identity), first) in unsorted.into_iter().zip(first_groups) {
            for (group, &block) in section.table.groups.iter().zip(&blocks_of_groups[first..]) {
                let block = &mut blocks[block];
                runs[block.runs.end] = Run {
                    section: sections.len() as u32,
                    series: group.series.clone(),
                };
                section.copy_values(group, &mut values, block.values.end);
                block.runs.end += 1;
                block.values.end += group.series.len();
            }
            sections.push((section.table, identity));
        }
        blocks.sort_unstable_by(|a, b| a.family.name().cmp(b.family.name()));
        Self {
            blocks,
            runs,
            values,
            sections,
            identities,
            native_histograms: snapshot.native_histograms,
        }
    }

    /// Passes the block's samples from `cursor` on to `visit`, until that returns false. Returns
    /// whether the block's end was reached.
    #[inline]
    pub fn visit<'a>(
        &'a self,
        block: &Block,
        cursor: &mut Cursor,
        mut visit: impl FnMut(TargetSample<'a>) -> bool,
    ) -> bool {
        for run in &self.runs[block.runs.clone()][cursor.run..] {
            let (table, identity) = &self.sections[run.section as usize];
            let identity = &self.identities[identity.start as usize..identity.end as usize];
            for position in run.series.start + cursor.series..run.series.end {
                let value = self.values.stored(block.values.start + cursor.value);
                (cursor.series, cursor.value) = (cursor.series + 1, cursor.value + 1);
                let sample = |value| TargetSample {
                    identity: LabelText(identity),
                    labels: table.labels(position),
                    value,
                };
                if value.is_some_and(|it| !visit(sample(it))) {
                    return false;
                }
            }
            (cursor.run, cursor.series) = (cursor.run + 1, 0);
        }
        true
    }

    /// The memory that it can keep in use. Tables count too, since their targets may drop them.
    pub fn heap_bytes(&self) -> usize {
        let tables = self.sections.iter().map(|it| (Arc::as_ptr(&it.0), &it.0));
        let tables = FxHashMap::from_iter(tables);
        tables.values().map(|it| it.heap_bytes()).sum::<usize>()
            + size_of_val(&*self.blocks)
            + size_of_val(&*self.runs)
            + size_of_val(&*self.sections)
            + self.values.heap_bytes()
            + self.identities.len()
    }
}

/// Returns a block for each family, whose ranges only have the right lengths. With them come the
/// block of each group of each table, and for each section where its table's groups begin in that list.
fn find_blocks<'a>(
    sections: impl Iterator<Item = &'a Section>,
) -> (Vec<Block>, Vec<usize>, Vec<usize>) {
    let (mut blocks, mut blocks_of_groups) = (Vec::new(), Vec::new());
    let (mut by_family, mut by_table) = (FxHashMap::default(), FxHashMap::default());
    let first_groups = sections.map(|Section { table, .. }| {
        // Many targets share a table, so the blocks of its groups are looked up only once.
        let first = *by_table.entry(Arc::as_ptr(table)).or_insert_with(|| {
            by_family.reserve(table.groups.len());
            blocks_of_groups.extend(table.groups.iter().map(|group| {
                let family = &group.family;
                *by_family.entry(Arc::as_ptr(family)).or_insert_with(|| {
                    blocks.push(Block {
                        family: Arc::clone(family),
                        runs: 0..0,
                        values: 0..0,
                    });
                    blocks.len() - 1
                })
            }));
            blocks_of_groups.len() - table.groups.len()
        });
        for (group, &block) in table.groups.iter().zip(&blocks_of_groups[first..]) {
            blocks[block].runs.end += 1;
            blocks[block].values.end += group.series.len();
        }
        first
    });
    let first_groups = first_groups.collect();
    (blocks, blocks_of_groups, first_groups)
}
