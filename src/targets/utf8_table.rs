//! Makes the second table of a reader's series, with the UTF-8 names that their program chose.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::family_registry::{Rank, rank};
use crate::model::{Family, LabelText, SeriesList, SeriesTable, Utf8Label};

/// For each definition of one list, its family under a UTF-8 name if it has one.
pub struct Utf8Families(Vec<Option<Family>>);

impl Utf8Families {
    /// `served` has the family of each definition that is served. Returns `None` if none has a UTF-8 name.
    pub fn of(list: &SeriesList, served: &[Option<&Family>]) -> Option<Self> {
        let families = Vec::from_iter(served.iter().map(|it| (*it)?.with_utf8_name()));
        let has_labels = list.definitions.iter().any(|it| !it.utf8_labels.is_empty());
        (has_labels || families.iter().any(Option::is_some)).then_some(Self(families))
    }

    /// These need their names registered, as any family does.
    pub fn iter(&self) -> impl Iterator<Item = &Family> {
        self.0.iter().flatten()
    }

    /// `table` holds the series of `list` under legal names.
    pub fn table(
        &self,
        table: &SeriesTable,
        list: &SeriesList,
        registered: &BTreeMap<Rank<'_>, Arc<Family>>,
    ) -> Arc<SeriesTable> {
        let mut utf8 = SeriesTable::default();
        for group in &table.groups {
            for position in group.series.clone() {
                let index = table.value_index(position);
                let definition = list.get(index).definition;
                let family = self.0[definition]
                    .as_ref()
                    .filter(|_| !group.counts_estimates);
                let family = family.map_or(&group.family, |it| &registered[&rank(it)]);
                let (served, chosen) = (
                    table.labels(position),
                    &list.definitions[definition].utf8_labels,
                );
                let labels = match group.counts_estimates {
                    true => served.0.into(),
                    false => Utf8Label::restore(chosen, served, list.get(index).labels),
                };
                utf8.push(family, LabelText(&labels), index, group.counts_estimates);
            }
        }
        utf8.intern()
    }
}
