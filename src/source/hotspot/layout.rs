//! The bytes of hsperfdata version 2.0, as OpenJDK's `perfMemory.hpp` lays them out.
//!
//! ```text
//! prologue   0 magic    4 byte order   5 major   6 minor   7 accessible
//!            8 used    12 overflow    16 time of the last append
//!           24 offset of the first entry        28 number of entries
//! entry      0 length   4 name offset  8 vector length, 0 for a scalar
//!           12 type    13 flags       14 units  15 variability    16 data offset
//! ```
//!
//! Entries never move. The JVM raises `used` and the number of entries first, and then writes
//! the new entry's name, header and value in that order, with no barrier.
#![deny(
    clippy::arithmetic_side_effects,
    clippy::indexing_slicing,
    clippy::unwrap_used
)]

use std::borrow::Cow;
use std::ffi::CStr;
use std::ops::Range;

use crate::memory::{ByteOrder, Cell, Primitive};
use crate::model::{Problem, Reason};

pub const MAGIC: [u8; 4] = [0xca, 0xfe, 0xc0, 0xc0];
pub const PROLOGUE_LENGTH: usize = 32;
pub const HEADER_LENGTH: usize = 20;

#[derive(Clone, Copy, Debug)]
pub struct Prologue {
    pub order: ByteOrder,
    pub used: usize,
    /// The size of the entries that did not fit.
    pub overflow: usize,
    first_entry: usize,
    entry_count: usize,
}

impl Prologue {
    pub fn parse(bytes: &[u8]) -> Result<Self, Problem> {
        let error = |offset, reason, cause: &str| Err(Problem::at(offset, reason, cause));
        if bytes.iter().take(PROLOGUE_LENGTH).all(|&byte| byte == 0) {
            return error(0, Reason::NotReady, "the file has no prologue yet");
        }
        if bytes.iter().zip(MAGIC).any(|(&byte, magic)| byte != magic) {
            return error(0, Reason::UnknownFormat, "no hsperfdata magic number");
        }
        let Some(&[_, _, _, _, order, major, minor, accessible, ..]) =
            bytes.first_chunk::<PROLOGUE_LENGTH>()
        else {
            let cause = "the file ends inside its 32-byte prologue";
            return error(bytes.len(), Reason::Truncated, cause);
        };
        match (major, minor, accessible) {
            (0 | 2, 0, 0) => return error(7, Reason::NotReady, "the JVM is still starting"),
            (2, 0, _) => {}
            _ => {
                let cause = format!("hsperfdata version {major}.{minor}; only 2.0 is known");
                return error(5, Reason::UnknownVersion, &cause);
            }
        }
        let order = match order {
            0 => ByteOrder::Big,
            1 => ByteOrder::Little,
            _ => return error(4, Reason::Corrupt, "the byte order is neither 0 nor 1"),
        };
        let field = |offset, name: &str| {
            let negative = || Problem::at(offset, Reason::Corrupt, format!("{name} is negative"));
            size_at(bytes, offset, order).ok_or_else(negative)
        };
        let prologue = Self {
            order,
            used: field(8, "the size in use")?,
            overflow: field(12, "the overflow")?,
            first_entry: field(24, "the first entry's offset")?,
            entry_count: field(28, "the number of entries")?,
        };
        let Self {
            first_entry, used, ..
        } = prologue;
        if !(PROLOGUE_LENGTH..=used).contains(&first_entry) || !first_entry.is_multiple_of(4) {
            let cause = format!("entries cannot start at {first_entry} and end at {used}");
            return error(24, Reason::Corrupt, &cause);
        }
        Ok(prologue)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Units {
    None,
    Bytes,
    Ticks,
    Events,
    String,
    Hertz,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variability {
    Constant,
    Monotonic,
    Variable,
}

#[derive(Debug)]
pub struct PerfEntry<'a> {
    pub offset: usize,
    pub name: Cow<'a, str>,
    pub primitive: Primitive,
    pub is_vector: bool,
    pub units: Units,
    pub variability: Variability,
    pub data: Range<usize>,
}

impl PerfEntry<'_> {
    pub fn is_string(&self) -> bool {
        self.is_vector && self.primitive == Primitive::I8 && self.units == Units::String
    }
}

/// The valid entries of a file, and the problems with the others.
#[derive(Debug)]
pub struct Table<'a> {
    pub bytes: &'a [u8],
    pub prologue: Prologue,
    pub entries: Vec<PerfEntry<'a>>,
    /// The offsets of the entries that were left out.
    pub rejected: Vec<usize>,
    pub problems: Vec<Problem>,
}

