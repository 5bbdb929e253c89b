//! Parses a region's bytes into records, as `docs/region-format.md` specifies them.

#![deny(
    clippy::indexing_slicing,
    clippy::unwrap_used,
    clippy::arithmetic_side_effects
)]

use std::ops::Range;

use crate::memory::{ByteOrder, Cell, Primitive};
use crate::model::{Buckets, MAX_LABELS, Problem, Reason};
use crate::source::counter_type::CounterType;
use crate::source::region_format::MAX_PROBLEMS;

pub const MAGIC: &[u8] = b"shmcount";
pub const VERSION: u32 = 1;
/// The bytes of the header that never change. The next two ranges change when series are added,
/// removed or dropped.
pub const FIXED: Range<usize> = 0..32;
pub const USED_AND_CHANGES: Range<usize> = 32..40;
pub const DROPPED: Range<usize> = 40..48;

const HEADER_LENGTH: usize = 128;
const PROGRAM: Range<usize> = 64..128;
const FAMILY_RECORD: u32 = 1;
const SERIES_RECORD: u32 = 2;
const MAX_BOUNDS: usize = 255;
/// The longest name, unit or category. It is limited because every series of the family repeats it.
const MAX_NAME: usize = 1024;

pub struct Header<'a> {
    start: usize,
    pub capacity: usize,
    /// When the region was created, in Unix time.
    pub created_nanos: i64,
    pub used: usize,
    pub has_dropped: bool,
    pub program: &'a str,
}

pub enum Type {
    Counter,
    Gauge,
    Histogram(Buckets),
    Windows(CounterType),
}

pub struct FamilyRecord<'a> {
    offset: usize,
    pub kind: Type,
    is_float: bool,
    pub divisor: f64,
    pub name: &'a str,
    pub unit: &'a str,
    pub help: &'a str,
    pub category: &'a str,
    pub base_of: &'a str,
}

pub struct SeriesRecord<'a> {
    /// An index into the families.
    pub family: usize,
    /// Twice the number of times that the series was removed and registered again.
    pub state: u32,
    /// The offset of its first cell.
    pub offset: usize,
    /// The names and values of its labels, which are known to be valid.
    pub label_bytes: &'a [u8],
}

impl FamilyRecord<'_> {
    /// The cells of a series whose first is at `offset`. A histogram has its buckets and then its sum.
    pub fn cells(&self, offset: usize) -> impl ExactSizeIterator<Item = Cell> + use<> {
        let count = match &self.kind {
            Type::Histogram(buckets) => buckets.bounds().len().saturating_add(2),
            _ => 1,
        };
        let float_index = count.checked_sub(1).filter(|_| self.is_float);
        (0..count).map(move |index| Cell {
            offset: offset.saturating_add(index.saturating_mul(8)),
            primitive: match Some(index) == float_index {
                true => Primitive::F64,
                false => Primitive::I64,
            },
            order: ByteOrder::Little,
        })
    }
}

impl<'a> SeriesRecord<'a> {
    pub fn labels(&self) -> impl Iterator<Item = (&'a str, &'a str)> + Clone + use<'a> {
        let mut cursor = Cursor(self.label_bytes);
        std::iter::from_fn(move || cursor.text().zip(cursor.text()))
    }
}

pub struct Records<'a> {
    pub header: Header<'a>,
    pub families: Vec<FamilyRecord<'a>>,
    /// The series that are not marked as removed.
    pub series: Vec<SeriesRecord<'a>>,
    /// The bytes that show truncation: the start of the last series record, and what follows its
    /// cells.
    pub layout_check: [Range<usize>; 2],
    pub problems: Vec<Problem>,
}

