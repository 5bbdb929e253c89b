//! The bytes of Mono's shared area, as `mono-perfcounters.c` writes them.
//!
//! ```text
//! header     4 pid   12 and 14 always 16   16 size   20 start of the fixed block
//!           22 its length, which tells its layout    24 offset of the first record
//! record     0 kind, or 0 at the end of the list      2 length
//! category   4 number of counters   12 name, help; then each counter's type, slot, name, help
//! value      4 offset of its category   8 the counter's name   then one slot per counter
//! ```
//!
//! Mono calls a value record an instance, but files it under the counter's name. It writes a
//! record's kind, length and body in that order, and reuses the space of deleted categories.
#![deny(
    clippy::arithmetic_side_effects,
    clippy::indexing_slicing,
    clippy::unwrap_used
)]

use std::ffi::CStr;
use std::ops::Range;

use crate::memory::{ByteOrder, Cell, Memory, Primitive};
use crate::model::{Problem, Reason};
use crate::source::counter_type::CounterType;

/// The file is one page long, but Mono uses no more than this of a larger one.
const AREA_LENGTH: usize = 4096;
const HEADER_LENGTH: usize = 26;
/// Mono keeps this much free at the end, for the record that ends the list.
const END_LENGTH: usize = 8;
const SLOT_LENGTH: usize = 8;

/// There is no magic number, but two unused fields always hold 16.
pub fn byte_order(head: &[u8]) -> Option<ByteOrder> {
    match head.load(12)? {
        [16, 0, 16, 0] => Some(ByteOrder::Little),
        [0, 16, 0, 16] => Some(ByteOrder::Big),
        _ => None,
    }
}

#[derive(Clone, Debug)]
pub struct Header {
    pub order: ByteOrder,
    pub pid: i32,
    pub size: usize,
    pub fixed_block: Range<usize>,
    first_record: usize,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Result<Self, Problem> {
        let error = |offset, reason, cause: &str| Problem::at(offset, reason, cause);
        if bytes.iter().take(HEADER_LENGTH).all(|&byte| byte == 0) {
            return Err(error(0, Reason::NotReady, "the file has no header yet"));
        }
        let cut = || {
            error(
                bytes.len(),
                Reason::Truncated,
                "the file ends inside its header",
            )
        };
        bytes.get(..HEADER_LENGTH).ok_or_else(cut)?;
        let order = byte_order(bytes)
            .ok_or_else(|| error(12, Reason::UnknownFormat, "no header of a Mono region"))?;
        let int = |offset| {
            order
                .load(bytes, offset)
                .map(i32::from_le_bytes)
                .ok_or_else(cut)
        };
        let short = |offset| u16_at(bytes, offset, order).ok_or_else(cut);
        let (pid, size) = (int(4)?, usize::try_from(int(16)?).unwrap_or(0));
        let (start, first_record) = (short(20)?, short(24)?);
        let end = start.saturating_add(short(22)?);
        if pid <= 0 {
            return Err(error(4, Reason::Corrupt, "the pid is not positive"));
        }
        if size != AREA_LENGTH {
            return Err(error(16, Reason::Corrupt, "the area's size is not 4096"));
        }
        let is_aligned = start.is_multiple_of(4) && first_record.is_multiple_of(8);
        if !is_aligned || ![HEADER_LENGTH, start, end, first_record, size].is_sorted() {
            let cause =
                format!("counters cannot lie at {start}..{end} with records from {first_record}");
            return Err(error(20, Reason::Corrupt, &cause));
        }
        Ok(Self {
            order,
            pid,
            size,
            fixed_block: start..end,
            first_record,
        })
    }
}

#[derive(Debug)]
pub struct Category<'a> {
    offset: usize,
    pub name: &'a CStr,
    pub help: &'a CStr,
    pub counters: Vec<Counter<'a>>,
}

