//! Reads hsperfdata from a JVM's memory. With `-XX:+PerfDisableSharedMem`, or where it could make no file,
//! the JVM keeps the same bytes in a private block.

use std::sync::Arc;
use std::time::Duration;

use super::attachment::{Attachment, unsupported};
use super::tables::Tables;
use crate::memory::{AllocationGuard, Cell, LayoutCheck, Memory};
use crate::model::{Problem, Reason, Row, Schema};
use crate::process_memory::{Address, AddressSpace, Fault, MemoryView, check};
use crate::source::hotspot::layout::PROLOGUE_LENGTH;
use crate::source::hotspot::perf_data::PerfData;
use crate::source::region_format::{Cells, MAX_PROBLEMS, RegionFormat};
use crate::source::{Blocking, ParsePermit, Reader, ReaderOptions, Writer};

/// This is the most that `-XX:PerfDataMemorySize` allows.
const MAX_CAPACITY: i64 = 2 << 20;

pub struct PerfBlockReader {
    space: Arc<dyn AddressSpace>,
    blocking: Option<Blocking>,
    format: PerfData,
    writer: Writer,
    options: ReaderOptions,
    /// The block's address and capacity, or `None` with `-XX:-UsePerfData`.
    attachment: Attachment<Option<(Address, usize)>>,
    parsed: Option<Parsed>,
}

struct Parsed {
    cells: Cells,
    layout_check: LayoutCheck,
    length: usize,
    /// The offset of each word that the sampler watches, and its value at the last read.
    watched: Vec<(usize, [u8; 8])>,
}

impl PerfBlockReader {
    /// `started` is when the process started, since boot.
    pub fn new(
        space: Arc<dyn AddressSpace>,
        blocking: Option<Blocking>,
        started: Duration,
        options: &ReaderOptions,
    ) -> Self {
        Self {
            space,
            blocking,
            format: PerfData::default(),
            // A JVM's clock is placed by its own time stamps, so the lead of its namespace does not matter.
            writer: Writer::Process {
                started,
                monotonic_lead: 0.0,
            },
            options: options.clone(),
            attachment: Attachment::new(),
            parsed: None,
        }
    }

    fn copy(&self, start: Address, length: usize) -> Result<Vec<u8>, Problem> {
        let mut copy = vec![0; length];
        self.space
            .read(start, &mut copy)
            .map_err(|fault| match fault {
                Fault::Ended => {
                    Problem::new(Reason::NotReady, "the JVM is ending", "nothing to do")
                }
                _ => unsupported("the JVM's performance counters", fault),
            })?;
        Ok(copy)
    }

    fn parse(
        &mut self,
        (start, capacity): (Address, usize),
        permit: &mut ParsePermit,
    ) -> Result<(Parsed, Vec<u8>, Schema), Problem> {
        let length = PerfData::extent(&self.copy(start, PROLOGUE_LENGTH)?)?.min(capacity);
        self.options.limits.check_region(length)?;
        if length > ParsePermit::SMALL_LAYOUT && !permit.ask(false) {
            return Err(unsupported(
                "the JVM's performance counters",
                Fault::Unsteady,
            ));
        }
        let guard = &mut AllocationGuard::new(&self.options.limits);
        guard.allow(4 * length)?;
        let copy = self.copy(start, length)?;
        let mut layout = self
            .format
            .parse_for(&copy, self.writer, &self.options, guard)?;
        layout.schema.problems.truncate(MAX_PROBLEMS);
        let of_series = layout
            .schema
            .series
            .definitions
            .iter()
            .flat_map(|it| &it.watched);
        let ids = of_series.chain(layout.schema.activity.iter().flat_map(|it| &it.watched));
        let cells = ids.filter_map(|id| layout.cells.numbers.get(id.0));
        let mut watched = Vec::from_iter(cells.map(|&it| (Cell::from(it).offset, [0; 8])));
        watched.sort_unstable();
        watched.dedup();
        let parsed = Parsed {
            cells: layout.cells,
            layout_check: layout.layout_check,
            length,
            watched,
        };
        Ok((parsed, copy, layout.schema))
    }
}

fn find_block(tables: &Tables<'_>) -> Result<Option<(Address, usize)>, Fault> {
    let capacity = tables
        .memory
        .size(tables.address("PerfMemory::_capacity")?)?;
    check(
        capacity <= MAX_CAPACITY,
        "the size of the performance counters",
    )?;
    Ok(tables
        .pointer("PerfMemory::_prologue")?
        .non_null()
        .map(|it| (it, capacity as usize)))
}

impl Reader for PerfBlockReader {
    fn read(
        &mut self,
        row: &mut Row,
        permit: &mut ParsePermit,
    ) -> Result<Option<Arc<Schema>>, Problem> {
        let block = self.attachment.get(&*self.space, find_block)?.ok_or(Problem::new(
            Reason::Disabled,
            "the JVM runs with -XX:-UsePerfData, so it counts no pauses, safepoints or compilations",
            "use -XX:+PerfDisableSharedMem instead, which writes no file either",
        ))?;
        let known = self
            .parsed
            .take()
            .map(|it| self.copy(block.0, it.length).map(|copy| (it, copy)));
        let (mut parsed, copy, schema) = match known
            .transpose()?
            .filter(|it| it.0.layout_check.hold(&*it.1))
        {
            Some((parsed, copy)) => (parsed, copy, None),
            None => self
                .parse(block, permit)
                .map(|it| (it.0, it.1, Some(Arc::new(it.2))))?,
        };
        parsed.cells.load(&*copy, row);
        row.set_now(self.format.clock.as_mut().and_then(|it| it.now(row)));
        for (offset, value) in &mut parsed.watched {
            *value = copy.load(*offset).unwrap_or_default();
        }
        self.parsed = Some(parsed);
        Ok(schema)
    }

    fn forget_layout(&mut self) {
        self.parsed = None;
    }

    fn heap_bytes(&self) -> usize {
        self.parsed.as_ref().map_or(0, |it| {
            size_of_val(&*it.cells.numbers) + it.layout_check.heap_bytes()
        })
    }

    fn blocking(&self) -> Option<Blocking> {
        self.blocking
    }

    fn has_changed(&mut self) -> bool {
        let (Some(&Some((start, _))), Some(parsed)) = (self.attachment.as_ref(), &self.parsed)
        else {
            return false;
        };
        let memory = MemoryView::new(&*self.space, 2 * parsed.watched.len());
        let has_moved = |&(offset, value): &(usize, [u8; 8])| {
            memory.u64(start + offset as u64) != Ok(u64::from_le_bytes(value))
        };
        // A rule can have the sampler follow any counter.
        self.options.raw_counters || parsed.watched.iter().any(has_moved)
    }
}
