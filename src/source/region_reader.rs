//! Reads a region of any [`RegionFormat`].
//!
//! The layout is parsed from a copy, once. After that a read is one load per cell, between two
//! checks that the layout is still the same.

use std::path::Path;
use std::sync::Arc;

use super::region_format::{Cells, MAX_PROBLEMS, RegionFormat, copy};
use super::{Blocking, FileSource, Reader, ReaderOptions, Region, Writer};
use crate::memory::{ChangeDetector, LayoutCheck, Mapping, Memory};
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
        })
    }
}

struct RegionReader<F> {
    format: F,
    region: Region,
    options: ReaderOptions,
    parsed: Option<Parsed>,
}

struct Parsed {
    schema: Arc<Schema>,
    cells: Cells,
    layout_check: LayoutCheck,
    freshness: LayoutCheck,
    growth_marks: Vec<usize>,
    extent: usize,
    mapping: Option<Arc<Mapping>>,
}

impl<F: RegionFormat> RegionReader<F> {
    fn parse(&mut self) -> Result<Parsed, Problem> {
        let copy = F::copy(&self.region.file, &self.options)?;
        let mut layout = self.format.parse(&copy, &self.region, &self.options)?;
        layout.schema.problems.truncate(MAX_PROBLEMS);
        layout.schema.series.shrink_to_fit();
        layout.cells.numbers.shrink_to_fit();
        layout.layout_check.shrink_to_fit();
        Ok(Parsed {
            schema: Arc::new(layout.schema),
            cells: layout.cells,
            layout_check: layout.layout_check,
            freshness: layout.freshness,
            growth_marks: layout.growth_marks,
            extent: copy.len(),
            mapping: match self.region.writer {
                // A saved file is read only once, so a mapping would not pay.
                Writer::Saved => None,
                _ => Mapping::new(&self.region.file, copy.len()).map(Arc::new),
            },
        })
    }
}

impl Parsed {
    /// Returns false if the layout is no longer the region's.
    fn load(&self, file: &ForeignFile, is_new: bool, row: &mut Row) -> Result<bool, Problem> {
        Ok(match &self.mapping {
            Some(mapping) => self.load_from(&**mapping, is_new, row) && !mapping.faulted(),
            None => {
                let copy = copy(file, self.extent)?;
                copy.len() == self.extent && self.load_from(copy.as_slice(), is_new, row)
            }
        })
    }

    fn load_from<M: Memory + ?Sized>(&self, memory: &M, is_new: bool, row: &mut Row) -> bool {
        (is_new || self.freshness.hold(memory))
            && self
                .layout_check
                .bracket(memory, || self.cells.load(memory, row))
    }
}

impl<F: RegionFormat> Reader for RegionReader<F> {
    fn read(&mut self, row: &mut Row) -> Result<Arc<Schema>, Problem> {
        for _ in 0..ATTEMPTS {
            let is_new = self.parsed.is_none();
            let parsed = self.parsed.take().map_or_else(|| self.parse(), Ok)?;
            if parsed.load(&self.region.file, is_new, row)? {
                row.now = self.format.now(row, &self.region);
                return Ok(Arc::clone(&self.parsed.insert(parsed).schema));
            }
        }
        Err(Problem::new(
            Reason::Unstable,
            format!("the region's layout changed during each of {ATTEMPTS} reads"),
            "if this lasts, find out what else writes to the file",
        ))
    }

    fn change_detector(&self, cells: &[CounterId]) -> Option<ChangeDetector> {
        let parsed = self.parsed.as_ref()?;
        // No mark moves when a half-written record is finished.
        let mut reasons = parsed.schema.problems.iter().map(|problem| problem.reason);
        if reasons.any(|reason| reason == Reason::NotReady) {
            return None;
        }
        let cells = cells.iter().filter_map(|id| parsed.cells.numbers.get(id.0));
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
            needs_maintenance: false,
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
        let format = hotspot::source(Default::default()).file.unwrap();
        (file, format.open(&region, &Default::default()))
    }

    #[test]
    fn the_schema_lasts_until_the_layout_changes() {
        let (file, mut reader) = mapped_reader();
        let mut read = || reader.read(&mut Row::default());
        let first = read().unwrap();
        assert!(Arc::ptr_eq(&first, &read().unwrap()));

        file.as_file().write_all_at(&[0; 512], 4096).unwrap();
        assert_eq!(read().unwrap().problems[0].reason, Reason::Corrupt);
        file.as_file().set_len(0).unwrap();
        assert_eq!(read().err().unwrap().reason, Reason::NotReady);
        file.as_file().write_all_at(CAPTURE, 0).unwrap();
        assert_eq!(read().unwrap().series.len(), first.series.len());
    }

    #[test]
    fn a_writer_that_truncates_and_regrows_causes_no_crash_and_no_false_number() {
        let (file, mut reader) = mapped_reader();
        let (mut state, mut row) = (SeriesState::new(SeriesConfig::default()), Row::default());
        let mut read = || {
            let schema = reader.read(&mut row).ok()?;
            Some(Reading::evaluate_with(&mut state, &schema, &row))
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
