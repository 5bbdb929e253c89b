//! The series that a reader offers, stored compactly: 24 bytes each, and the text of its labels.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Definition, Family, Interner, LabelText, keyed_hasher};

static LISTS: Interner<SeriesList> = Interner::new();

#[derive(Clone, Default)]
pub struct SeriesList {
    pub definitions: Vec<Definition>,
    entries: Vec<Entry>,
    labels: String,
    /// A hash of everything that the definitions' closures depend on. Closures cannot be compared, so
    /// only a list that has this can be shared with other targets.
    pub closure_hash: Option<u64>,
}

#[derive(Clone, Copy, Hash)]
struct Entry {
    id: u64,
    definition: u32,
    first_counter: u32,
    /// Its labels begin where those of the entry before it end.
    labels_end: u32,
}

#[derive(Clone, Copy)]
pub struct ListedSeries<'a> {
    /// The id stays the same from one schema of a reader to the next, whatever rules call the series.
    pub id: u64,
    /// An index into the list's definitions.
    pub definition: usize,
    pub first_counter: usize,
    pub labels: LabelText<'a>,
}

/// Returns a hash that is equal for two series that a scrape could not tell apart.
pub fn series_id(family: &Family, labels: LabelText<'_>) -> u64 {
    let mut hasher = keyed_hasher();
    (family.origin(), labels.unordered_hash()).hash(&mut hasher);
    hasher.write(family.name().as_bytes());
    hasher.write(family.suffix().as_bytes());
    hasher.finish()
}

impl SeriesList {
    /// Returns the definition's index.
    pub fn add_definition(&mut self, definition: Definition) -> usize {
        self.definitions.push(definition);
        self.definitions.len() - 1
    }

    /// Adds a series under the id that its family and labels give it. A series that starts again
    /// from zero passes another `generation`, and so inherits no state.
    pub fn add_series(
        &mut self,
        definition: usize,
        labels: LabelText<'_>,
        first_counter: usize,
        generation: u32,
    ) {
        let id = series_id(&self.definitions[definition].family, labels);
        self.push(ListedSeries {
            id: id.wrapping_add(generation.into()),
            definition,
            first_counter,
            labels,
        });
    }

    pub fn push(&mut self, series: ListedSeries<'_>) {
        self.labels.push_str(series.labels.0);
        self.entries.push(Entry {
            id: series.id,
            definition: series.definition as u32,
            first_counter: series.first_counter as u32,
            labels_end: self.labels.len() as u32,
        });
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, index: usize) -> ListedSeries<'_> {
        let entry = self.entries[index];
        let start = index
            .checked_sub(1)
            .map_or(0, |it| self.entries[it].labels_end);
        ListedSeries {
            id: entry.id,
            definition: entry.definition as usize,
            first_counter: entry.first_counter as usize,
            labels: LabelText(&self.labels[start as usize..entry.labels_end as usize]),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = ListedSeries<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Only what a read needs of a series: its definition and its first counter.
    #[inline]
    pub fn computation(&self, index: usize) -> (&Definition, usize) {
        let entry = &self.entries[index];
        (
            &self.definitions[entry.definition as usize],
            entry.first_counter as usize,
        )
    }

    pub fn computations(&self) -> impl Iterator<Item = (&Definition, usize)> {
        (0..self.len()).map(|index| self.computation(index))
    }

    /// Returns an equal list that is in use already, or else this one.
    pub fn intern(mut self: Arc<Self>) -> Arc<Self> {
        if let Some(list) = Arc::get_mut(&mut self) {
            list.definitions.shrink_to_fit();
            list.entries.shrink_to_fit();
            list.labels.shrink_to_fit();
        }
        match self.content_hash() {
            Some(hash) => LISTS.intern(hash, self),
            None => self,
        }
    }

    pub fn content_hash(&self) -> Option<u64> {
        let mut hasher = keyed_hasher();
        (self.closure_hash?, &self.entries, &self.labels).hash(&mut hasher);
        for it in &self.definitions {
            (
                &it.family,
                it.scale,
                &it.watched,
                it.bounds,
                &it.utf8_labels,
            )
                .hash(&mut hasher);
            (it.own_counters, &it.raw, it.is_spare, it.overrides).hash(&mut hasher);
        }
        Some(hasher.finish())
    }

    pub fn heap_bytes(&self) -> usize {
        let of_definitions: usize = self.definitions.iter().map(Definition::heap_bytes).sum();
        of_definitions + size_of_val(&*self.entries) + self.labels.len()
    }
}