impl<'a> Header<'a> {
    pub fn parse(head: &'a [u8]) -> Result<Self, Problem> {
        if head.iter().take(MAGIC.len()).all(|&byte| byte == 0) {
            return Err(Problem::at(
                0,
                Reason::NotReady,
                "the header is not written yet",
            ));
        }
        let short = || {
            Problem::at(
                head.len(),
                Reason::Truncated,
                "the file ends inside its header",
            )
        };
        let mut cursor = Cursor(head);
        if cursor.bytes(MAGIC.len()).ok_or_else(short)? != MAGIC {
            return Err(Problem::at(
                0,
                Reason::UnknownFormat,
                "the file does not start with \"shmcount\"",
            ));
        }
        match cursor.u32().ok_or_else(short)? {
            VERSION => {}
            0 => return Err(Problem::at(8, Reason::Corrupt, "the format version is 0")),
            newer => {
                let cause = format_args!(
                    "the region has format version {newer}, which is newer than the {VERSION} that this exporter reads"
                );
                return Err(Problem::at(8, Reason::UnknownVersion, cause));
            }
        }
        let header = Self::fields(cursor, head).ok_or_else(short)?;
        let Self {
            start,
            used,
            capacity,
            ..
        } = header;
        if ![HEADER_LENGTH, start, used, capacity].is_sorted() || (start | used) & 7 != 0 {
            let cause =
                format_args!("records start at {start} and end at {used}, in {capacity} bytes");
            return Err(Problem::at(12, Reason::Corrupt, cause));
        }
        Ok(header)
    }

    fn fields(mut cursor: Cursor<'a>, head: &'a [u8]) -> Option<Self> {
        let (start, capacity, _pid) = (cursor.size()?, cursor.size()?, cursor.u32()?);
        let program = head.get(PROGRAM)?.split(|&byte| byte == 0).next()?;
        Some(Self {
            start,
            capacity,
            created_nanos: i64::from_le_bytes(cursor.array()?),
            used: cursor.size()?,
            has_dropped: head.get(DROPPED)? != [0; 8],
            program: str::from_utf8(program).unwrap_or_default(),
        })
    }
}

impl<'a> Records<'a> {
    pub fn parse(copy: &'a [u8]) -> Result<Self, Problem> {
        let header = Header::parse(copy)?;
        let (mut offset, used) = (header.start, header.used);
        let mut records = Self {
            header,
            families: Vec::new(),
            series: Vec::new(),
            layout_check: [0..0, 0..0],
            problems: Vec::new(),
        };
        while offset < used {
            match bounds_of_record(copy, offset, used) {
                Ok(record) => {
                    offset = record.end;
                    records.add(copy, record);
                }
                Err(problem) => {
                    records.problems.insert(0, problem);
                    break;
                }
            }
        }
        Ok(records)
    }

    fn add(&mut self, copy: &'a [u8], record: Range<usize>) -> Option<()> {
        let mut cursor = Cursor(copy.get(record.clone())?);
        let (_length, kind) = (cursor.u32()?, cursor.u32()?);
        let outcome = match kind {
            FAMILY_RECORD => self.add_family(cursor, record.start),
            SERIES_RECORD => self.add_series(cursor, &record),
            // The record is unfinished, or of a kind from a later version of the format.
            _ => return None,
        };
        if let Err((reason, cause)) = outcome
            && self.problems.len() < MAX_PROBLEMS
        {
            self.problems.push(Problem::at(record.start, reason, cause));
        }
        Some(())
    }

    fn add_family(
        &mut self,
        mut cursor: Cursor<'a>,
        offset: usize,
    ) -> Result<(), (Reason, &'static str)> {
        let corrupt = |cause| (Reason::Corrupt, cause);
        let short = corrupt("a family's fields overrun its record, or its text is not UTF-8");
        let [kind, encoding, low, high] = cursor.array().ok_or(short)?;
        let code = cursor.u32().ok_or(short)?;
        let divisor = cursor.f64().ok_or(short)?;
        let count = usize::from(u16::from_le_bytes([low, high]));
        let bounds: Option<Vec<_>> = (0..count).map(|_| cursor.f64()).collect();
        let bounds = bounds.ok_or(short)?;
        let mut text = || cursor.text().ok_or(short);
        let (name, unit, help, category, base_of) = (text()?, text()?, text()?, text()?, text()?);
        if [name, unit, category, base_of]
            .iter()
            .any(|it| it.len() > MAX_NAME)
            || count > MAX_BOUNDS
        {
            return Err((
                Reason::TooLarge,
                "a family has a name of over 1024 bytes, or over 255 bounds",
            ));
        }
        let unknown = (
            Reason::UnknownVersion,
            "a family has a type that this exporter does not know",
        );
        let kind = match (kind, encoding) {
            (1, 0 | 1) => Type::Counter,
            (2, 0 | 1) => Type::Gauge,
            (3, 0 | 1) => Type::Histogram(
                Buckets::published(bounds).ok_or(corrupt("a histogram's bounds do not ascend"))?,
            ),
            (4, 0) => Type::Windows(CounterType::from_code(code).ok_or(unknown)?),
            _ => return Err(unknown),
        };
        if name.is_empty() || !(divisor.is_normal() && divisor > 0.0) {
            return Err(corrupt(
                "a family has no name, or a divisor that is not positive",
            ));
        }
        self.families.push(FamilyRecord {
            offset,
            kind,
            is_float: encoding == 1,
            divisor,
            name,
            unit,
            help,
            category,
            base_of,
        });
        Ok(())
    }