impl<'a> Table<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self, Problem> {
        let prologue = Prologue::parse(file)?;
        let Some(bytes) = file.get(..prologue.used) else {
            let cause = format!("the file ends here, but {} bytes are in use", prologue.used);
            return Err(Problem::at(file.len(), Reason::Truncated, cause));
        };
        let mut table = Self {
            bytes,
            prologue,
            entries: Vec::new(),
            rejected: Vec::new(),
            problems: Vec::new(),
        };
        table.walk();
        if !table.entries.is_empty() {
            return Ok(table);
        }
        let empty = || Problem::at(28, Reason::NotReady, "the file has no counters yet");
        Err(table.problems.into_iter().next().unwrap_or_else(empty))
    }

    fn walk(&mut self) {
        let mut offset = self.prologue.first_entry;
        for number in 1..=self.prologue.entry_count {
            let record = match self.record_at(offset) {
                Ok(record) => record,
                Err(error) => return self.reject(offset, number, &error),
            };
            match self.entry(offset, record) {
                Ok(entry) => self.entries.extend(entry),
                Err(error) => self.reject(offset, number, &error),
            }
            offset = offset.saturating_add(record.len());
        }
        if self.bytes.iter().skip(offset).any(|&byte| byte != 0) {
            let count = self.prologue.entry_count;
            let cause = format!("more entries follow the {count} that the prologue counts");
            self.problems
                .push(Problem::at(offset, Reason::Corrupt, cause));
        }
    }

    fn reject(&mut self, offset: usize, number: usize, error: &str) {
        let unwritten = |field| self.size_at(offset.saturating_add(field)) == Some(0);
        let is_last = number == self.prologue.entry_count;
        let (reason, error) = if is_last && (unwritten(0) || unwritten(16)) {
            (Reason::NotReady, "is half-written")
        } else {
            (Reason::Corrupt, error)
        };
        let cause = format!("entry {number} of {} {error}", self.prologue.entry_count);
        self.rejected.push(offset);
        self.problems.push(Problem::at(offset, reason, cause));
    }

    fn record_at(&self, offset: usize) -> Result<&'a [u8], String> {
        let rest = self.bytes.get(offset..).unwrap_or_default();
        if rest.len() < HEADER_LENGTH {
            return Err("lies past the bytes in use".into());
        }
        let length = self.size_at(offset).ok_or("has a negative length")?;
        if length <= HEADER_LENGTH || !length.is_multiple_of(4) {
            return Err(format!("has the impossible length {length}"));
        }
        let too_long = || format!("claims {length} bytes, and {} remain", rest.len());
        rest.get(..length).ok_or_else(too_long)
    }

    /// Parses one entry. Returns `None` for the types that hold no value.
    fn entry(&self, offset: usize, record: &'a [u8]) -> Result<Option<PerfEntry<'a>>, String> {
        let field = |at| size_at(record, at, self.prologue.order).ok_or("has a negative field");
        let Some(&[letter, _flags, units, variability]) = record.get(12..16) else {
            return Err("has no header".into());
        };
        let primitive = match letter {
            b'Z' => Primitive::Bool,
            b'B' => Primitive::I8,
            b'C' => Primitive::U16,
            b'S' => Primitive::I16,
            b'I' => Primitive::I32,
            b'J' => Primitive::I64,
            b'F' => Primitive::F32,
            b'D' => Primitive::F64,
            b'V' | b'L' | b'[' => return Ok(None),
            _ => return Err(format!("has the unknown type {letter:#04x}")),
        };
        let units = match units {
            1 => Units::None,
            2 => Units::Bytes,
            3 => Units::Ticks,
            4 => Units::Events,
            5 => Units::String,
            6 => Units::Hertz,
            _ => return Err(format!("has the unknown units {units}")),
        };
        let variability = match variability {
            1 => Variability::Constant,
            2 => Variability::Monotonic,
            3 => Variability::Variable,
            _ => return Err(format!("has the unknown variability {variability}")),
        };
        let (name_start, elements, data_start) = (field(4)?, field(8)?, field(16)?);
        let size = primitive.size().saturating_mul(elements.max(1));
        let data_end = data_start.saturating_add(size);
        if data_start < HEADER_LENGTH || data_end > record.len() {
            return Err("has a value that lies outside it".into());
        }
        let name = (record.get(name_start..data_start))
            .and_then(|bytes| CStr::from_bytes_until_nul(bytes).ok())
            .filter(|name| name_start >= HEADER_LENGTH && !name.is_empty())
            .ok_or("has no name that ends before its value")?;
        let data = offset.saturating_add(data_start)..offset.saturating_add(data_end);
        if !data.start.is_multiple_of(primitive.size().min(4)) {
            return Err("has a misaligned value".into());
        }
        Ok(Some(PerfEntry {
            offset,
            name: name.to_string_lossy(),
            primitive,
            is_vector: elements > 0,
            units,
            variability,
            data,
        }))
    }

    /// One cell for a scalar, and one per element for a vector.
    pub fn cells(&self, entry: &PerfEntry<'_>) -> impl Iterator<Item = Cell> + use<> {
        let (primitive, order) = (entry.primitive, self.prologue.order);
        let offsets = entry.data.clone().step_by(primitive.size());
        offsets.map(move |offset| Cell {
            offset,
            primitive,
            order,
        })
    }

    /// Decodes a string lossily, since the JVM may cut it in the middle of a character.
    pub fn string(&self, entry: &PerfEntry<'_>) -> Cow<'a, str> {
        let bytes = self.bytes.get(entry.data.clone()).unwrap_or_default();
        String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
    }

    fn size_at(&self, offset: usize) -> Option<usize> {
        size_at(self.bytes, offset, self.prologue.order)
    }
}

fn size_at(bytes: &[u8], offset: usize, order: ByteOrder) -> Option<usize> {
    i32::from_le_bytes(order.load(bytes, offset)?)
        .try_into()
        .ok()
}
