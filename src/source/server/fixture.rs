//! Runs a format on bytes in place of a server, for tests and fuzzing.

use std::collections::BTreeMap;

use super::{Mapping, MappingFormat, SampleTable};
use crate::model::{CounterId, Family, Problem, Row};
use crate::process_memory::{Address, AddressSpace, Fault};

/// The address of the mapping, which fixtures that hold pointers are made for.
pub const START: u64 = 0x7f00_0000_0000;

/// The start of a mapping, which has zeros after it.
struct Bytes<'a>(&'a [u8]);

impl AddressSpace for Bytes<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        let known = self
            .0
            .get((address.0 - START) as usize..)
            .unwrap_or_default();
        let length = known.len().min(buffer.len());
        buffer[..length].copy_from_slice(&known[..length]);
        buffer[length..].fill(0);
        Ok(())
    }

    fn library_base(&self, _: &str) -> Result<Address, Fault> {
        Err(Fault::Unreadable)
    }

    fn private_symbols(&self, _: &str, names: &[&str]) -> Vec<Option<u64>> {
        vec![None; names.len()]
    }
}

/// Each value by its series, as in `name{label="value"}`.
pub type Values = BTreeMap<String, f64>;

/// Reads mappings with these contents, each of which is filled up to whole pages.
pub fn read(
    format: &mut impl MappingFormat,
    contents: &[&[u8]],
) -> Result<Result<Values, Problem>, Fault> {
    let spaces = Vec::from_iter(contents.iter().map(|it| Bytes(it)));
    let mappings = (1..).zip(&spaces).map(|(inode, space)| {
        let length = space.0.len().next_multiple_of(rustix::param::page_size()) as u64;
        Mapping {
            space,
            inode,
            start: START,
            length,
        }
    });
    let mappings = Vec::from_iter(mappings.filter(|it| format.recognises(*it)));
    if mappings.is_empty() {
        return Err(Fault::Missing("mapping"));
    }
    let mut table = SampleTable::new("");
    let outcome = format.read(&mappings, &mut table)?;
    format.sample(&mappings)?;
    Ok(outcome.map(|()| values(&mut table)))
}

/// It checks that each series is there once, and has a legal name.
pub fn values(table: &mut SampleTable) -> Values {
    let (mut row, mut values) = (Row::default(), Values::new());
    table.take(&mut row).inspect(|schema| {
        for series in schema.series.iter() {
            let family = &schema.series.definitions[series.definition].family;
            assert_eq!(
                family.name(),
                Family::foreign(family.kind(), family.name(), "", "").name()
            );
            let name = format!(
                "{}{{{}}}",
                family.full_name(),
                series.labels.0.trim_end_matches(',')
            );
            if let Some(number) = row.number(CounterId(series.first_counter)) {
                assert_eq!(
                    values.insert(name.trim_end_matches("{}").into(), number.as_f64()),
                    None
                );
            }
        }
    });
    values
}

/// Makes `length` bytes that are zero but for these numbers, each of which takes only the bytes that it needs.
#[cfg(test)]
pub fn bytes_with(length: usize, numbers: &[(usize, u64)]) -> Vec<u8> {
    let mut bytes = vec![0; length];
    for &(offset, number) in numbers {
        let size = 8 - number.leading_zeros() as usize / 8;
        bytes[offset..offset + size].copy_from_slice(&number.to_le_bytes()[..size]);
    }
    bytes
}

/// Yields `bytes` with a few changes, most of them near the start.
#[cfg(test)]
pub fn damaged(bytes: Vec<u8>) -> impl proptest::strategy::Strategy<Value = Vec<u8>> {
    use proptest::prelude::*;
    let place = prop_oneof![0..bytes.len().min(400), 0..bytes.len()];
    proptest::collection::vec((place, any::<u8>()), 0..6).prop_map(move |changes| {
        let mut bytes = bytes.clone();
        changes
            .into_iter()
            .for_each(|(place, byte)| bytes[place] = byte);
        bytes
    })
}
