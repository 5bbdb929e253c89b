//! The tables in which HotSpot describes its own structures to a debugger, and its flags.
//!
//! They are needed only while attaching. A lookup takes names like `Type::_field`, with `|` between those
//! that different releases use.

use std::collections::HashMap;

use crate::process_memory::{Address, Export, Fault, Library, MemoryView, check};

pub const LIBRARY: &str = "libjvm.so";
/// Real tables have about a thousand entries.
const MAX_ENTRIES: u64 = 4096;

pub struct Tables<'a> {
    pub memory: &'a MemoryView<'a>,
    pub library: Library,
    /// The JDK's feature release, such as 8 or 17.
    pub release: u32,
    fields: HashMap<String, Entry>,
    /// The sizes of types, and the values of constants.
    numbers: HashMap<String, u64>,
    flags: HashMap<String, Address>,
}

struct Entry {
    /// The address of a static field, or else the offset.
    place: u64,
    is_handle: bool,
}

/// The exported variables that say where the tables are, and how their entries are laid out.
struct Exports<'a> {
    memory: &'a MemoryView<'a>,
    symbols: Vec<Export>,
}

impl Exports<'_> {
    fn value(&self, name: &str) -> Result<u64, Fault> {
        let symbol = self.symbols.iter().find(|it| it.name == name);
        self.memory.u64(
            symbol
                .ok_or(Fault::Missing("tables for debuggers"))?
                .address,
        )
    }

    /// Shows `visit` the name of each entry, and the addresses of the other `members`.
    fn each<const N: usize>(
        &self,
        table: &str,
        first_member: &str,
        members: [&str; N],
        mut visit: impl FnMut(String, [Address; N]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let start = Address(self.value(&format!("{table}s"))?);
        let stride = self.value(&format!("{table}EntryArrayStride"))?;
        let offset_of = |member| self.value(&format!("{table}Entry{member}Offset"));
        let (name_offset, mut offsets) = (offset_of(first_member)?, [0; N]);
        for (offset, member) in offsets.iter_mut().zip(members) {
            *offset = offset_of(member)?;
        }
        for index in 0..MAX_ENTRIES {
            let entry = start.item(index, stride);
            let Some(name) = self.memory.pointer(entry + name_offset)?.non_null() else {
                return Ok(());
            };
            visit(self.memory.name(name)?, offsets.map(|it| entry + it))?;
        }
        Err(Fault::Invalid("a table for debuggers"))
    }
}

impl<'a> Tables<'a> {
    pub fn read(memory: &'a MemoryView<'a>) -> Result<Self, Fault> {
        let library = Library::find(memory, LIBRARY)?;
        let symbols = library.exports(memory, "gHotSpotVM")?;
        let exports = Exports { memory, symbols };
        let (mut fields, mut numbers) = (HashMap::new(), HashMap::new());
        let members = ["FieldName", "TypeString", "IsStatic", "Offset", "Address"];
        exports.each("Struct", "TypeName", members, |owner, places| {
            let [name, type_name, is_static, offset, address] = places;
            let type_name = memory.pointer(type_name)?.non_null();
            let entry = Entry {
                place: memory.u64(if memory.i32(is_static)? != 0 {
                    address
                } else {
                    offset
                })?,
                is_handle: type_name.map(|it| memory.name(it)).transpose()?.as_deref()
                    == Some("OopHandle"),
            };
            fields.insert(
                format!("{owner}::{}", memory.name(memory.pointer(name)?)?),
                entry,
            );
            Ok(())
        })?;
        for (table, name, value) in [
            ("Type", "TypeName", "Size"),
            ("IntConstant", "Name", "Value"),
            ("LongConstant", "Name", "Value"),
        ] {
            exports.each(table, name, [value], |name, [value]| {
                let number = match table {
                    "IntConstant" => memory.i32(value)? as u64,
                    _ => memory.u64(value)?,
                };
                numbers.insert(name, number);
                Ok(())
            })?;
        }
        let mut tables = Self {
            memory,
            library,
            release: 0,
            fields,
            numbers,
            flags: HashMap::new(),
        };
        let major = memory.u32(tables.address("Abstract_VM_Version::_vm_major_version")?)?;
        // Before JDK 9 this is HotSpot's own version, and HotSpot 25 is JDK 8.
        tables.release = match tables.has("Abstract_VM_Version::_vm_security_version") {
            true => major,
            false if major == 25 => 8,
            false => return Err(Fault::Missing("tables like those of JDK 8 and later")),
        };
        Ok(tables)
    }

