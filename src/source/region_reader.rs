//! Reads any format whose counters are cells at fixed places in one file.
//!
//! The layout is parsed from a copy, once. After that a read is a load per cell, between two
//! checks of the layout's landmarks.

use std::ops::Range;
use std::sync::Arc;

use super::{HEAD_LENGTH, Reader, ReaderOptions, Writer};
use crate::memory::{Cell, ChangeDetector, LayoutCheck, Mapping, Memory};
use crate::model::{CounterId, Problem, Reason, Row, Schema};
use crate::os::{ForeignFile, OpenError};

/// A runtime that is starting can append during a parse several times in a row.
const ATTEMPTS: usize = 8;
/// Past this many, a damaged region has told all that it can.
pub const MAX_PROBLEMS: usize = 8;

pub trait Format: Send + 'static {
    /// How much more to copy, for a writer that appends between the header's copy and the rest.
    const SLACK: usize = 0;

    /// How much of the file is in use, by its header.
    fn extent(head: &[u8]) -> Result<usize, Problem>;

    fn parse(&mut self, copy: &[u8]) -> Result<Layout, Problem>;

    /// The writer's clock in seconds, right after `row` was loaded by the latest layout.
    fn now(&mut self, row: &Row) -> Option<f64>;
}

#[derive(Default)]
pub struct Layout {
    pub schema: Schema,
    pub cells: Cells,
    pub layout_check: LayoutCheck,
    /// Once these change, the layout is still valid but no longer complete. So a writer that keeps
    /// appending cannot spoil a read.
    pub freshness: LayoutCheck,
    /// The offsets of the words that a writer changes first when it adds a counter.
    pub growth_marks: Vec<usize>,
}

/// Where each raw counter lies.
#[derive(Default)]
pub struct Cells {
    numbers: Vec<Cell>,
    texts: Vec<Range<usize>>,
}

impl Cells {
    pub fn number(&mut self, cell: Cell) -> CounterId {
        self.numbers.push(cell);
        CounterId(self.numbers.len() - 1)
    }

    /// Only for a string that can hold no secret.
    pub fn text(&mut self, bytes: Range<usize>) -> CounterId {
        let known = self.texts.iter().position(|other| *other == bytes);
        CounterId(known.unwrap_or_else(|| {
            self.texts.push(bytes);
            self.texts.len() - 1
        }))
    }

    fn load<M: Memory + ?Sized>(&self, memory: &M, row: &mut Row) {
        row.clear();
        let numbers = self.numbers.iter().map(|cell| cell.load(memory));
        row.numbers.extend(numbers);
        for (index, range) in self.texts.iter().enumerate() {
            let bytes = || {
                let bytes = range.clone().map_while(|at| memory.load::<1>(at));
                bytes.map(|[byte]| byte).take_while(|&byte| byte != 0)
            };
            // A string is overwritten in place, so it must read the same twice.
            let first: Vec<u8> = bytes().collect();
            if bytes().eq(first.iter().copied())
                && let Ok(text) = String::from_utf8(first)
            {
                row.texts.push((CounterId(index), text));
            }
        }
    }
}

/// A copy of the part of `file` that is in use.
pub fn copy_in_use<F: Format>(
    file: &ForeignFile,
    options: &ReaderOptions,
) -> Result<Vec<u8>, Problem> {
    let head = copy(file, HEAD_LENGTH)?;
    let extent = F::extent(&head)?;
    options.limits.check_region(extent)?;
    match extent <= head.len() {
        true => Ok(head),
        false => copy(file, extent + F::SLACK),
    }
}

fn copy(file: &ForeignFile, limit: usize) -> Result<Vec<u8>, Problem> {
    file.copy(limit)
        .map_err(|error| OpenError::from(error).into_problem("the region"))
}

pub struct RegionReader<F> {
    format: F,
    file: Arc<ForeignFile>,
    /// Only a region that is sampled is read often enough for a mapping to pay.
    may_map: bool,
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

impl<F: Format> RegionReader<F> {
    pub fn boxed(
        format: F,
        file: Arc<ForeignFile>,
        writer: Writer,
        options: &ReaderOptions,
    ) -> Box<dyn Reader> {
        Box::new(Self {
            format,
            file,
            may_map: writer != Writer::Saved,
            options: options.clone(),
            parsed: None,
        })
    }

    fn parse(&mut self) -> Result<Parsed, Problem> {
        let copy = copy_in_use::<F>(&self.file, &self.options)?;
        let mut layout = self.format.parse(&copy)?;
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
            mapping: (self.may_map)
                .then(|| Mapping::new(&self.file, copy.len()).map(Arc::new))
                .flatten(),
        })
    }
}

impl Parsed {
    /// False if the layout is no longer the region's.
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

impl<F: Format> Reader for RegionReader<F> {
    fn read(&mut self, row: &mut Row) -> Result<Arc<Schema>, Problem> {
        for _ in 0..ATTEMPTS {
            let is_new = self.parsed.is_none();
            let parsed = self.parsed.take().map_or_else(|| self.parse(), Ok)?;
            if parsed.load(&self.file, is_new, row)? {
                row.now = self.format.now(row);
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

    fn may_block(&self) -> bool {
        self.file.is_remote()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;
    use std::time::Duration;

    use super::*;
    use crate::source::testing::Reading;
    use crate::source::{Source, hotspot};

    const CAPTURE: &[u8] = include_bytes!("../../tests/fixtures/hotspot/jdk17-g1.bin");

    fn mapped_reader() -> (tempfile::NamedTempFile, Box<dyn Reader>) {
        let file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        file.as_file().write_all_at(CAPTURE, 0).unwrap();
        let writer = Writer::Process {
            started: Duration::ZERO,
            monotonic_lead: 0.0,
        };
        let foreign = Arc::new(ForeignFile::open_named(file.path()).unwrap());
        let reader = hotspot::HotSpot::new(hotspot::Settings::default()).open(
            foreign,
            writer,
            &Default::default(),
        );
        (file, reader.unwrap())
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
    fn a_writer_that_truncates_and_regrows_cannot_crash_the_reader() {
        let (file, mut reader) = mapped_reader();
        let is_done = AtomicBool::new(false);
        let mut row = Row::default();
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
                drop(reader.read(&mut row));
            }
        });
        let schema = reader.read(&mut row).unwrap();
        assert_eq!(
            Reading::evaluate(&schema, &row).get("jvm_threads_current"),
            Some(9.0)
        );
    }
}
