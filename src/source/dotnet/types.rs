//! Reads fields of the base library's objects, through the runtime's records of types.
//!
//! A *method table* is the record of a loaded type, and every object begins with a pointer to one. A *module* is
//! the record of a loaded DLL. Objects move, so offsets are kept here but never an object's address.

use std::cell::Cell;

use super::metadata::{FieldRows, Metadata};
use crate::process_memory::{Address, Fault, MemoryView, check};

// These are offsets in a method table.
const OBJECT_SIZE: u64 = 4;
const VIRTUAL_METHODS: u64 = 12;
const PARENT: u64 = 16;
const MODULE: u64 = 24;
const AUXILIARY_DATA: u64 = 32;
const CLASS: u64 = 40;
// These are offsets in a class.
const METHOD_TABLE: u64 = 16;
const FIELD_RECORDS: u64 = 24;

const REFERENCE_TYPE: u32 = 18;
const MAX_FIELDS: u32 = 256;
const MAX_ARRAY_LENGTH: u32 = 32_768;
const MAX_PATH_LENGTH: u32 = 4096;

/// The offsets that differ between major releases. They stay the same in all patches of one.
#[derive(Clone, Copy)]
pub struct Layout {
    /// These two are in a module.
    file: u64,
    type_map: u64,
    /// Before .NET 9, a module has one block for the statics of all its types.
    statics: Option<u64>,
    /// This is in the record of a DLL's file.
    loaded_layout: u64,
}

impl Layout {
    pub fn of(major: u32) -> Option<Self> {
        let (file, type_map, statics, loaded_layout) = match major {
            8 => (272, 760, Some(1224), 120),
            9 => (280, 632, None, 120),
            10 => (216, 424, None, 128),
            _ => return None,
        };
        Some(Self {
            file,
            type_map,
            statics,
            loaded_layout,
        })
    }
}

/// A field of the base library. It is missing if this release has none of that name.
pub struct Field {
    rows: Option<FieldRows>,
    /// Its offset, and whether it holds a reference. They are known once its type is loaded.
    place: Cell<Option<(u64, bool)>>,
}

impl Field {
    pub fn new(rows: Option<FieldRows>) -> Self {
        Self {
            rows,
            place: Cell::new(None),
        }
    }

    pub fn exists(&self) -> bool {
        self.rows.is_some()
    }

    fn rows(&self) -> Result<FieldRows, Fault> {
        self.rows.ok_or(Fault::Missing("field of the known name"))
    }
}

#[derive(Clone, Copy)]
pub struct Types {
    pub layout: Layout,
    pub module: Address,
    /// An array with the method table of each type, by its row.
    pub type_map: Address,
}

impl Types {
    /// Finds the base library through `System.Object`, to whose method table one of `globals` points.
    pub fn find(
        memory: &MemoryView<'_>,
        layout: Layout,
        globals: &[Address],
    ) -> Result<(Self, Metadata), Fault> {
        let is_of_object = |table: Address| {
            let shape = (
                memory.u32(table + OBJECT_SIZE)?,
                memory.u16(table + VIRTUAL_METHODS)?,
                memory.u64(table + PARENT)?,
            );
            Ok::<_, Fault>(
                shape == (24, 4, 0)
                    && memory.pointer(memory.pointer(table + CLASS)? + METHOD_TABLE)? == table,
            )
        };
        let tables = globals
            .iter()
            .filter_map(|&it| memory.pointer(it).ok()?.non_null());
        let mut tables = Vec::from_iter(tables.filter(|&it| is_of_object(it) == Ok(true)));
        tables.dedup();
        let [object] = tables[..] else {
            return Err(Fault::Invalid("the type System.Object"));
        };
        let module = memory.pointer(object + MODULE)?;
        let file = memory.pointer(memory.pointer(module + layout.file)? + 8)?;
        let loaded = memory.pointer(file + layout.loaded_layout)?;
        check(
            memory.u32(loaded + 20)? & 1 == 1,
            "the base library's layout",
        )?;
        let metadata = Metadata::read(memory, memory.pointer(loaded + 8)?)?;
        let types = Self {
            layout,
            module,
            type_map: memory.pointer(module + layout.type_map)?,
        };
        let row = metadata
            .types_named("System.Object")
            .next()
            .map_or(0, |it| it.0);
        let is_whole =
            memory.u32(module + layout.type_map + 8)? as usize == metadata.type_count() + 1;
        check(
            is_whole && types.method_table(memory, row)? == Some(object),
            "the map of types",
        )?;
        Ok((types, metadata))
    }

    /// Returns `None` while the type is not loaded.
    fn method_table(&self, memory: &MemoryView<'_>, row: u32) -> Result<Option<Address>, Fault> {
        Ok(without_flags(memory.pointer(self.type_map.item(row.into(), 8))?).non_null())
    }

