//! Reads a region of any [`RegionFormat`].
//!
//! The layout is parsed from a copy, once. After that a read is one load per cell, between two
//! checks that the layout is still the same.

use std::path::Path;
use std::sync::Arc;

use super::region_format::{Cells, MAX_PROBLEMS, RegionFormat, copy};
use super::{
    BetweenScrapes, Blocking, FileSource, ParsePermit, Reader, ReaderOptions, Region, Writer,
};
use crate::memory::{
    AllocationGuard, Cell, ChangeDetector, LayoutCheck, Mapping, Memory, WorkingSet,
};
use crate::model::{CounterId, Problem, Reason, Row, Schema};
use crate::os::{ForeignFile, REMOTE_TIMEOUT};

/// A runtime that is starting can append during a parse several times in a row.
const ATTEMPTS: usize = 8;

impl<F: RegionFormat> FileSource for F {
    fn claim(&self, path: &Path) -> Option<u32> {
        F::pid_in(path)
    }

    fn recognises(&self, head: &[u8]) -> bool {
        F::has_header(head)
    }

    fn regions_per_process(&self) -> usize {
        F::REGIONS_PER_PROCESS
    }

    fn open(&self, region: &Region, options: &ReaderOptions) -> Box<dyn Reader> {
        Box::new(RegionReader {
            format: self.clone(),
            region: region.clone(),
            options: options.clone(),
            parsed: None,
            last_length: 0,
        })
    }
}

struct RegionReader<F> {
    format: F,
    region: Region,
    options: ReaderOptions,
    parsed: Option<Parsed>,
    /// How many bytes the last parse took in, whether or not it succeeded.
    last_length: usize,
}

struct Parsed {
    /// Whether a record was half written.
    is_unfinished: bool,
    cells: Arc<Cells>,
    layout_check: LayoutCheck,
    freshness: LayoutCheck,
    growth_marks: Vec<usize>,
    extent: usize,
    mapping: Option<Arc<Mapping>>,
}

impl<F: RegionFormat> RegionReader<F> {
    fn parse(&mut self) -> Result<Arc<Schema>, Problem> {
        let guard = &mut AllocationGuard::new(&self.options.limits);
        let copy = F::copy(&self.region.file, &self.options, guard)?;
        self.last_length = copy.len();
        let mut layout = self
            .format
            .parse(&copy, &self.region, &self.options, guard)?;
        layout.schema.problems.truncate(MAX_PROBLEMS);
        let mut problems = layout.schema.problems.iter();
        self.parsed = Some(Parsed {
            is_unfinished: problems.any(|it| it.reason == Reason::NotReady),
            cells: layout.cells.intern(),
            layout_check: layout.layout_check.intern(),
            freshness: layout.freshness.intern(),
            growth_marks: layout.growth_marks,
            extent: copy.len(),
            mapping: match self.region.writer {
                // A saved file is read only once, so a mapping would not pay.
                Writer::Saved => None,
                _ => Mapping::new(&self.region.file, copy.len()).map(Arc::new),
            },
        });
        Ok(Arc::new(layout.schema))
    }

    fn may_parse(&self, permit: &mut ParsePermit, has_valid_layout: bool) -> bool {
        self.last_length <= ParsePermit::SMALL_LAYOUT || permit.ask(has_valid_layout)
    }
}

/// How a parsed layout fits the region as it is now.
#[derive(PartialEq)]
enum Fit {
    Exact,
    /// Its cells are still right, but series have been added or removed.
    Outdated,
    Invalid,
}

impl Parsed {
    fn load(&self, file: &ForeignFile, row: &mut Row) -> Result<Fit, Problem> {
        let (fit, is_whole) = match &self.mapping {
            Some(mapping) => (self.load_from(&**mapping, row), !mapping.faulted()),
            None => {
                let copy = copy(file, self.extent)?;
                (
                    self.load_from(copy.as_slice(), row),
                    copy.len() == self.extent,
                )
            }
        };
        Ok(if is_whole { fit } else { Fit::Invalid })
    }

    fn load_from<M: Memory + ?Sized>(&self, memory: &M, row: &mut Row) -> Fit {
        let is_fresh = self.freshness.hold(memory);
        match self
            .layout_check
            .bracket(memory, || self.cells.load(memory, row))
        {
            true if is_fresh => Fit::Exact,
            true => Fit::Outdated,
            false => Fit::Invalid,
        }
    }
}

impl<F: RegionFormat> Reader for RegionReader<F> {
    fn read(
        &mut self,
        row: &mut Row,
        permit: &mut ParsePermit,
    ) -> Result<Option<Arc<Schema>>, Problem> {
        let mut new_schema = None;
        for attempt in 0..=ATTEMPTS {
            // It is put back only if it fits, so an error leaves no layout whose schema nobody got.
            let parsed = self.parsed.take();
            let fit = match &parsed {
                Some(parsed) => parsed.load(&self.region.file, row)?,
                None => Fit::Invalid,
            };
            let is_good_enough = match fit {
                Fit::Exact => true,
                Fit::Outdated => new_schema.is_some() || !self.may_parse(permit, true),
                Fit::Invalid if attempt < ATTEMPTS && self.may_parse(permit, false) => false,
                Fit::Invalid => break,
            };
            if is_good_enough {
                row.set_now(self.format.now(row, &self.region));
                self.parsed = parsed;
                return Ok(new_schema);
            }
            drop((parsed, new_schema));
            new_schema = Some(self.parse()?);
        }
        Err(Problem::new(
            Reason::Unstable,
            "the region's layout changes faster than it can be read",
            "if this lasts, find out what else writes to the file",
        ))
    }

