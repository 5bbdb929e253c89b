//! Finds types and fields by name in a loaded DLL's metadata, as ECMA-335 describes it in partition II.
//!
//! Metadata lists them in numbered rows, from 1. It has their names but not their offsets.

use std::ops::Range;

use crate::process_memory::{Address, Fault, MemoryView, check};

// These are numbers of tables.
const MODULE: usize = 0x00;
const TYPE_REF: usize = 0x01;
const TYPE_DEF: usize = 0x02;
const FIELD_POINTER: usize = 0x03;
const FIELD: usize = 0x04;
const METHOD_DEF: usize = 0x06;
const MODULE_REF: usize = 0x1a;
const TYPE_SPEC: usize = 0x1b;
const ASSEMBLY_REF: usize = 0x23;
/// The base library has a tenth of each.
const MAX_STRING_BYTES: u32 = 4 << 20;
const MAX_ROWS: u32 = 100_000;
const WHAT: &str = "the base library's metadata";

pub struct Metadata {
    strings: Vec<u8>,
    /// For each type, where its name and its namespace are in `strings`, and the row of its first field.
    types: Vec<[u32; 3]>,
    /// For each field, where its name is.
    fields: Vec<u32>,
}

/// Where a field is in the metadata.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FieldRows {
    pub of_type: u32,
    pub of_field: u32,
    /// How many fields its type has.
    pub fields_in_type: u32,
}

impl Metadata {
    /// `dll` is where the file is loaded, with each section at its relative address.
    pub fn read(memory: &MemoryView<'_>, dll: Address) -> Result<Self, Fault> {
        const PE_HEADER_PLACE: u64 = 60;
        /// Data directory 14 of a 64-bit file, from the start of its PE header.
        const CLI_HEADER_PLACE: u64 = 24 + 112 + 14 * 8;
        let follow = |place: Address| Ok(dll + u64::from(memory.u32(place)?));
        check(memory.bytes(dll, 2)? == b"MZ", WHAT)?;
        let root = follow(follow(follow(dll + PE_HEADER_PLACE)? + CLI_HEADER_PLACE)? + 8)?;
        check(memory.bytes(root, 4)? == b"BSJB", WHAT)?;

        let mut place = root + 16 + u64::from(memory.u32(root + 12)?) + 4;
        let mut streams = Vec::new();
        for _ in 0..memory.u16(place + 2_u64.wrapping_neg())?.min(8) {
            let name = memory.name(place + 8)?;
            let next = place + 8 + (name.len() as u64 + 1).next_multiple_of(4);
            streams.push((
                name,
                root + u64::from(memory.u32(place)?),
                memory.u32(place + 4)?,
            ));
            place = next;
        }
        let stream = |name| {
            streams
                .iter()
                .find(|it| it.0 == name)
                .ok_or(Fault::Invalid(WHAT))
        };
        let &(_, strings, length) = stream("#Strings")?;
        check(length <= MAX_STRING_BYTES, WHAT)?;
        Self::read_tables(
            memory,
            stream("#~")?.1,
            memory.bytes(strings, length as usize)?,
        )
    }

    fn read_tables(
        memory: &MemoryView<'_>,
        header: Address,
        strings: Vec<u8>,
    ) -> Result<Self, Fault> {
        let (wide_heaps, present) = (memory.u8(header + 6)?, memory.u64(header + 8)?);
        let (mut rows, mut place) = ([0; 64], header + 24);
        for table in (0..64).filter(|it| present >> it & 1 == 1) {
            (rows[table], place) = (memory.u32(place)?, place + 4);
        }
        check(
            rows[FIELD_POINTER] == 0 && rows[TYPE_DEF].max(rows[FIELD]) <= MAX_ROWS,
            WHAT,
        )?;

        // An index takes two bytes, or four if it may not fit. One into several tables has a tag of two bits.
        let width = |is_wide: bool| if is_wide { 4_u64 } else { 2 };
        let [string, guid, blob] = [1, 2, 4].map(|bit| width(wide_heaps & bit != 0));
        let index = |table: usize| width(rows[table] >= 1 << 16);
        let tagged = |tables: &[usize]| width(tables.iter().any(|&it| rows[it] >= 1 << 14));
        let load = |place: Address, width: u64| {
            if width == 4 {
                memory.u32(place)
            } else {
                memory.u16(place).map(u32::from)
            }
        };
        let scope = tagged(&[MODULE, MODULE_REF, ASSEMBLY_REF, TYPE_REF]);
        let types = place
            .item(rows[MODULE].into(), 2 + string + 3 * guid)
            .item(rows[TYPE_REF].into(), scope + 2 * string);
        let first_field = 4 + 2 * string + tagged(&[TYPE_DEF, TYPE_REF, TYPE_SPEC]);
        let type_size = first_field + index(FIELD) + index(METHOD_DEF);
        let fields = types.item(rows[TYPE_DEF].into(), type_size);

        let read_type = |row: u32| {
            let place = types.item(row.into(), type_size);
            Ok([
                load(place + 4, string)?,
                load(place + 4 + string, string)?,
                load(place + first_field, index(FIELD))?,
            ])
        };
        let read_field = |row: u32| load(fields.item(row.into(), 2 + string + blob) + 2, string);
        Ok(Self {
            strings,
            types: (0..rows[TYPE_DEF])
                .map(read_type)
                .collect::<Result<_, _>>()?,
            fields: (0..rows[FIELD]).map(read_field).collect::<Result<_, _>>()?,
        })
    }

    pub fn type_count(&self) -> usize {
        self.types.len()
    }

    fn is_string(&self, index: u32, text: &str) -> bool {
        let rest = self
            .strings
            .get(index as usize..)
            .and_then(|it| it.strip_prefix(text.as_bytes()));
        rest.is_some_and(|it| it.first() == Some(&0))
    }

    /// Yields the row of each type with this full name, and the rows of its fields. A nested type has no namespace.
    pub fn types_named<'a>(
        &'a self,
        full_name: &'a str,
    ) -> impl Iterator<Item = (u32, Range<u32>)> + 'a {
        let (namespace, name) = full_name.rsplit_once('.').unwrap_or(("", full_name));
        let end = self.fields.len() as u32 + 1;
        (1..).zip(&self.types).filter_map(move |(row, it)| {
            let next_first = self.types.get(row as usize).map_or(end, |next| next[2]);
            (self.is_string(it[0], name) && self.is_string(it[1], namespace))
                .then_some((row, it[2].max(1)..next_first.min(end)))
        })
    }

    /// Names of nested types repeat, so this takes the only type of that name that has the field.
    pub fn field(&self, type_name: &str, name: &str) -> Option<FieldRows> {
        let mut found = self.types_named(type_name).filter_map(|(of_type, rows)| {
            Some(FieldRows {
                of_type,
                fields_in_type: rows.len() as u32,
                of_field: { rows }
                    .find(|&it| self.is_string(self.fields[it as usize - 1], name))?,
            })
        });
        found.next().filter(|_| found.next().is_none())
    }
}