    /// The flags have their final values only once the JVM has started.
    pub fn read_flags(&mut self) -> Result<(), Fault> {
        let memory = self.memory;
        let first = self.pointer("JVMFlag::flags | Flag::flags")?;
        let count = memory.u64(self.address("JVMFlag::numFlags | Flag::numFlags")?)?;
        check(count <= MAX_ENTRIES, "the table of flags")?;
        let size = self.number("JVMFlag | Flag")?;
        let name = self.offset("JVMFlag::_name | Flag::_name")?;
        let value = self.offset("JVMFlag::_addr | Flag::_addr")?;
        for entry in (0..count).map(|index| first.item(index, size)) {
            if let Some(name) = memory.pointer(entry + name)?.non_null() {
                self.flags
                    .insert(memory.name(name)?, memory.pointer(entry + value)?);
            }
        }
        Ok(())
    }

    pub fn has(&self, names: &'static str) -> bool {
        look_up(&self.fields, names).is_ok()
    }

    pub fn offset(&self, names: &'static str) -> Result<u64, Fault> {
        Ok(look_up(&self.fields, names)?.place)
    }

    /// Where a static field is.
    pub fn address(&self, names: &'static str) -> Result<Address, Fault> {
        self.offset(names).map(Address)
    }

    /// What a static field points to.
    pub fn pointer(&self, names: &'static str) -> Result<Address, Fault> {
        self.memory.pointer(self.address(names)?)
    }

    /// Where a field that refers to an object is, and how it does so.
    pub fn root(&self, names: &'static str) -> Result<Root, Fault> {
        let entry = look_up(&self.fields, names)?;
        Ok(Root {
            offset: entry.place,
            is_handle: entry.is_handle,
        })
    }

    /// The size of a type, or the value of a constant.
    pub fn number(&self, names: &'static str) -> Result<u64, Fault> {
        look_up(&self.numbers, names).copied()
    }

    /// Returns `None` if this build has no such flag.
    pub fn switch(&self, flag: &'static str) -> Result<Option<bool>, Fault> {
        let address = self.flags.get(flag);
        address.map(|&it| Ok(self.memory.u8(it)? != 0)).transpose()
    }

    pub fn is_on(&self, flag: &'static str) -> Result<bool, Fault> {
        Ok(self.switch(flag)? == Some(true))
    }

    pub fn size_flag(&self, flag: &'static str) -> Result<i64, Fault> {
        self.memory.size(*look_up(&self.flags, flag)?)
    }

    pub fn heap(&self) -> Result<Address, Fault> {
        self.pointer("Universe::_collectedHeap")
    }

    /// Whether the first word at `object` points into the JVM's library, as a C++ object's vtable does.
    pub fn is_vm_object(&self, object: Address) -> bool {
        let vtable = self.memory.pointer(object);
        vtable.is_ok_and(|it| self.library.range.contains(&it))
    }

    /// Loads the pointers in a `GrowableArray`, if there are at most `limit`.
    pub fn list(&self, list: Address, limit: u32) -> Result<Vec<Address>, Fault> {
        let length = self.memory.u32(list)?;
        check(length <= limit, "a list")?;
        let items = self
            .memory
            .pointer(list + self.offset("GrowableArray<int>::_data")?)?;
        self.memory.pointers(items, length.into())
    }
}

fn look_up<'a, T>(table: &'a HashMap<String, T>, names: &'static str) -> Result<&'a T, Fault> {
    let mut found = names.split('|').filter_map(|name| table.get(name.trim()));
    found
        .next()
        .ok_or(Fault::Missing(names.split(" |").next().unwrap_or(names)))
}

/// A field of a C++ structure that refers to a Java object.
#[derive(Clone, Copy)]
pub struct Root {
    offset: u64,
    is_handle: bool,
}

impl Root {
    /// Where the object's address is kept. That is null if the field is an empty handle.
    pub fn slot(self, memory: &MemoryView<'_>, owner: Address) -> Result<Address, Fault> {
        match self.is_handle {
            true => memory.pointer(owner + self.offset),
            false => Ok(owner + self.offset),
        }
    }
}
