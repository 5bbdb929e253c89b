//! A section is one reader's part of a snapshot: a table of series, and their values in one read.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Family, Group, LabelText, Labels, SeriesTable, Value, Values};

#[derive(Clone, Debug)]
pub struct Section {
    pub table: Arc<SeriesTable>,
    pub values: Arc<Values>,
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
    pub fn new(table: Arc<SeriesTable>, values: Arc<Values>) -> Self {
        Self {
            series_count: table.value_indexes().filter(|&it| values.has(it)).count() as u32,
            table,
            values,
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
        Self::new(
            table,
            Arc::new(samples.into_iter().map(|it| it.2).collect()),
        )
    }

    pub fn series_count(&self) -> usize {
        self.series_count as usize
    }

    /// The value of the series at `position`, which is in `group`.
    #[inline]
    pub fn value(&self, group: &Group, position: u32) -> Option<Cow<'_, Value>> {
        let value = self.values.get(self.table.value_index(position))?;
        match group.counts_estimates {
            true => value.estimated_observations().map(Cow::from),
            false => Some(value.into()),
        }
    }

    /// When that total was zero, in Unix time, if that was later than its target's start.
    pub fn start(&self, group: &Group, position: u32) -> Option<f64> {
        let of_estimates = group.counts_estimates.then_some(self.attached);
        self.values
            .start(self.table.value_index(position))
            .or(of_estimates)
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

    /// The memory that it keeps in use.
    pub fn heap_bytes(&self) -> usize {
        self.table.heap_bytes() + self.values.heap_bytes()
    }
}
