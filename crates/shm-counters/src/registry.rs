//! Remembers which families and series the region holds, so that each is appended once.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::format::{self, Description, Kind, Shape};
use crate::region::Region;
use crate::report::{Cause, report};

const DEFAULT_SIZE: u32 = 1 << 20;
const SIZES: std::ops::RangeInclusive<u32> = 4096..=8 << 20;
/// Once this many dropped series are remembered, a further one is counted each time that it is
/// registered.
const MAX_REMEMBERED_DROPS: usize = 65_536;

/// How many times any series has been removed.
pub static REMOVALS: AtomicU32 = AtomicU32::new(0);

#[derive(Debug)]
pub struct Series {
    pub cells: &'static [AtomicU64],
    pub bounds: &'static [f64],
    /// The value is odd while the series is removed.
    state: &'static AtomicU32,
}

struct Family {
    offset: usize,
    shape: Shape<'static>,
    /// The family's series, by their encoded labels.
    series: HashMap<Vec<u8>, &'static Series>,
}

/// Category, name and Windows type.
type Key = (String, String, u32);

pub struct Registry {
    /// The region is created with the first series. It holds `None` if that failed.
    region: &'static OnceLock<Option<Region>>,
    program: Option<String>,
    families: HashMap<Key, Family>,
    dropped: HashSet<u64>,
}

enum Refusal {
    Full,
    Invalid(&'static str),
}

impl Registry {
    pub fn new(region: &'static OnceLock<Option<Region>>) -> Self {
        Self {
            region,
            program: None,
            families: HashMap::new(),
            dropped: HashSet::new(),
        }
    }

    pub fn set_program(&mut self, name: &str) {
        self.program = Some(name.into());
    }

    pub fn register(
        &mut self,
        description: &Description<'_>,
        shape: &Shape<'_>,
        labels: &[(&str, &str)],
    ) -> Option<&'static Series> {
        let region = self.region.get_or_init(|| self.create_region()).as_ref()?;
        let outcome = check(description, shape, labels)
            .and_then(|()| self.find_or_append(region, description, shape, labels));
        let name = description.name;
        match outcome {
            Ok(series) => return Some(series),
            Err(Refusal::Full) => report(
                Cause::Full,
                format_args!(
                    "the region is full, so {name:?} and later series are dropped; raise SHM_COUNTERS_SIZE, or use fewer label values"
                ),
            ),
            Err(Refusal::Invalid(why)) => {
                report(Cause::Invalid, format_args!("{name:?} is dropped: {why}"))
            }
        }
        let hash = self
            .dropped
            .hasher()
            .hash_one((key(description), shape.kind, labels));
        if !self.dropped.contains(&hash) {
            region.count_drop();
            self.dropped
                .extend((self.dropped.len() < MAX_REMEMBERED_DROPS).then_some(hash));
        }
        None
    }

    pub fn remove(&self, description: &Description<'_>, labels: &[(&str, &str)]) -> Option<()> {
        let family = self.families.get(&key(description))?;
        let series = family.series.get(&format::labels(labels))?;
        series.state.fetch_or(1, Release);
        REMOVALS.fetch_add(1, Release);
        self.region.get()?.as_ref().map(Region::announce_change)
    }

    fn find_or_append(
        &mut self,
        region: &Region,
        description: &Description<'_>,
        shape: &Shape<'_>,
        labels: &[(&str, &str)],
    ) -> Result<&'static Series, Refusal> {
        let append = |record: Vec<u8>| region.append(&record).ok_or(Refusal::Full);
        let family = match self.families.entry(key(description)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(Family {
                offset: append(format::family(description, shape))?,
                shape: Shape {
                    bounds: shape.bounds.to_vec().leak(),
                    ..*shape
                },
                series: HashMap::new(),
            }),
        };
        if family.shape != *shape {
            return Err(Refusal::Invalid(
                "the name has another type or other buckets already; choose another",
            ));
        }
        let labels = format::labels(labels);
        if let Some(series) = family.series.get(&labels) {
            if series.state.load(Relaxed) % 2 == 1 {
                series.cells.iter().for_each(|cell| cell.store(0, Relaxed));
                series.state.fetch_add(1, Release);
                region.announce_change();
            }
            return Ok(series);
        }
        let offset = append(format::series(family.offset, shape.cells(), &labels))?;
        let series = Box::leak(Box::new(Series {
            cells: region.cells(offset + format::CELLS, shape.cells()),
            bounds: family.shape.bounds,
            state: region.half_word(offset + format::STATE),
        }));
        family.series.insert(labels, series);
        Ok(series)
    }

    fn create_region(&self) -> Option<Region> {
        let directory = PathBuf::from(setting("SHM_COUNTERS_DIR").unwrap_or("/dev/shm".into()));
        let executable = || Some(std::env::current_exe().ok()?.file_name()?.to_str()?.into());
        let program = self.program.clone().or_else(executable).unwrap_or_default();
        crate::sweep::sweep(&directory);
        let report_error = |error: &_| {
            report(
                Cause::NoRegion,
                format_args!(
                    "cannot make a region in {directory:?}: {error}; nothing is published until that directory, or the one in SHM_COUNTERS_DIR, is writable and has room"
                ),
            );
        };
        Region::create(&directory, size(), &program)
            .inspect_err(report_error)
            .ok()
    }
}

/// Returns the family's key. Spellings that the exporter turns into the same metric name get the
/// same key.
fn key(it: &Description<'_>) -> Key {
    let stem = it
        .name
        .strip_suffix("_total")
        .filter(|_| it.category.is_empty())
        .unwrap_or(it.name);
    let unit = format!("_{}", it.unit);
    let ending = if unit == "_" || stem.ends_with(&unit) {
        ""
    } else {
        &unit
    };
    (
        it.category.into(),
        format!("{stem}{ending}"),
        it.windows_type,
    )
}

fn check(
    description: &Description<'_>,
    shape: &Shape<'_>,
    labels: &[(&str, &str)],
) -> Result<(), Refusal> {
    let is_repeated = |index: usize| labels[..index].iter().any(|it| it.0 == labels[index].0);
    let bounds = shape.bounds;
    Err(Refusal::Invalid(if description.name.is_empty() {
        "give it a name"
    } else if labels.len() > 64
        || (0..labels.len()).any(|it| labels[it].0.is_empty() || is_repeated(it))
    {
        "give it at most 64 labels, each with a name of its own"
    } else if bounds.len() > format::MAX_BOUNDS
        || !bounds.iter().all(|bound| bound.is_finite())
        || !bounds.is_sorted_by(|low, high| low < high)
    {
        "give it at most 255 finite bounds, in ascending order"
    } else if shape.kind == Kind::Windows && !(shape.divisor.is_normal() && shape.divisor > 0.0) {
        "give it a positive number of ticks per second"
    } else {
        return Ok(());
    }))
}

fn setting(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty() && !crate::lifecycle::is_privileged())
}

fn size() -> u32 {
    let Some(text) = setting("SHM_COUNTERS_SIZE") else {
        return DEFAULT_SIZE;
    };
    let size = text.to_string_lossy().trim().parse().ok();
    let size = size.filter(|size| SIZES.contains(size)).unwrap_or_else(|| {
        report(
            Cause::Setting,
            format_args!("SHM_COUNTERS_SIZE is {text:?}; give a number of bytes in {SIZES:?}. Using {DEFAULT_SIZE}"),
        );
        DEFAULT_SIZE
    });
    size.next_multiple_of(8)
}