    fn add_series(
        &mut self,
        mut cursor: Cursor<'a>,
        record: &Range<usize>,
    ) -> Result<(), (Reason, &'static str)> {
        let short = (
            Reason::Corrupt,
            "a series' fields overrun its record, or its text is not UTF-8",
        );
        let (offset, state) = cursor.size().zip(cursor.u32()).ok_or(short)?;
        let index = self
            .families
            .binary_search_by_key(&offset, |it| it.offset)
            .ok();
        let Some((index, family)) =
            index.and_then(|index| Some((index, self.families.get(index)?)))
        else {
            // If the series' family was rejected, that has been reported already.
            return match self.problems.is_empty() {
                true => Err((Reason::Corrupt, "a series points to no family before it")),
                false => Ok(()),
            };
        };
        let here = |cursor: &Cursor<'_>| record.end.saturating_sub(cursor.0.len());
        let first_cell = here(&cursor);
        let length = family.cells(first_cell).len().saturating_mul(8);
        cursor.bytes(length).ok_or(short)?;
        let after_cells = here(&cursor);
        let count = cursor.size().ok_or(short)?;
        if count > MAX_LABELS {
            return Err((Reason::TooLarge, "a series has over 64 labels"));
        }
        let rest = cursor.0;
        for _ in 0..count {
            cursor.text().zip(cursor.text()).ok_or(short)?;
        }
        let label_bytes = rest.get(..rest.len().saturating_sub(cursor.0.len()));
        self.layout_check = [
            record.start..record.start.saturating_add(12),
            after_cells..record.end.min(after_cells.saturating_add(16)),
        ];
        let is_removed = state & 1 == 1;
        if !is_removed {
            self.series.push(SeriesRecord {
                family: index,
                state,
                offset: first_cell,
                label_bytes: label_bytes.ok_or(short)?,
            });
        }
        Ok(())
    }
}

fn bounds_of_record(copy: &[u8], offset: usize, used: usize) -> Result<Range<usize>, Problem> {
    let cut = || {
        let cause =
            format_args!("the file ends here, and its header says that {used} bytes are in use");
        Problem::at(copy.len(), Reason::Truncated, cause)
    };
    let length = copy
        .get(offset..)
        .and_then(|rest| Cursor(rest).size())
        .ok_or_else(cut)?;
    let end = offset.saturating_add(length);
    if length == 0 || length & 7 != 0 || end > used {
        let cause = format_args!("a record claims {length} bytes, and the records end at {used}");
        return Err(Problem::at(offset, Reason::Corrupt, cause));
    }
    (end <= copy.len()).then_some(offset..end).ok_or_else(cut)
}

/// The bytes that are left to parse.
#[derive(Clone)]
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn size(&mut self) -> Option<usize> {
        self.u32()?.try_into().ok()
    }

    fn f64(&mut self) -> Option<f64> {
        self.array().map(f64::from_le_bytes)
    }

    fn text(&mut self) -> Option<&'a str> {
        let length = self.size()?;
        str::from_utf8(self.bytes(length)?).ok()
    }
}
