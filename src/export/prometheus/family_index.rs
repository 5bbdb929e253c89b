//! Tells where each family's series are among the sections of a snapshot.
//!
//! A *run* is the series that one section has of one family, and a *block* is all runs of one family.
//! The index depends only on the sections' tables, so the next scrape can use it again.

use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::model::SeriesTable;

pub struct FamilyIndex {
    /// The table of each section. It keeps none alive, but no other table can get one's address.
    tables: Vec<Weak<SeriesTable>>,
    /// For each family in the order of their names, its part of `runs`. None is empty.
    blocks: Vec<Range<u32>>,
    runs: Vec<Run>,
    /// The memory of the tables.
    pub table_bytes: usize,
}

/// The series that one section has of one family.
#[derive(Clone, Copy, Default)]
pub struct Run {
    pub section: u32,
    /// An index into the groups of the section's table.
    pub group: u32,
}

impl FamilyIndex {
    pub fn new(tables: &[&Arc<SeriesTable>]) -> Self {
        // Each family's name, and how many runs it has.
        let mut families = Vec::<(&str, u32)>::new();
        let (mut by_family, mut by_table) = (FxHashMap::default(), FxHashMap::default());
        // Many targets share a table, so the families of its groups are looked up only once.
        let (mut families_of_groups, mut table_bytes) = (Vec::new(), 0);
        let mut ranges = Vec::with_capacity(tables.len());
        for &table in tables {
            let first = *by_table.entry(Arc::as_ptr(table)).or_insert_with(|| {
                table_bytes += table.heap_bytes();
                by_family.reserve(table.groups.len());
                families_of_groups.extend(table.groups.iter().map(|group| {
                    let entry = by_family.entry(Arc::as_ptr(&group.family));
                    *entry.or_insert_with(|| {
                        families.push((group.family.name(), 0));
                        families.len() - 1
                    })
                }));
                families_of_groups.len() - table.groups.len()
            });
            let range = first..first + table.groups.len();
            for &family in &families_of_groups[range.clone()] {
                families[family].1 += 1;
            }
            ranges.push(range);
        }

        let mut order = Vec::from_iter(0..families.len());
        order.sort_unstable_by_key(|&it| families[it].0);
        let (mut next_runs, mut end) = (vec![0; families.len()], 0);
        let blocks = Vec::from_iter(order.into_iter().map(|family| {
            (next_runs[family], end) = (end, end + families[family].1);
            next_runs[family]..end
        }));
        let mut runs = vec![Run::default(); end as usize];
        for (section, range) in (0..).zip(ranges) {
            for (group, &family) in (0..).zip(&families_of_groups[range]) {
                runs[next_runs[family] as usize] = Run { section, group };
                next_runs[family] += 1;
            }
        }
        Self {
            tables: tables.iter().copied().map(Arc::downgrade).collect(),
            blocks,
            runs,
            table_bytes,
        }
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// The runs of one family, in the order of the sections.
    pub fn runs(&self, block: usize) -> &[Run] {
        let Range { start, end } = self.blocks[block];
        &self.runs[start as usize..end as usize]
    }

    pub fn heap_bytes(&self) -> usize {
        // A `Weak` keeps the allocation of a table that is gone, though not what that pointed to.
        let of_tables = self.tables.len() * (3 * size_of::<usize>() + size_of::<SeriesTable>());
        of_tables + size_of_val(&*self.blocks) + size_of_val(&*self.runs)
    }

    fn is_for(&self, tables: &[&Arc<SeriesTable>]) -> bool {
        let known = self.tables.iter().map(Weak::as_ptr);
        known.eq(tables.iter().copied().map(Arc::as_ptr))
    }
}

/// Keeps the last index until a table or the list of targets changes.
#[derive(Default)]
pub struct IndexCache(Mutex<Option<Arc<FamilyIndex>>>);

impl IndexCache {
    /// An index of more than `max_bytes` is not kept.
    pub fn get(&self, tables: &[&Arc<SeriesTable>], max_bytes: usize) -> Arc<FamilyIndex> {
        let known = self.0.lock().take().filter(|it| it.is_for(tables));
        let index = known.unwrap_or_else(|| Arc::new(FamilyIndex::new(tables)));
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
    fn families_go_by_name_and_their_runs_by_section() {
        let [first, second, empty] = tables(["cab", "bbc", ""]);
        let index = FamilyIndex::new(&[&first, &empty, &second, &first]);
        let runs =
            |block| Vec::from_iter(index.runs(block).iter().map(|it| (it.section, it.group)));
        assert_eq!(index.block_count(), 3);
        assert_eq!(runs(0), [(0, 1), (3, 1)]);
        assert_eq!(runs(1), [(0, 2), (2, 0), (3, 2)]);
        assert_eq!(runs(2), [(0, 0), (2, 1), (3, 0)]);
    }

    #[test]
    fn an_index_is_used_again_only_for_the_same_tables_and_keeps_none_alive() {
        let ([a, b], cache) = (tables(["a", "b"]), IndexCache::default());
        let is_reused = |earlier: &[_], later: &[_], max_bytes| {
            Arc::ptr_eq(&cache.get(earlier, max_bytes), &cache.get(later, max_bytes))
        };
        assert!(!is_reused(&[&a, &b], &[&a, &b], 8));
        assert!(is_reused(&[&a, &b], &[&a, &b], 1000));
        assert!(!is_reused(&[&a, &b], &[&b, &a], 1000));
        assert!(!is_reused(&[&a, &b], &[&a], 1000));
        assert_eq!(Arc::strong_count(&a), 1);
    }
}
