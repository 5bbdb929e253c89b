//! Tells where each series of a snapshot goes when the series are ordered by family.
//!
//! A *block* is all series of one family. A *run* is a part of a block in which targets that follow each
//! other have series with the same labels. The index depends only on the sections' tables, so the next
//! scrape can use it again.

use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::family_text::FamilyTexts;
use crate::model::SeriesTable;

/// The table of one section, and the number of its target.
pub type SectionTable<'a> = (&'a Arc<SeriesTable>, u32);

pub struct FamilyIndex {
    sections: Vec<IndexedSection>,
    /// For each distinct table, one for each of its groups.
    placements: Vec<Placement>,
    /// They are in the order of their families' names. None is empty.
    pub blocks: Vec<Block>,
    runs: Vec<Run>,
    pub series_count: usize,
    pub texts: FamilyTexts,
    /// The memory of the tables.
    pub table_bytes: usize,
}

struct IndexedSection {
    /// This does not keep the table alive, but no other table can get its address.
    table: Weak<SeriesTable>,
    target: u32,
    placements: Range<u32>,
}

/// Which block the series of one group go to, and how many they are.
#[derive(Clone, Copy)]
pub struct Placement {
    pub block: u32,
    pub length: u32,
}

pub struct Block {
    runs: Range<u32>,
    /// How many series the blocks before it have.
    pub first_series: u32,
    /// Whether a histogram in it stands for its number of estimated observations.
    pub counts_estimates: bool,
}

pub struct Run {
    /// The first of its sections, whose table has the labels for all.
    pub section: u32,
    /// An index into the groups of that table.
    pub group: u32,
    /// The positions of that group's series in the table.
    pub series: Range<u32>,
    pub targets: Range<u32>,
}

