//! Serves a JVM's series under the sets of names that are chosen for it.
//!
//! The readers define each series once, under the name that Prometheus's Java client 1.x gives it. Another
//! name is a copy of that definition, so every set has the same values.

use std::sync::Arc;

use super::families::{COMMON, CURRENT, FROM_MEMORY, LEGACY};
use super::micrometer;
use super::settings::Names;
use crate::model::{Definition, Family, LabelText, ListedSeries, SeriesList, keyed_hash};
use crate::procfs::Program;
use crate::source::Reader;

impl Names {
    /// The families that are served, in the order of the metric reference.
    pub fn families(self) -> Vec<&'static Family> {
        let mut all = Vec::from_iter(CURRENT.all().filter(|it| self.keeps(it)));
        all.extend(LEGACY.all().filter(|_| self.legacy));
        all.extend(COMMON.iter().chain(FROM_MEMORY));
        all.extend(micrometer::families().filter(|_| self.micrometer));
        all
    }

    /// Returns `None` if the list stays as it is.
    pub fn apply(self, list: &SeriesList) -> Option<SeriesList> {
        let changes = |it: &Definition| {
            !self.keeps(&it.family) || (self != Self::default() && may_have_alias(&it.family))
        };
        if !list.definitions.iter().any(changes) {
            return None;
        }
        let (mut named, mut copies) = (SeriesList::default(), vec![None; list.definitions.len()]);
        for series in list.iter() {
            let definition = &list.definitions[series.definition];
            if self.keeps(&definition.family) {
                let copy = || named.add_definition(definition.clone());
                let definition = *copies[series.definition].get_or_insert_with(copy);
                named.push(ListedSeries {
                    definition,
                    ..series
                });
            }
            if may_have_alias(&definition.family) {
                for (alias, labels) in self.aliases(list, series) {
                    let alias = named.add_definition(alias);
                    named.add_series(alias, LabelText(&labels), series.first_counter, 0);
                }
            }
        }
        named.closure_hash = list.content_hash().map(|it| keyed_hash((it, self)));
        Some(named)
    }

    /// The reader of the series that are no copies, if there are any.
    pub fn reader(self, program: &Arc<Program>) -> Option<Box<dyn Reader>> {
        let reader = || micrometer::SystemReader::new(Arc::clone(program));
        self.micrometer.then(|| Box::new(reader()) as _)
    }

    /// Whether a family that a reader defines is served as it is.
    fn keeps(self, family: &Family) -> bool {
        let areas = &CURRENT.heap;
        if *family == micrometer::PROMOTED {
            self.micrometer
        } else if [&areas.used, &areas.committed, &areas.max].contains(&family) {
            self.current
        } else {
            self.current || self.micrometer || CURRENT.all().all(|it| it != family)
        }
    }

    /// The other definitions of a series, each with its rendered labels.
    fn aliases(self, list: &SeriesList, series: ListedSeries<'_>) -> Vec<(Definition, String)> {
        let definition = &list.definitions[series.definition];
        let mut aliases = Vec::new();
        for (current, legacy) in CURRENT.all().zip(LEGACY.all()) {
            // Micrometer has the old name of the runtime's info too.
            let is_wanted = self.legacy || (self.micrometer && *legacy == LEGACY.runtime);
            if is_wanted && *current == definition.family {
                aliases.push((definition.alias(legacy), series.labels.0.into()));
            }
        }
        if self.micrometer {
            aliases.extend(micrometer::aliases(list, series));
        }
        aliases
    }
}

/// A family that a program or an operator has named has an origin.
fn may_have_alias(family: &Family) -> bool {
    family.origin().is_empty()
        && ["jvm_", "process_"]
            .iter()
            .any(|it| family.name().starts_with(it))
}
