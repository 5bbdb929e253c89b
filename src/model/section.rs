//! A section is one reader's part of a snapshot: a table of series, and their values in one read.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Family, Group, LabelText, Labels, Number, SeriesTable, StoredValue, Value, Values};

/// Packing copies the values. A section with more than this is left alone, so that it is never in memory twice.
const MAX_PACKED_VALUES: usize = 1024;

#[derive(Clone, Debug)]
pub struct Section {
    pub table: Arc<SeriesTable>,
    /// After `pack` it holds other sections' values too. Those of this one begin at `first_value`, and
    /// lie `stride` apart.
    values: Arc<Values>,
    first_value: u16,
    stride: u16,
    /// How many of its series have a value.
    series_count: u32,
    /// When the daemon began to read these series, in Unix time.
    attached: f64,
}

/// One series that has a value.
pub struct Sample<'a> {
    pub labels: LabelText<'a>,
    pub value: Cow<'a, Value>,
}

impl Section {
    pub fn new(table: Arc<SeriesTable>, values: Values) -> Self {
        Self {
            series_count: table.value_indexes().filter(|&it| values.has(it)).count() as u32,
            table,
            values: Arc::new(values),
            first_value: 0,
            stride: 1,
            attached: 0.0,
        }
    }

    #[must_use]
    pub fn attached_at(self, attached: f64) -> Self {
        Self { attached, ..self }
    }

    /// Makes a section of a few series.
    pub fn of_samples<'a>(
        samples: impl IntoIterator<Item = (&'a Arc<Family>, Labels, Option<Value>)>,
    ) -> Self {
        let samples = Vec::from_iter(samples);
        let table = SeriesTable::of_series(samples.iter().map(|it| (it.0, &it.1)));
        Self::new(table, samples.into_iter().map(|it| it.2).collect())
    }

    /// Interleaves the values of small sections that are equally long, as those of one layout are. An encoder
    /// goes family by family, and then finds the values of neighbouring targets in one cache line.
    pub fn pack<'a>(sections: impl Iterator<Item = &'a mut Self>) {
        let is_small = |it: &&mut Self| it.stride == 1 && it.values.len() <= MAX_PACKED_VALUES;
        let mut sections = Vec::from_iter(sections.filter(is_small).take(u16::MAX.into()));
        sections.sort_by_key(|it| it.values.len());
        let alike = sections.chunk_by_mut(|a, b| a.values.len() == b.values.len());
        for sections in alike.filter(|it| it.len() > 1) {
            let mut parts = Vec::from_iter(sections.iter_mut().map(|it| &mut it.values));
            let (values, stride) = (Arc::new(Values::interleave(&mut parts)), parts.len() as u16);
            for (section, number) in sections.iter_mut().zip(0..stride) {
                (section.first_value, section.stride) = (number, stride);
                section.values = Arc::clone(&values);
            }
        }
    }

    /// Where its values are stored. After `pack` its table's indexes no longer apply there, so use `value`.
    pub fn storage(&self) -> &Values {
        &self.values
    }

    pub fn series_count(&self) -> usize {
        self.series_count as usize
    }

    /// The value of the series at `position`, which is in `group`.
    #[inline(always)]
    pub fn stored_value(&self, group: &Group, position: u32) -> Option<StoredValue<'_>> {
        match self.values.get(self.value_index(position))? {
            value if !group.counts_estimates => Some(value),
            StoredValue::Other(Value::Distribution(it)) => Some(StoredValue::Number(Number::Int(
                it.estimated.try_into().ok()?,
            ))),
            _ => None,
        }
    }

    #[inline]
    pub fn value(&self, group: &Group, position: u32) -> Option<Cow<'_, Value>> {
        self.stored_value(group, position).map(Cow::from)
    }

    /// When that total was zero, in Unix time, if that was later than its target's start.
    pub fn start(&self, group: &Group, position: u32) -> Option<f64> {
        let of_estimates = group.counts_estimates.then_some(self.attached);
        self.values
            .start(self.value_index(position))
            .or(of_estimates)
    }

    #[inline]
    fn value_index(&self, position: u32) -> usize {
        usize::from(self.first_value) + self.table.value_index(position) * usize::from(self.stride)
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

    /// The memory that it keeps in use. After `pack` that includes the values of its neighbours.
    pub fn heap_bytes(&self) -> usize {
        self.table.heap_bytes() + self.values.heap_bytes()
    }

    /// The memory of these sections' values. What they share counts once.
    pub fn bytes_of_values<'a>(sections: impl Iterator<Item = &'a Self>) -> usize {
        let values = sections.map(|it| (Arc::as_ptr(&it.values), &it.values));
        let distinct = FxHashMap::from_iter(values);
        distinct.values().map(|it| it.heap_bytes()).sum()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::model::{Buckets, Distribution, label};

    /// A series' value, and when it began.
    type Series = (Option<Value>, Option<f64>);

    fn series() -> impl Strategy<Value = Series> {
        let histogram =
            |count| Distribution::counted(Buckets::trusted(&[]), vec![count], 1.5).into();
        let value = prop_oneof![
            any::<i64>().prop_map(Value::from),
            (0.0..1e9).prop_map(|it: f64| Value::from(it)),
            (0..99_u64).prop_map(histogram),
        ];
        (prop::option::of(value), prop::option::of(1.0..2e9))
    }

    fn section(series: &[Series]) -> Section {
        let family = Arc::new(Family::gauge("a", "Help."));
        let labels = Vec::from_iter((0..series.len()).map(|it| vec![label("n", it.to_string())]));
        let mut values = Values::default();
        for (value, start) in series {
            values.push(value.clone());
            start.iter().for_each(|&it| values.set_last_start(it));
        }
        let table = SeriesTable::of_series(labels.iter().map(|it| (&family, it)));
        Section::new(table, values)
    }

    fn series_of(section: &Section) -> Vec<Series> {
        let groups = section.table.groups.iter();
        let all = groups.flat_map(|group| group.series.clone().map(move |at| (group, at)));
        let value = |group, at| section.value(group, at).map(Cow::into_owned);
        all.map(|(group, at)| (value(group, at), section.start(group, at)))
            .collect()
    }

    proptest! {
        #![proptest_config(crate::model::testing::seeded())]

        #[test]
        fn packing_changes_no_value_and_no_start(given in vec(vec(series(), 0..4), 0..20)) {
            let mut sections = Vec::from_iter(given.iter().map(|it| section(it)));
            let bytes = Section::bytes_of_values(sections.iter());
            // A target's status is such a section, which its target keeps for the next read.
            let kept = Vec::from_iter(sections.iter().step_by(3).cloned());
            Section::pack(sections.iter_mut());
            prop_assert_eq!(Section::bytes_of_values(sections.iter()), bytes);
            Section::pack(sections.iter_mut());
            prop_assert_eq!(&Vec::from_iter(sections.iter().map(series_of)), &given);
            prop_assert!(kept.iter().map(series_of).eq(given.into_iter().step_by(3)));
        }
    }
}
