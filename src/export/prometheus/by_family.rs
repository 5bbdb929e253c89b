//! Regroups a snapshot by family. A snapshot is ordered by target, but every Prometheus format
//! needs each family's samples in one block. Only an index is made; no value is copied.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Family, Identity, LabelText, Section, Snapshot, Value};

pub struct SamplesByFamily {
    /// One block for each family, sorted by name.
    pub blocks: Vec<Block>,
    /// Each section with its target, which is `None` for the exporter itself.
    sections: Vec<(Option<Arc<Identity>>, Section)>,
    pub native_histograms: bool,
}

pub struct Block {
    pub family: Arc<Family>,
    /// The index of each section that has the family, and of the group in that section's table.
    groups: Vec<(u32, u32)>,
}

/// How far an encoder has got in one block.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    group: usize,
    series: u32,
}

pub struct TargetSample<'a> {
    pub identity: Option<&'a Identity>,
    pub labels: LabelText<'a>,
    pub value: Cow<'a, Value>,
}

impl SamplesByFamily {
    pub fn new(snapshot: Snapshot) -> Self {
        let mut sections = Vec::with_capacity(3 * snapshot.targets.len() + 1);
        for target in snapshot.targets {
            let identity = Some(target.identity);
            sections.extend(target.sections.into_iter().map(|it| (identity.clone(), it)));
        }
        sections.extend(snapshot.own.into_iter().map(|it| (None, it)));

        // Many targets share a table, so the blocks of its groups are looked up only once.
        let (mut blocks, mut by_family, mut by_table) =
            (Vec::new(), FxHashMap::default(), FxHashMap::default());
        for (position, (_, Section { table, .. })) in (0..).zip(&sections) {
            let its_blocks = by_table.entry(Arc::as_ptr(table)).or_insert_with(|| {
                Vec::from_iter(table.groups.iter().map(|group| {
                    *by_family
                        .entry(Arc::as_ptr(&group.family))
                        .or_insert_with(|| {
                            let (family, groups) = (Arc::clone(&group.family), Vec::new());
                            blocks.push(Block { family, groups });
                            blocks.len() - 1
                        })
                }))
            });
            for (group, &block) in (0..).zip(&*its_blocks) {
                blocks[block].groups.push((position, group));
            }
        }
        blocks.sort_unstable_by(|a, b| a.family.name().cmp(b.family.name()));
        Self {
            blocks,
            sections,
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
        while let Some(&(section, group)) = block.groups.get(cursor.group) {
            let (identity, section) = &self.sections[section as usize];
            let group = &section.table.groups[group as usize];
            for position in group.series.start + cursor.series..group.series.end {
                let Some(value) = section.value(group, position) else {
                    continue;
                };
                let (identity, labels) = (identity.as_deref(), section.table.labels(position));
                if !visit(TargetSample {
                    identity,
                    labels,
                    value,
                }) {
                    cursor.series = position + 1 - group.series.start;
                    return false;
                }
            }
            (cursor.group, cursor.series) = (cursor.group + 1, 0);
        }
        true
    }

    /// The memory that it can keep in use. Tables count too, since their targets may drop them.
    pub fn heap_bytes(&self) -> usize {
        let mut tables = FxHashMap::default();
        let mut bytes = size_of_val(&*self.sections) + size_of_val(&*self.blocks);
        for (_, Section { table, values }) in &self.sections {
            tables
                .entry(Arc::as_ptr(table))
                .or_insert_with(|| table.heap_bytes());
            bytes += 192 + values.heap_bytes() + 12 * table.groups.len();
        }
        bytes + tables.values().sum::<usize>()
    }
}