impl FamilyIndex {
    pub fn new(tables: &[SectionTable<'_>]) -> Self {
        // Many targets share a table, so the families of its groups are looked up only once.
        let distinct = FxHashMap::from_iter(tables.iter().map(|it| (Arc::as_ptr(it.0), it.0)));
        let groups = distinct.values().flat_map(|it| &it.groups);
        let families = FxHashMap::from_iter(groups.map(|it| (Arc::as_ptr(&it.family), &it.family)));
        let mut families = Vec::from_iter(families.into_values());
        families.sort_unstable_by_key(|it| it.name());
        let blocks_of_families =
            FxHashMap::from_iter(families.iter().map(|it| Arc::as_ptr(it)).zip(0..));

        let mut index = Self {
            sections: Vec::with_capacity(tables.len()),
            placements: Vec::with_capacity(distinct.values().map(|it| it.groups.len()).sum()),
            blocks: Vec::with_capacity(families.len()),
            runs: Vec::new(),
            series_count: 0,
            texts: FamilyTexts::default(),
            table_bytes: distinct.values().map(|it| it.heap_bytes()).sum(),
        };
        let mut placed = FxHashMap::default();
        for &(table, target) in tables {
            let placements = placed.entry(Arc::as_ptr(table)).or_insert_with(|| {
                let start = index.placements.len() as u32;
                index
                    .placements
                    .extend(table.groups.iter().map(|it| Placement {
                        block: blocks_of_families[&Arc::as_ptr(&it.family)],
                        length: it.series.len() as u32,
                    }));
                start..index.placements.len() as u32
            });
            index.sections.push(IndexedSection {
                table: Arc::downgrade(table),
                target,
                placements: placements.clone(),
            });
        }
        index.add_blocks(tables, families.len());
        index
    }

    fn add_blocks(&mut self, tables: &[SectionTable<'_>], count: usize) {
        let group_of = |run: &Run| {
            let table = tables[run.section as usize].0;
            (table, &table.groups[run.group as usize])
        };
        let have_same_labels = |a: &Run, b: &Run| {
            let labels = |run| {
                let (table, group) = group_of(run);
                group.series.clone().map(|it| table.labels(it).0)
            };
            std::ptr::eq(group_of(a).1, group_of(b).1) || labels(a).eq(labels(b))
        };
        // Each run with its block, and for each block the position of its latest run.
        let (mut runs, mut latest) = (Vec::<(u32, Run)>::new(), vec![None; count]);
        for (section, &(table, target)) in tables.iter().enumerate() {
            for (number, group) in (0..).zip(&table.groups) {
                let block = self.placements(section)[number as usize].block;
                let run = Run {
                    section: section as u32,
                    group: number,
                    series: group.series.clone(),
                    targets: target..target + 1,
                };
                match latest[block as usize].map(|it: usize| &mut runs[it].1) {
                    Some(last) if last.targets.end == target && have_same_labels(last, &run) => {
                        last.targets.end += 1;
                    }
                    _ => {
                        latest[block as usize] = Some(runs.len());
                        runs.push((block, run));
                    }
                }
            }
        }
        runs.sort_unstable_by_key(|(block, it)| (*block, it.section, it.group));
        let mut end = 0;
        for runs in runs.chunk_by(|a, b| a.0 == b.0) {
            let start = end;
            end += runs.len() as u32;
            self.blocks.push(Block {
                runs: start..end,
                first_series: self.series_count as u32,
                counts_estimates: runs.iter().any(|it| group_of(&it.1).1.counts_estimates),
            });
            let lengths = runs
                .iter()
                .map(|(_, it)| it.targets.len() * it.series.len());
            self.series_count += lengths.sum::<usize>();
        }
        self.runs = runs.into_iter().map(|it| it.1).collect();
        self.runs.shrink_to_fit();
    }

    /// One for each group of the section's table.
    pub fn placements(&self, section: usize) -> &[Placement] {
        let Range { start, end } = self.sections[section].placements;
        &self.placements[start as usize..end as usize]
    }

    /// The runs of one family, in the order of the sections.
    pub fn runs(&self, block: usize) -> &[Run] {
        let Range { start, end } = self.blocks[block].runs;
        &self.runs[start as usize..end as usize]
    }

    pub fn heap_bytes(&self) -> usize {
        // A `Weak` keeps the allocation of a table that is gone, though not what that pointed to.
        let of_tables = self.sections.len() * (2 * size_of::<usize>() + size_of::<SeriesTable>());
        of_tables
            + size_of_val(&*self.sections)
            + size_of_val(&*self.placements)
            + size_of_val(&*self.blocks)
            + size_of_val(&*self.runs)
            + self.texts.heap_bytes()
    }

    fn is_for(&self, tables: &[SectionTable<'_>]) -> bool {
        let known = self
            .sections
            .iter()
            .map(|it| (it.table.as_ptr(), it.target));
        known.eq(tables.iter().map(|it| (Arc::as_ptr(it.0), it.1)))
    }
}

/// Keeps the last index until a table or the list of targets changes.
#[derive(Default)]
pub struct IndexCache(Mutex<Option<Arc<FamilyIndex>>>);

impl IndexCache {
    /// An index of more than `max_bytes` is not kept. One that is kept may fill the rest with texts.
    pub fn get(&self, tables: &[SectionTable<'_>], max_bytes: usize) -> Arc<FamilyIndex> {
        let known = self.0.lock().take().filter(|it| it.is_for(tables));
        let index = known.unwrap_or_else(|| {
            let mut index = FamilyIndex::new(tables);
            let room = max_bytes.saturating_sub(index.heap_bytes());
            index.texts = FamilyTexts::within(room, index.blocks.len());
            Arc::new(index)
        });
        *self.0.lock() = (index.heap_bytes() <= max_bytes).then(|| Arc::clone(&index));
        index
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Family, Labels};

    fn tables<const N: usize>(names: [&str; N]) -> [Arc<SeriesTable>; N] {
        let families = ["a", "b", "c"].map(|it| Arc::new(Family::gauge(it, "Help.")));
        let family = |letter: u8| &families[usize::from(letter - b'a')];
        let no_labels = Labels::new();
        names.map(|it| SeriesTable::of_series(it.bytes().map(|it| (family(it), &no_labels))))
    }

    #[test]
    fn families_go_by_name_and_neighbours_with_the_same_labels_share_a_run() {
        let [first, second, empty] = tables(["cab", "bbc", ""]);
        let index = FamilyIndex::new(&[(&first, 0), (&empty, 1), (&second, 1), (&first, 2)]);
        let run = |it: &Run| (it.section, it.group, it.targets.clone());
        let runs = |block| Vec::from_iter(index.runs(block).iter().map(run));
        assert!(index.blocks.iter().map(|it| it.first_series).eq([0, 2, 6]));
        assert_eq!(runs(0), [(0, 1, 0..1), (3, 1, 2..3)]);
        assert_eq!(runs(1), [(0, 2, 0..1), (2, 0, 1..2), (3, 2, 2..3)]);
        assert_eq!(runs(2), [(0, 0, 0..3)]);
    }

    #[test]
    fn an_index_is_used_again_only_for_the_same_tables_and_keeps_none_alive() {
        let ([a, b], cache) = (tables(["a", "b"]), IndexCache::default());
        let is_reused = |earlier: &[_], later: &[_], max_bytes| {
            Arc::ptr_eq(&cache.get(earlier, max_bytes), &cache.get(later, max_bytes))
        };
        let both = [(&a, 0), (&b, 1)];
        assert!(!is_reused(&both, &both, 8));
        assert!(is_reused(&both, &both, 1000));
        assert!(!is_reused(&both, &[(&b, 0), (&a, 1)], 1000));
        assert!(!is_reused(&both, &[(&a, 0), (&b, 0)], 1000));
        assert!(!is_reused(&both, &[(&a, 0)], 1000));
        assert_eq!(Arc::strong_count(&a), 1);
    }
}
