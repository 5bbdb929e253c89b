//! How the series and values of a snapshot are stored.
//!
//! A [`SeriesTable`] holds what stays the same from read to read: families and rendered labels. It is
//! immutable, and targets with equal series share one. Each read makes only a new [`Values`].

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::{Family, Interner, LabelText, Labels, Number, Value, keyed_hash, render_labels};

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

    /// Where the value of the series at `position` is in `Values`.
    pub fn value_index(&self, position: u32) -> usize {
        self.entries[position as usize].0 as usize
    }

    /// The series' own labels, without those that identify the target.
    #[inline]
    pub fn labels(&self, position: u32) -> LabelText<'_> {
        let end = |position: u32| self.entries[position as usize].1 as usize;
        LabelText(&self.labels[position.checked_sub(1).map_or(0, end)..end(position)])
    }

    pub fn heap_bytes(&self) -> usize {
        let of_utf8 = self.utf8.as_ref().map_or(0, |it| it.heap_bytes());
        size_of_val(&*self.groups) + size_of_val(&*self.entries) + self.labels.len() + of_utf8
    }
}

/// The values of one read. A plain number takes nine bytes.
#[derive(Clone, Debug, Default)]
pub struct Values {
    kinds: Vec<SlotKind>,
    slots: Vec<u64>,
    /// Histograms and states.
    others: Vec<Value>,
    /// In order, the index and the Unix time of each total that began later than its target.
    starts: Vec<(u32, f64)>,
    /// When the daemon began to read these series, in Unix time.
    attached: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum SlotKind {
    Absent,
    Int,
    Float,
    /// The slot holds an index into `others`.
    Other,
}

/// A value in a form that fits in two registers.
#[derive(Clone, Copy)]
pub enum StoredValue<'a> {
    Number(Number),
    Other(&'a Value),
}

#[inline]
fn slot_of(number: Option<Number>) -> (SlotKind, u64) {
    match number {
        None => (SlotKind::Absent, 0),
        Some(Number::Int(value)) => (SlotKind::Int, value as u64),
        Some(Number::Float(value)) => (SlotKind::Float, value.to_bits()),
    }
}

impl Values {
    pub fn new(capacity: usize, attached: f64) -> Self {
        Self {
            kinds: Vec::with_capacity(capacity),
            slots: Vec::with_capacity(capacity),
            attached,
            ..Self::default()
        }
    }

    pub fn absent(length: usize) -> Self {
        Self {
            kinds: vec![SlotKind::Absent; length],
            slots: vec![0; length],
            ..Self::default()
        }
    }

    pub fn push(&mut self, value: Option<Value>) {
        let (kind, slot) = self.store(value);
        self.kinds.push(kind);
        self.slots.push(slot);
    }

    #[inline]
    pub fn push_number(&mut self, number: Option<Number>) {
        let (kind, slot) = slot_of(number);
        self.kinds.push(kind);
        self.slots.push(slot);
    }

    /// Says that the total which was pushed last began at this Unix time, later than its target.
    pub fn set_last_start(&mut self, start: f64) {
        self.starts.push((self.slots.len() as u32 - 1, start));
    }

    fn store(&mut self, value: Option<Value>) -> (SlotKind, u64) {
        match value {
            None => slot_of(None),
            Some(Value::Number(number)) => slot_of(Some(number)),
            Some(other) => {
                self.others.push(other);
                (SlotKind::Other, self.others.len() as u64 - 1)
            }
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<Cow<'_, Value>> {
        Some(match self.stored(index)? {
            StoredValue::Number(number) => Cow::Owned(number.into()),
            StoredValue::Other(value) => Cow::Borrowed(value),
        })
    }

    #[inline]
    pub fn stored(&self, index: usize) -> Option<StoredValue<'_>> {
        let slot = self.slots[index];
        match self.kinds[index] {
            SlotKind::Absent => None,
            SlotKind::Int => Some(StoredValue::Number(Number::Int(slot as i64))),
            SlotKind::Float => Some(StoredValue::Number(Number::Float(f64::from_bits(slot)))),
            SlotKind::Other => Some(StoredValue::Other(&self.others[slot as usize])),
        }
    }

    pub fn remove(&mut self, index: usize) {
        self.kinds[index] = SlotKind::Absent;
    }

