//! Encodes the header and records of format version 1, as `docs/region-format.md` specifies them.

pub const FILE_PREFIX: &str = "shm_counters.";
pub const HEADER_LENGTH: usize = 128;
pub const MAX_BOUNDS: usize = 255;

/// The offsets of the header's words that change.
pub const USED: usize = 32;
pub const CHANGES: usize = 36;
pub const DROPPED: usize = 40;

/// Offsets in a series record.
pub const STATE: usize = 12;
pub const CELLS: usize = 16;

const FAMILY_RECORD: u32 = 1;
const SERIES_RECORD: u32 = 2;
const PROGRAM: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Counter = 1,
    Gauge = 2,
    Histogram = 3,
    Windows = 4,
}

/// The properties that two registrations of one family must agree on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape<'a> {
    pub kind: Kind,
    pub is_float: bool,
    pub divisor: f64,
    pub bounds: &'a [f64],
}

impl Shape<'_> {
    pub fn plain(kind: Kind, is_float: bool) -> Self {
        Self {
            kind,
            is_float,
            divisor: 1.0,
            bounds: &[],
        }
    }

    pub fn cells(&self) -> usize {
        match self.kind {
            Kind::Histogram => self.bounds.len() + 2,
            _ => 1,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Description<'a> {
    pub name: &'a str,
    pub unit: &'a str,
    pub help: &'a str,
    pub category: &'a str,
    pub base_of: &'a str,
    pub windows_type: u32,
}

pub fn header(capacity: u32, pid: u32, created_nanos: u64, program: &str) -> Vec<u8> {
    let mut bytes = b"shmcount".to_vec();
    for word in [1, HEADER_LENGTH as u32, capacity, pid] {
        bytes.extend(word.to_le_bytes());
    }
    bytes.extend(created_nanos.to_le_bytes());
    bytes.extend((HEADER_LENGTH as u32).to_le_bytes());
    bytes.resize(PROGRAM, 0);
    bytes.extend(program[..program.floor_char_boundary(HEADER_LENGTH - PROGRAM)].bytes());
    bytes.resize(HEADER_LENGTH, 0);
    bytes
}

pub fn family(it: &Description<'_>, shape: &Shape<'_>) -> Vec<u8> {
    record(FAMILY_RECORD, |bytes| {
        bytes.extend([shape.kind as u8, shape.is_float.into()]);
        bytes.extend((shape.bounds.len() as u16).to_le_bytes());
        bytes.extend(it.windows_type.to_le_bytes());
        bytes.extend(shape.divisor.to_le_bytes());
        bytes.extend(shape.bounds.iter().flat_map(|bound| bound.to_le_bytes()));
        for text in [it.name, it.unit, it.help, it.category, it.base_of] {
            push_text(bytes, text);
        }
    })
}

/// Encodes labels sorted by name, so that equal sets give equal bytes.
pub fn labels(labels: &[(&str, &str)]) -> Vec<u8> {
    let mut labels = labels.to_vec();
    labels.sort_unstable();
    let mut bytes = (labels.len() as u32).to_le_bytes().to_vec();
    for text in labels.into_iter().flat_map(<[_; 2]>::from) {
        push_text(&mut bytes, text);
    }
    bytes
}

pub fn series(family: usize, cells: usize, labels: &[u8]) -> Vec<u8> {
    record(SERIES_RECORD, |bytes| {
        bytes.extend((family as u32).to_le_bytes());
        bytes.resize(CELLS + 8 * cells, 0);
        bytes.extend(labels);
    })
}

/// Builds a record. The cast of its length is harmless, since a record that overflows it is too
/// large for any region.
fn record(kind: u32, fill: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = [[0; 4], kind.to_le_bytes()].concat();
    fill(&mut bytes);
    let length = bytes.len().next_multiple_of(8);
    bytes.resize(length, 0);
    bytes[..4].copy_from_slice(&(length as u32).to_le_bytes());
    bytes
}

fn push_text(bytes: &mut Vec<u8>, text: &str) {
    bytes.extend((text.len() as u32).to_le_bytes());
    bytes.extend(text.bytes());
}