    fn forget_layout(&mut self) {
        (self.parsed, self.last_length) = (None, 0);
    }

    fn keep_counters(&mut self, is_kept: &[bool], _why: &[Problem]) -> bool {
        // A blocking reader's rows may be under way while it is told, so they must not change.
        let is_direct = self.blocking().is_none();
        if let Some(Parsed { cells, .. }) = self.parsed.as_mut().filter(|_| is_direct) {
            let mut is_kept = is_kept.iter();
            let mut kept = Arc::unwrap_or_clone(std::mem::take(cells));
            kept.numbers.retain(|_| is_kept.next() != Some(&false));
            *cells = kept.intern();
        }
        is_direct
    }

    fn heap_bytes(&self) -> usize {
        // The kernel maps this much around each page that a load touches.
        const FAULT_AROUND: usize = 64 << 10;
        self.parsed.as_ref().map_or(0, |it| {
            let resident = it.extent.min((it.cells.numbers.len() + 2) * FAULT_AROUND);
            resident + size_of_val(&*it.cells.numbers) + it.layout_check.heap_bytes()
        })
    }

    fn add_to_working_set(&self, set: &mut WorkingSet) {
        if let Some(parsed) = &self.parsed {
            parsed.layout_check.add_to_working_set(set);
            parsed.mapping.iter().for_each(|it| set.add(&**it));
        }
    }

    fn change_detector(&self, cells: &[CounterId]) -> Option<ChangeDetector> {
        // No mark moves when a half-written record is finished.
        let parsed = self.parsed.as_ref().filter(|it| !it.is_unfinished)?;
        let cells = cells.iter().filter_map(|id| parsed.cells.numbers.get(id.0));
        let cells = cells.map(|&cell| Cell::from(cell));
        let words = cells.flat_map(|cell| [cell.offset, cell.offset + cell.primitive.size() - 1]);
        let mapping = Arc::clone(parsed.mapping.as_ref()?);
        Some(ChangeDetector::new(
            mapping,
            words.chain(parsed.growth_marks.iter().copied()),
        ))
    }

    fn blocking(&self) -> Option<Blocking> {
        Some(Blocking {
            queue: self.region.file.remote_queue()?,
            timeout: REMOTE_TIMEOUT,
            between_scrapes: BetweenScrapes::Nothing,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;
    use std::time::Duration;

    use super::*;
    use crate::series::{SeriesConfig, SeriesState};
    use crate::source::hotspot;
    use crate::source::testing::Reading;

    const CAPTURE: &[u8] = include_bytes!("../../tests/fixtures/hotspot/jdk17-g1.bin");

    fn mapped_reader() -> (tempfile::NamedTempFile, Box<dyn Reader>) {
        let file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        file.as_file().write_all_at(CAPTURE, 0).unwrap();
        let writer = Writer::Process {
            started: Duration::ZERO,
            monotonic_lead: 0.0,
        };
        let region = Region::of_file(ForeignFile::open_named(file.path()).unwrap(), writer);
        let format = hotspot::source(std::iter::empty()).file.unwrap();
        (file, format.open(&region, &Default::default()))
    }

    #[test]
    fn the_schema_lasts_until_the_layout_changes() {
        let (file, mut reader) = mapped_reader();
        let mut read = || reader.read(&mut Row::default(), &mut ParsePermit::default());
        let first = read().unwrap().unwrap();
        assert!(read().unwrap().is_none());

        file.as_file().write_all_at(&[0; 512], 4096).unwrap();
        assert_eq!(read().unwrap().unwrap().problems[0].reason, Reason::Corrupt);
        file.as_file().set_len(0).unwrap();
        assert_eq!(read().err().unwrap().reason, Reason::NotReady);
        file.as_file().write_all_at(CAPTURE, 0).unwrap();
        assert_eq!(read().unwrap().unwrap().series.len(), first.series.len());
    }

    #[test]
    fn a_writer_that_truncates_and_regrows_causes_no_crash_and_no_false_number() {
        let (file, mut reader) = mapped_reader();
        let (mut state, mut row) = (SeriesState::new(SeriesConfig::default()), Row::default());
        let mut read = || {
            if let Some(schema) = reader.read(&mut row, &mut ParsePermit::default()).ok()? {
                state.adopt(schema, |_, _| false).unwrap();
            }
            Some(Reading::evaluate_with(&mut state, &mut row))
        };
        let truth = read().unwrap();
        assert_eq!(truth.get("jvm_threads_current"), Some(9.0));
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for _ in 0..20_000 {
                    file.as_file().set_len(0).unwrap();
                    file.as_file().set_len(32_768).unwrap();
                    file.as_file().write_all_at(CAPTURE, 0).unwrap();
                }
                is_done.store(true, Relaxed);
            });
            while !is_done.load(Relaxed) {
                for (name, value) in read().into_iter().flat_map(|it| it.values) {
                    // The uptime follows our clock.
                    if let Some(expected) = truth.get(&name).filter(|_| !name.contains("uptime")) {
                        assert_eq!(value, expected, "{name}");
                    }
                }
            }
        });
        assert_eq!(read().unwrap().get("jvm_threads_current"), Some(9.0));
    }
}
