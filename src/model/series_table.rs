//! What stays the same from read to read: families and rendered labels. A table is immutable, and
//! targets with equal series share one.

use std::ops::Range;
use std::sync::Arc;

use super::{Family, Interner, LabelText, Labels, keyed_hash, render_labels};

static TABLES: Interner<SeriesTable> = Interner::new();

/// The series of one reader as they are served, grouped by family.
#[derive(Debug, Default)]
pub struct SeriesTable {
    pub groups: Vec<Group>,
    /// For each series, the index of its value and where its labels end in `labels`.
    entries: Vec<(u32, u32)>,
    labels: String,
    /// The same series with UTF-8 names, if those are offered and any series has one.
    pub utf8: Option<Arc<SeriesTable>>,
}

#[derive(Debug)]
pub struct Group {
    /// All series of one family share this allocation, across targets too.
    pub family: Arc<Family>,
    /// The positions of its series in the table.
    pub series: Range<u32>,
    /// Whether each series counts the estimated observations of the histogram that it points to.
    pub counts_estimates: bool,
}

impl SeriesTable {
    /// Series of one family that are added one after the other form a group. `value` is an index into `Values`.
    pub fn push(
        &mut self,
        family: &Arc<Family>,
        labels: LabelText<'_>,
        value: usize,
        counts_estimates: bool,
    ) {
        let position = self.entries.len() as u32;
        match self.groups.last_mut() {
            Some(group) if Arc::ptr_eq(&group.family, family) => group.series.end += 1,
            _ => self.groups.push(Group {
                family: Arc::clone(family),
                series: position..position + 1,
                counts_estimates,
            }),
        }
        self.labels.push_str(labels.0);
        self.entries.push((value as u32, self.labels.len() as u32));
    }

    /// Makes a table of a few series, whose values are in the same order.
    pub fn of_series<'a>(
        series: impl IntoIterator<Item = (&'a Arc<Family>, &'a Labels)>,
    ) -> Arc<Self> {
        let mut table = Self::default();
        for (index, (family, labels)) in series.into_iter().enumerate() {
            table.push(family, LabelText(&render_labels(labels)), index, false);
        }
        table.intern()
    }

    /// Returns an equal table that is in use already, or else this one.
    pub fn intern(mut self) -> Arc<Self> {
        self.groups.shrink_to_fit();
        self.entries.shrink_to_fit();
        self.labels.shrink_to_fit();
        let group = |it: &Group| (Arc::as_ptr(&it.family), it.series.end);
        let groups = Vec::from_iter(self.groups.iter().map(group));
        TABLES.intern(
            keyed_hash((
                groups,
                &self.entries,
                &self.labels,
                self.utf8.as_ref().map(Arc::as_ptr),
            )),
            Arc::new(self),
        )
    }

    /// Its entries, and the labels of all its series.
    #[inline]
    pub fn arrays(&self) -> (&[(u32, u32)], &str) {
        (&self.entries, &self.labels)
    }

    /// Where the value of the series at `position` is in `Values`.
    #[inline]
    pub fn value_index(&self, position: u32) -> usize {
        self.entries[position as usize].0 as usize
    }

    pub fn value_indexes(&self) -> impl Iterator<Item = usize> {
        self.entries.iter().map(|it| it.0 as usize)
    }

    /// The series' own labels, without those that identify the target.
    #[inline]
    pub fn labels(&self, position: u32) -> LabelText<'_> {
        LabelText(&self.labels[self.label_range(position)])
    }

    /// Where those labels lie in the text that `arrays` gives.
    #[inline]
    pub fn label_range(&self, position: u32) -> Range<usize> {
        let end = |position: u32| self.entries[position as usize].1 as usize;
        position.checked_sub(1).map_or(0, end)..end(position)
    }

    pub fn heap_bytes(&self) -> usize {
        let of_utf8 = self.utf8.as_ref().map_or(0, |it| it.heap_bytes());
        size_of_val(&*self.groups) + size_of_val(&*self.entries) + self.labels.len() + of_utf8
    }
}
