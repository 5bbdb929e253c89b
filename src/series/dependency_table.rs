//! Notes what each series of a list looks up, so that a read can tell which of them a change affects.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::value_state::stateless_formula;
use crate::model::{Dependencies, Interner, SeriesList, keyed_hash};

/// A longer list has no table. Its formulas mostly copy one number each, which costs no more than comparing it.
const MAX_SERIES: usize = 256;

static TABLES: Interner<DependencyTable> = Interner::new();

/// Targets that share a list share its table too.
pub struct DependencyTable {
    /// Tables are looked up by their list's address. While this exists, no other list can get that address.
    _list: Weak<SeriesList>,
    pub series: Vec<SeriesDependencies>,
}

pub struct SeriesDependencies {
    /// All that the series has looked up in any target. The set only grows, so it holds what the series
    /// looked up last in each of them.
    halves: [AtomicU64; 2],
    /// How many series before it have a state.
    pub states_before: usize,
}

impl DependencyTable {
    pub fn of(list: &Arc<SeriesList>) -> Option<Arc<Self>> {
        if list.len() > MAX_SERIES {
            return None;
        }
        let mut states = 0;
        let series = list.computations().map(|(definition, _)| {
            let states_before = states;
            states += usize::from(stateless_formula(definition).is_none());
            SeriesDependencies {
                halves: Dependencies::FIRST_READ.halves().map(AtomicU64::new),
                states_before,
            }
        });
        let table = Self {
            _list: Arc::downgrade(list),
            series: series.collect(),
        };
        Some(TABLES.intern(keyed_hash(Arc::as_ptr(list)), Arc::new(table)))
    }
}

impl SeriesDependencies {
    #[inline]
    pub fn include_any_of(&self, dependencies: Dependencies) -> bool {
        let [low, high] = dependencies.halves();
        (self.halves[0].load(Relaxed) & low) | (self.halves[1].load(Relaxed) & high) != 0
    }

    #[inline]
    pub fn add(&self, dependencies: Dependencies) {
        for (half, new) in self.halves.iter().zip(dependencies.halves()) {
            // Nearly always nothing is new, and a load costs far less than an atomic update.
            if new & !half.load(Relaxed) != 0 {
                half.fetch_or(new, Relaxed);
            }
        }
    }
}
