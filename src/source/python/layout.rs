//! Parses one worker file: `used` in 8 bytes, then entries of a length, a key, 1 to 8 spaces and a
//! value.
//!
//! From `prometheus_client` 0.18 a timestamp follows each value, and nothing in the file says so.
//! The writer completes an entry before it raises `used`, and never moves one.

#![deny(
    clippy::indexing_slicing,
    clippy::unwrap_used,
    clippy::arithmetic_side_effects
)]

use crate::model::{Problem, Reason};

const HEADER_LENGTH: usize = 8;

#[derive(Debug, PartialEq)]
pub struct RawEntry<'a> {
    pub offset: usize,
    pub key: &'a [u8],
    pub value: f64,
    pub stamp: f64,
}

pub fn used(head: &[u8]) -> Result<usize, Problem> {
    match head.first_chunk().map(|&bytes| i32::from_ne_bytes(bytes)) {
        None | Some(0) => Err(Problem::at(0, Reason::NotReady, "the file is empty")),
        Some(used) => (usize::try_from(used).ok())
            .filter(|used| used.is_multiple_of(8))
            .ok_or_else(|| {
                Problem::at(
                    0,
                    Reason::Corrupt,
                    format_args!("{used} bytes cannot be in use"),
                )
            }),
    }
}

pub fn entries(copy: &[u8]) -> Result<Vec<RawEntry<'_>>, Problem> {
    let used = used(copy)?;
    let Some(copy) = copy.get(..used) else {
        let cause =
            format_args!("the file ends here, and its header says that {used} bytes are in use");
        return Err(Problem::at(copy.len(), Reason::Truncated, cause));
    };
    walk(copy, true).or_else(|furthest| {
        walk(copy, false).map_err(|offset| {
            Problem::at(
                offset.max(furthest),
                Reason::Corrupt,
                "no entry of a known layout starts here",
            )
        })
    })
}

/// Parses all entries. The error is the offset of the first invalid one.
fn walk(copy: &[u8], has_stamps: bool) -> Result<Vec<RawEntry<'_>>, usize> {
    let (mut entries, mut rest) = (Vec::new(), copy.get(HEADER_LENGTH..).unwrap_or_default());
    while !rest.is_empty() {
        let offset = copy.len().saturating_sub(rest.len());
        entries.push(entry(&mut rest, offset, has_stamps).ok_or(offset)?);
    }
    Ok(entries)
}

fn entry<'a>(rest: &mut &'a [u8], offset: usize, has_stamp: bool) -> Option<RawEntry<'a>> {
    let length = usize::try_from(i32::from_ne_bytes(*rest.first_chunk()?)).ok()?;
    let key_end = length.checked_add(4)?;
    let padded = rest.split_off(..key_end.checked_add(1)?.checked_next_multiple_of(8)?)?;
    let key = padded
        .get(4..key_end)
        .filter(|key| matches!(key, [b'[', .., b']']))?;
    let mut number = || Some(f64::from_ne_bytes(rest.split_off(..8)?.try_into().ok()?));
    Some(RawEntry {
        offset,
        key,
        value: number()?,
        stamp: if has_stamp { number()? } else { 0.0 },
    })
}
