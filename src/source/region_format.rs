//! What a format must tell about itself if its counters are cells at fixed places in one file.
//!
//! A type that implements [`RegionFormat`] is a `FileSource`, and `region_reader.rs` does the rest.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::{HEAD_LENGTH, Inventory, ReaderOptions, Region};
use crate::memory::{AllocationGuard, Cell, LayoutCheck, Memory, PackedCell};
use crate::model::{CounterId, Interner, Problem, Row, Schema, keyed_hash};
use crate::os::clock::monotonic_seconds;
use crate::os::{ForeignFile, OpenError};

/// A damaged region reports no more problems than this.
pub const MAX_PROBLEMS: usize = 8;

/// Each reader has a clone of its own, in which it may keep state.
pub trait RegionFormat: Clone + Send + Sync + 'static {
    /// How much more to copy, for a writer that appends between the header's copy and the rest.
    const SLACK: usize = 0;
    const REGIONS_PER_PROCESS: usize = 1;

    /// If regions have paths like this one, returns the pid in it.
    fn pid_in(path: &Path) -> Option<u32>;

    fn has_header(head: &[u8]) -> bool;

    /// How much of the file is in use, by its header.
    fn extent(head: &[u8]) -> Result<usize, Problem>;

    /// `guard` has allowed for three times the copy's length. A format that can need more must ask it.
    fn parse(
        &mut self,
        copy: &[u8],
        region: &Region,
        options: &ReaderOptions,
        guard: &mut AllocationGuard,
    ) -> Result<Layout, Problem>;

    /// The writer's clock in seconds, right after `row` was loaded by the latest layout.
    fn now(&mut self, _row: &Row, region: &Region) -> Option<f64> {
        Some(monotonic_seconds() + region.monotonic_lead()?)
    }

    fn list_counters(copy: &[u8]) -> Result<Inventory, Problem>;

    fn inventory(file: &ForeignFile, options: &ReaderOptions) -> Result<Inventory, Problem> {
        let guard = &mut AllocationGuard::new(&options.limits);
        Self::list_counters(&Self::copy(file, options, guard)?)
    }

    fn copy(
        file: &ForeignFile,
        options: &ReaderOptions,
        guard: &mut AllocationGuard,
    ) -> Result<Vec<u8>, Problem> {
        copy_in_use(file, HEAD_LENGTH, Self::SLACK, |head| {
            let extent = Self::extent(head)?;
            options.limits.check_region(extent)?;
            guard.allow(4 * extent)?;
            Ok(extent)
        })
    }
}

#[derive(Default)]
pub struct Layout {
    pub schema: Schema,
    pub cells: Cells,
    pub layout_check: LayoutCheck,
    /// Once these words change, the layout is still valid but no longer complete. They are checked
    /// only before a read, so a writer that keeps appending cannot spoil one.
    pub freshness: LayoutCheck,
    /// The offsets of the words that a writer changes first when it adds a counter.
    pub growth_marks: Vec<usize>,
}

/// Where each raw counter lies.
#[derive(Clone, Default, Hash)]
pub struct Cells {
    pub numbers: Vec<PackedCell>,
    texts: Vec<Range<usize>>,
}

static CELLS: Interner<Cells> = Interner::new();

impl Cells {
    /// Returns the equal cells of another region, or else these.
    pub fn intern(mut self) -> Arc<Self> {
        self.numbers.shrink_to_fit();
        CELLS.intern(keyed_hash(&self), Arc::new(self))
    }

    pub fn number(&mut self, cell: Cell) -> CounterId {
        self.numbers.push(cell.into());
        CounterId(self.numbers.len() - 1)
    }

    /// The position that the next number will have in a row.
    pub fn next_position(&self) -> usize {
        self.numbers.len()
    }

    /// The caller must know that the string can hold no secret.
    pub fn text(&mut self, bytes: Range<usize>) -> CounterId {
        let known = self.texts.iter().position(|other| *other == bytes);
        CounterId(known.unwrap_or_else(|| {
            self.texts.push(bytes);
            self.texts.len() - 1
        }))
    }

    pub fn load<M: Memory + ?Sized>(&self, memory: &M, row: &mut Row) {
        row.clear();
        let numbers = self
            .numbers
            .iter()
            .map(|&cell| Cell::from(cell).load(memory));
        row.numbers.extend(numbers);
        for (index, range) in self.texts.iter().enumerate() {
            let bytes = || {
                let bytes = range.clone().map_while(|at| memory.load::<1>(at));
                bytes.map(|[byte]| byte).take_while(|&byte| byte != 0)
            };
            // A string is overwritten in place, so it must read the same twice.
            let mut first = Vec::with_capacity(range.len().min(64));
            first.extend(bytes());
            if bytes().eq(first.iter().copied())
                && let Ok(text) = String::from_utf8(first)
            {
                row.texts.push((CounterId(index), text));
            }
        }
    }
}

/// Copies the part of `file` that is in use, with one read if that is at most `expected` bytes.
/// `extent` finds its length in the header, and `slack` more bytes are copied if it is longer.
pub fn copy_in_use(
    file: &ForeignFile,
    expected: usize,
    slack: usize,
    extent: impl FnOnce(&[u8]) -> Result<usize, Problem>,
) -> Result<Vec<u8>, Problem> {
    let first = copy(file, expected)?;
    let extent = extent(&first)?;
    match extent <= first.len() {
        true => Ok(first),
        false => copy(file, extent + slack),
    }
}

pub fn copy(file: &ForeignFile, limit: usize) -> Result<Vec<u8>, Problem> {
    file.copy(limit)
        .map_err(|error| OpenError::from(error).into_problem("the file"))
}