#[derive(Debug)]
pub struct Counter<'a> {
    pub name: &'a CStr,
    pub help: &'a CStr,
    /// `None` if the file gives an invalid type.
    pub declared: Option<CounterType>,
    slot: usize,
    /// Empty until the program opens the counter. There are two cells if two threads opened it at
    /// once.
    pub cells: Vec<Cell>,
}

impl Category<'_> {
    /// The length of the value record that `counter` has, or would get.
    fn value_length(&self, counter: &Counter<'_>) -> usize {
        let slots = self.counters.len().saturating_mul(SLOT_LENGTH);
        slots_start(counter.name).saturating_add(slots)
    }
}

#[derive(Debug)]
pub struct Area<'a> {
    pub bytes: &'a [u8],
    pub header: Header,
    pub categories: Vec<Category<'a>>,
    /// The bytes that change only when the layout does.
    pub structure: Vec<Range<usize>>,
    pub problems: Vec<Problem>,
    /// `None` if the end of the list could not be reached.
    pub free_bytes: Option<usize>,
    /// Where the next record may be written: the end of the list, and each deleted one.
    pub vacancies: Vec<usize>,
    deleted_lengths: Vec<usize>,
}

struct Record<'a> {
    offset: usize,
    bytes: &'a [u8],
}

impl<'a> Area<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self, Problem> {
        let header = Header::parse(file)?;
        let Some(bytes) = file.get(..header.size) else {
            let cause = format!("the file ends here, but the area has {} bytes", header.size);
            return Err(Problem::at(file.len(), Reason::Truncated, cause));
        };
        let mut area = Self {
            bytes,
            header,
            categories: Vec::new(),
            structure: Vec::new(),
            problems: Vec::new(),
            free_bytes: None,
            vacancies: Vec::new(),
            deleted_lengths: Vec::new(),
        };
        area.mark(0, HEADER_LENGTH);
        // In reused space a value can precede its category, so values are parsed last.
        let mut values = Vec::new();
        let records = area.records();
        for record in &records {
            match record.bytes.first() {
                Some(b'C') => area.add_category(record),
                Some(b'I') => values.push(record),
                Some(b'D') => {
                    area.vacancies.push(record.offset);
                    area.deleted_lengths.push(record.bytes.len());
                }
                Some(b'P' | b'd') => {}
                _ => area.corrupt(record.offset, "a record is of no known kind"),
            }
        }
        for record in values {
            if let Err(error) = area.add_value(record) {
                area.reject(record, error);
            }
        }
        Ok(area)
    }

    /// Whether the program would find no room if it opened `counter` now.
    pub fn has_no_room_for(&self, category: &Category<'_>, counter: &Counter<'_>) -> bool {
        let length = category.value_length(counter);
        self.free_bytes.is_some_and(|free| free < length) && !self.deleted_lengths.contains(&length)
    }

    fn records(&mut self) -> Vec<Record<'a>> {
        let mut records = Vec::new();
        let mut offset = self.header.first_record;
        loop {
            self.mark(offset, 4);
            let rest = self.bytes.get(offset..).unwrap_or_default();
            if is_blank(rest) {
                self.vacancies.push(offset);
                self.free_bytes = Some(rest.len().saturating_sub(END_LENGTH));
                return records;
            }
            let length = u16_at(rest, 2, self.header.order).unwrap_or(0);
            let is_valid = length >= 8 && length.is_multiple_of(8) && rest.first() != Some(&0);
            match rest.get(..length).filter(|_| is_valid) {
                Some(bytes) => records.push(Record { offset, bytes }),
                None if is_blank(rest.get(1..).unwrap_or_default()) => {
                    self.half_written(offset);
                    return records;
                }
                None => {
                    let remaining = rest.len();
                    let cause = format!("a record claims {length} of the {remaining} bytes left");
                    self.corrupt(offset, &cause);
                    return records;
                }
            }
            offset = offset.saturating_add(length);
        }
    }

    fn add_category(&mut self, record: &Record<'a>) {
        self.mark(record.offset, record.bytes.len());
        let Some(category) = self.category(record) else {
            return self.reject(record, "a category's counters do not fit its record");
        };
        if category.counters.iter().any(|c| c.declared.is_none()) {
            self.corrupt(record.offset, "a counter is of none of the 28 types");
        }
        self.categories.push(category);
    }

    fn category(&self, record: &Record<'a>) -> Option<Category<'a>> {
        let count = u16_at(record.bytes, 4, self.header.order)?;
        let mut rest = record.bytes.get(12..)?;
        let (name, help) = (take_text(&mut rest)?, take_text(&mut rest)?);
        let mut counters = Vec::new();
        for position in 0..count {
            let (&[index, slot], after) = rest.split_first_chunk()?;
            rest = after;
            // Slots are numbered in one byte, which wraps.
            if slot != position as u8 {
                return None;
            }
            counters.push(Counter {
                name: take_text(&mut rest)?,
                help: take_text(&mut rest)?,
                declared: CounterType::from_index(index),
                slot: slot.into(),
                cells: Vec::new(),
            });
        }
        Some(Category {
            offset: record.offset,
            name,
            help,
            counters,
        })
    }

    fn add_value(&mut self, record: &Record<'a>) -> Result<(), &'static str> {
        let order = self.header.order;
        let name = record
            .bytes
            .get(8..)
            .and_then(|mut rest| take_text(&mut rest));
        let name_length = name.map_or(0, |name| name.count_bytes().saturating_add(1));
        self.mark(record.offset, name_length.saturating_add(8));

        let owner = order.load(record.bytes, 4).map(u32::from_le_bytes);
        let category = (self.categories.iter_mut())
            .find(|category| u32::try_from(category.offset).ok() == owner)
            .ok_or("a value record points at no category")?;
        let slots = category.counters.len().saturating_mul(SLOT_LENGTH);
        let counter = (category.counters.iter_mut())
            .find(|counter| Some(counter.name) == name)
            .ok_or("a value record names no counter of its category")?;
        let start = slots_start(counter.name);
        if record.bytes.len() != start.saturating_add(slots) {
            return Err("a value record's length does not suit its category");
        }
        let within = start.saturating_add(counter.slot.saturating_mul(SLOT_LENGTH));
        counter.cells.push(Cell {
            offset: record.offset.saturating_add(within),
            primitive: Primitive::I64,
            order,
        });
        Ok(())
    }

    fn mark(&mut self, offset: usize, length: usize) {
        let end = offset.saturating_add(length).next_multiple_of(4);
        self.structure.push(offset..end);
    }

    /// Reports a bad record. The last one of the list may only be half-written, and not corrupt.
    fn reject(&mut self, record: &Record<'a>, error: &str) {
        let end = record.offset.saturating_add(record.bytes.len());
        if self.bytes.get(end..).is_some_and(is_blank) {
            self.half_written(record.offset);
        } else {
            self.corrupt(record.offset, error);
        }
    }

    fn half_written(&mut self, offset: usize) {
        let cause = "the last record is half-written";
        self.problems
            .push(Problem::at(offset, Reason::NotReady, cause));
    }

    fn corrupt(&mut self, offset: usize, cause: &str) {
        self.problems
            .push(Problem::at(offset, Reason::Corrupt, cause));
    }
}

/// The offset of the slots in a value record. Mono allows 12 bytes around the name, though it uses
/// only 9.
fn slots_start(name: &CStr) -> usize {
    name.count_bytes().saturating_add(12).next_multiple_of(8)
}

fn take_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a CStr> {
    let text = CStr::from_bytes_until_nul(bytes).ok()?;
    *bytes = bytes.get(text.to_bytes_with_nul().len()..)?;
    Some(text)
}

fn u16_at(bytes: &[u8], offset: usize, order: ByteOrder) -> Option<usize> {
    Some(u16::from_le_bytes(order.load(bytes, offset)?).into())
}

fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}