    fn place(
        &self,
        memory: &MemoryView<'_>,
        field: &Field,
        table: Address,
    ) -> Result<(u64, bool), Fault> {
        if let Some(place) = field.place.get() {
            return Ok(place);
        }
        // The instances of a generic type share one class, through the method table that this then points to.
        let class = match memory.pointer(table + CLASS)? {
            shared if shared.0 & 1 == 1 => memory.pointer(without_flags(shared) + CLASS)?,
            class => class,
        };
        let (records, rows) = (memory.pointer(class + FIELD_RECORDS)?, field.rows()?);
        for record in (0..rows.fields_in_type.min(MAX_FIELDS)).map(|it| records.item(it.into(), 16))
        {
            if memory.u32(record + 8)? & 0xff_ffff == rows.of_field {
                let word = memory.u32(record + 12)?;
                let place = (u64::from(word & 0x7ff_ffff), word >> 27 == REFERENCE_TYPE);
                field.place.set(Some(place));
                return Ok(place);
            }
        }
        Err(Fault::Invalid("a type's list of fields"))
    }

    /// Where a static is. It is `None` if the program has never used its type.
    pub fn static_field(
        &self,
        memory: &MemoryView<'_>,
        field: &Field,
    ) -> Result<Option<Address>, Fault> {
        let Some(table) = self.method_table(memory, field.rows()?.of_type)? else {
            return Ok(None);
        };
        let (offset, is_reference) = self.place(memory, field, table)?;
        let base = match self.layout.statics {
            Some(statics) => match memory.pointer(self.module + statics)? {
                block if is_reference => memory.pointer(block + 32)?,
                block => block,
            },
            None => {
                let data = memory.pointer(table + AUXILIARY_DATA)?;
                let before = |bytes: u64| memory.pointer(data + bytes.wrapping_neg());
                check(before(8)? == table, "a type's statics")?;
                Address(before(if is_reference { 24 } else { 16 })?.0 & !1)
            }
        };
        Ok(base.non_null().map(|it| it + offset))
    }

    /// The object in a static, if it has one.
    pub fn static_object(
        &self,
        memory: &MemoryView<'_>,
        field: &Field,
    ) -> Result<Option<Address>, Fault> {
        let place = self.static_field(memory, field)?;
        Ok(place
            .map(|it| memory.pointer(it))
            .transpose()?
            .and_then(Address::non_null))
    }

    /// Where a field of an object is. It fails unless the object is of the field's type.
    pub fn field(
        &self,
        memory: &MemoryView<'_>,
        object: Address,
        field: &Field,
    ) -> Result<Address, Fault> {
        let table = without_flags(memory.pointer(object)?);
        let row = match self.layout.statics {
            Some(_) => memory.u16(table + 10)?.into(),
            None => memory.u32(table + 8)? >> 8,
        };
        check(
            row == field.rows()?.of_type && memory.pointer(table + MODULE)? == self.module,
            "an object",
        )?;
        Ok(object + 8 + self.place(memory, field, table)?.0)
    }

    pub fn reference(
        &self,
        memory: &MemoryView<'_>,
        object: Address,
        field: &Field,
    ) -> Result<Option<Address>, Fault> {
        Ok(memory
            .pointer(self.field(memory, object, field)?)?
            .non_null())
    }

    /// Where a field of the structure at `structure` is.
    pub fn member(
        &self,
        memory: &MemoryView<'_>,
        structure: Address,
        field: &Field,
    ) -> Result<Address, Fault> {
        let place = field.place.get().map(Ok).unwrap_or_else(|| {
            let table = self.method_table(memory, field.rows()?.of_type)?;
            self.place(memory, field, table.ok_or(Fault::Invalid("a structure"))?)
        });
        Ok(structure + place?.0)
    }
}

fn without_flags(pointer: Address) -> Address {
    Address(pointer.0 & !7)
}

/// The objects in an array of references. No array counts as an empty one.
pub fn elements(memory: &MemoryView<'_>, array: Option<Address>) -> Result<Vec<Address>, Fault> {
    let Some(array) = array else {
        return Ok(Vec::new());
    };
    let length = memory.u32(array + 8)?;
    check(length <= MAX_ARRAY_LENGTH, "an array")?;
    Ok(memory
        .pointers(array + 16, length.into())?
        .into_iter()
        .filter_map(Address::non_null)
        .collect())
}

/// The first string in an array of strings. The others are not touched.
pub fn first_string(memory: &MemoryView<'_>, array: Address) -> Result<String, Fault> {
    check(memory.u32(array + 8)? > 0, "an array")?;
    let string = memory.pointer(array + 16)?;
    let length = memory.u32(string + 8)?;
    check(length <= MAX_PATH_LENGTH, "a string")?;
    let bytes = memory.bytes(string + 12, 2 * length as usize)?;
    Ok(String::from_utf16_lossy(&Vec::from_iter(
        bytes.as_chunks().0.iter().map(|&it| u16::from_le_bytes(it)),
    )))
}