    pub fn heap_bytes(&self) -> usize {
        let of_histogram = |value: &Value| match value {
            Value::Distribution(it) => it.heap_bytes(),
            _ => 0,
        };
        let of_others =
            size_of_val(&*self.others) + self.others.iter().map(of_histogram).sum::<usize>();
        self.slots.len() * 9 + size_of_val(&*self.starts) + of_others
    }
}

impl FromIterator<Option<Value>> for Values {
    fn from_iter<I: IntoIterator<Item = Option<Value>>>(items: I) -> Self {
        let items = items.into_iter();
        let mut values = Self::new(items.size_hint().0, 0.0);
        items.for_each(|it| values.push(it));
        values
    }
}

/// The series of one reader, with their values in one snapshot.
#[derive(Clone, Debug)]
pub struct Section {
    pub table: Arc<SeriesTable>,
    pub values: Arc<Values>,
    /// How many of its series have a value.
    pub series_count: usize,
}

/// One series that has a value.
pub struct Sample<'a> {
    pub labels: LabelText<'a>,
    pub value: Cow<'a, Value>,
}

impl Section {
    pub fn new(table: Arc<SeriesTable>, values: Values) -> Self {
        let has_value = |it: &&(u32, u32)| values.kinds[it.0 as usize] != SlotKind::Absent;
        Self {
            series_count: table.entries.iter().filter(has_value).count(),
            table,
            values: Arc::new(values),
        }
    }

    /// Makes a section of a few series.
    pub fn of_samples<'a>(
        samples: impl IntoIterator<Item = (&'a Arc<Family>, Labels, Option<Value>)>,
    ) -> Self {
        let samples = Vec::from_iter(samples);
        let table = SeriesTable::of_series(samples.iter().map(|it| (it.0, &it.1)));
        Self::new(table, samples.into_iter().map(|it| it.2).collect())
    }

    /// The value of the series at `position`, which is in `group`.
    #[inline]
    pub fn value(&self, group: &Group, position: u32) -> Option<Cow<'_, Value>> {
        let value = self
            .values
            .get(self.table.entries[position as usize].0 as usize)?;
        match &*value {
            _ if !group.counts_estimates => Some(value),
            Value::Distribution(it) => Some(Cow::Owned(i64::try_from(it.estimated).ok()?.into())),
            _ => None,
        }
    }

    /// Copies the values of `group` into `to`, from the index `start` on.
    #[inline]
    pub fn copy_values(&self, group: &Group, to: &mut Values, start: usize) {
        for (position, at) in group.series.clone().zip(start..) {
            let index = self.table.entries[position as usize].0 as usize;
            (to.kinds[at], to.slots[at]) = match self.values.kinds[index] {
                kind if kind != SlotKind::Other && !group.counts_estimates => {
                    (kind, self.values.slots[index])
                }
                _ => to.store(self.value(group, position).map(Cow::into_owned)),
            };
        }
    }

    /// When that total was zero, in Unix time, if that was later than its target's start.
    pub fn start(&self, group: &Group, position: u32) -> Option<f64> {
        let (index, values) = (self.table.entries[position as usize].0, &self.values);
        match values.starts.binary_search_by_key(&index, |it| it.0) {
            Ok(found) => Some(values.starts[found].1),
            Err(_) => group.counts_estimates.then_some(values.attached),
        }
    }

    /// The samples of the family with this name.
    pub fn named(&self, name: &str) -> impl Iterator<Item = Sample<'_>> {
        let groups = self
            .table
            .groups
            .iter()
            .filter(move |it| it.family.name() == name);
        groups.flat_map(|group| self.samples_of(group))
    }

    #[cfg(test)]
    pub fn samples(&self) -> impl Iterator<Item = (&Family, Sample<'_>)> {
        let groups = self.table.groups.iter();
        groups.flat_map(|group| self.samples_of(group).map(|it| (&*group.family, it)))
    }

    fn samples_of(&self, group: &Group) -> impl Iterator<Item = Sample<'_>> {
        group.series.clone().filter_map(move |position| {
            Some(Sample {
                value: self.value(group, position)?,
                labels: self.table.labels(position),
            })
        })
    }

    pub fn heap_bytes(&self) -> usize {
        self.table.heap_bytes() + self.values.heap_bytes()
    }
}
