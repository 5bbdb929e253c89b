//! Parses a Klass: its name, its parent and its fields. The results are kept, within a limit.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::tables::{Root, Tables};
use crate::process_memory::{Address, Fault, MemoryView, check};

const MAX_DEPTH: usize = 64;
const MAX_FIELDS: u32 = 4096;
const MAX_NAME_LENGTH: u16 = 512;
/// A class keeps its parents, so this bounds it together with them.
const MAX_CLASS_BYTES: usize = 512 << 10;
const MAX_METHODS: u32 = 4096;
const MAX_CACHED_BYTES: usize = 128 << 10;

pub struct Class {
    pub address: Address,
    /// Such as `com/acme/Stats$Inner`, or `[I` for an array.
    pub name: Box<str>,
    pub parent: Option<Arc<Class>>,
    /// Its own fields, without those that it inherits.
    pub fields: Box<[JavaField]>,
    /// For an array, the offset of the first item.
    pub items_offset: Option<u64>,
    /// What must be unchanged for its address to be still this class's. The boot loader's classes have
    /// none, since they are never unloaded.
    identity: Option<[Address; 2]>,
    /// Our memory for it, without its parents.
    bytes: usize,
    has_own_count: OnceLock<bool>,
}

pub struct JavaField {
    pub name: Box<str>,
    pub offset: u64,
    /// The first letter of its signature, such as `I`, `L` or `[`.
    pub kind: u8,
    pub is_static: bool,
}

impl Class {
    /// Yields this class, and then its parents.
    pub fn ancestry(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |it| it.parent.as_deref())
    }

    pub fn extends(&self, name: &str) -> bool {
        self.ancestry().any(|it| *it.name == *name)
    }

    pub fn instance_fields(&self) -> impl Iterator<Item = &JavaField> {
        self.ancestry()
            .flat_map(|it| &it.fields)
            .filter(|it| !it.is_static)
    }

    pub fn static_fields(&self) -> impl Iterator<Item = &JavaField> {
        self.fields.iter().filter(|it| it.is_static)
    }

    pub fn field(&self, name: &str) -> Option<&JavaField> {
        self.instance_fields().find(|it| *it.name == *name)
    }

    /// For a field of the class library that we rely on.
    pub fn known_field(&self, name: &'static str) -> Result<&JavaField, Fault> {
        self.field(name).ok_or(Fault::Missing(name))
    }

    /// The name as Java spells it.
    pub fn java_name(&self) -> String {
        self.name.replace('/', ".")
    }
}

pub struct Classes {
    pub offsets: Offsets,
    field_table: FieldTable,
    constant_pool_size: u64,
    fully_initialized: u8,
    object_class: Address,
    pub boot_loader: Address,
    cache: RefCell<HashMap<Address, Arc<Class>>>,
    pub cached_bytes: Cell<usize>,
}

pub struct Offsets {
    pub name: u64,
    pub loader: u64,
    pub mirror: Root,
    parent: u64,
    layout_helper: u64,
    constants: u64,
    init_state: u64,
    symbol_length: u64,
    symbol_body: u64,
    /// These lead from a Klass to its methods, from a method to its constant part, and from that to its name.
    methods: [u64; 3],
}

/// Both forms are in an array, which has its length and then its items.
enum FieldTable {
    /// Up to JDK 20, each field is six `u16`.
    Fixed { table: u64, count: u64 },
    /// From JDK 21, the fields are a run of numbers of one to five bytes.
    Stream(u64),
}

const ARRAY_ITEMS: u64 = 4;

/// A field's access flags, the indexes of its name and signature in the constant pool, and its offset.
type RawField = [u32; 4];

impl Classes {
    pub fn new(tables: &Tables<'_>) -> Result<Self, Fault> {
        let object_class = tables.pointer(
            "vmClasses::_klasses[static_cast<int>(vmClassID::Object_klass_knum)] | \
             SystemDictionary::_well_known_klasses[SystemDictionary::Object_klass_knum]",
        )?;
        let offsets = Offsets {
            name: tables.offset("Klass::_name")?,
            // JDK 8 does not list it. `class_search.rs` checks that it leads to the boot loader.
            loader: match tables.release {
                8 => tables.offset("Klass::_next_sibling")?.wrapping_add(16),
                _ => tables.offset("Klass::_class_loader_data")?,
            },
            mirror: tables.root("Klass::_java_mirror")?,
            parent: tables.offset("Klass::_super")?,
            layout_helper: tables.offset("Klass::_layout_helper")?,
            constants: tables.offset("InstanceKlass::_constants")?,
            init_state: tables.offset("InstanceKlass::_init_state")?,
            symbol_length: tables.offset("Symbol::_length")?,
            symbol_body: tables.offset("Symbol::_body")?,
            methods: [
                tables.offset("InstanceKlass::_methods")?,
                tables.offset("Method::_constMethod")?,
                tables.offset("ConstMethod::_name_index")?,
            ],
        };
        Ok(Self {
            field_table: match tables.offset("InstanceKlass::_fieldinfo_stream") {
                Ok(stream) => FieldTable::Stream(stream),
                Err(_) => FieldTable::Fixed {
                    table: tables.offset("InstanceKlass::_fields")?,
                    count: tables.offset("InstanceKlass::_java_fields_count")?,
                },
            },
            constant_pool_size: tables.number("ConstantPool")?,
            fully_initialized: tables.number("InstanceKlass::fully_initialized")? as u8,
            boot_loader: tables.memory.pointer(object_class + offsets.loader)?,
            object_class,
            offsets,
            cache: RefCell::default(),
            cached_bytes: Cell::new(0),
        })
    }

    /// Until it is, its static fields are not set.
    pub fn is_initialized(&self, memory: &MemoryView<'_>, class: Address) -> Result<bool, Fault> {
        Ok(memory.u8(class + self.offsets.init_state)? == self.fully_initialized)
    }

    /// Loads one of the strings in which the JVM keeps names. One that is too long is cut.
    pub fn symbol(&self, memory: &MemoryView<'_>, symbol: Address) -> Result<String, Fault> {
        let length = memory
            .u16(symbol + self.offsets.symbol_length)?
            .min(MAX_NAME_LENGTH);
        let bytes = memory.bytes(symbol + self.offsets.symbol_body, length.into())?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Fails for most addresses that are no Klass, since their parents do not lead to `Object`.
    pub fn get(&self, memory: &MemoryView<'_>, class: Address) -> Result<Arc<Class>, Fault> {
        self.get_within(memory, class, MAX_DEPTH)
    }

    fn get_within(
        &self,
        memory: &MemoryView<'_>,
        address: Address,
        depth: usize,
    ) -> Result<Arc<Class>, Fault> {
        let cached = self.cache.borrow().get(&address).cloned();
        if let Some(class) = cached
            && (class.identity.is_none() || class.identity == self.identity(memory, address)?)
        {
            return Ok(class);
        }
        check(depth > 0, "a class's ancestry")?;
        let class = Arc::new(self.parse(memory, address, depth)?);
        let bytes = class.bytes;
        let mut cache = self.cache.borrow_mut();
        if self.cached_bytes.get() + bytes > MAX_CACHED_BYTES {
            cache.clear();
            self.cached_bytes.set(0);
        }
        self.cached_bytes.set(self.cached_bytes.get() + bytes);
        cache.insert(address, Arc::clone(&class));
        Ok(class)
    }

    fn identity(
        &self,
        memory: &MemoryView<'_>,
        class: Address,
    ) -> Result<Option<[Address; 2]>, Fault> {
        let Offsets { loader, name, .. } = self.offsets;
        let identity = [
            memory.pointer(class + loader)?,
            memory.pointer(class + name)?,
        ];
        Ok((identity[0] != self.boot_loader).then_some(identity))
    }

    fn parse(
        &self,
        memory: &MemoryView<'_>,
        address: Address,
        depth: usize,
    ) -> Result<Class, Fault> {
        // The class may have been loaded a moment ago.
        memory.refresh();
        let name = self.symbol(memory, memory.pointer(address + self.offsets.name)?)?;
        // For an array this is negative, and has the offset of the items in its third byte. For any other
        // class it is the size of an instance.
        let layout = memory.i32(address + self.offsets.layout_helper)?;
        check(
            layout != 0 && (layout < 0) == name.starts_with('['),
            "a class",
        )?;
        let mut class = Class {
            address,
            bytes: 2 * size_of::<Class>() + name.len(),
            has_own_count: OnceLock::new(),
            name: name.into(),
            parent: None,
            fields: Box::default(),
            items_offset: (layout < 0).then_some(layout.to_le_bytes()[2].into()),
            identity: self.identity(memory, address)?,
        };
        if layout > 0 && address != self.object_class {
            let parent = memory.pointer(address + self.offsets.parent)?;
            class.parent = Some(self.get_within(memory, parent, depth - 1)?);
            // The parent may come from the cache, with an ancestry that is already as long as it may be.
            check(class.ancestry().count() <= MAX_DEPTH, "a class's ancestry")?;
            let room = MAX_CLASS_BYTES.saturating_sub(class.ancestry().map(|it| it.bytes).sum());
            let (fields, bytes) = self.fields(memory, address, room)?;
            (class.fields, class.bytes) = (fields.into(), class.bytes + bytes);
            let fits = |it: &JavaField| it.is_static || (4..layout as u64).contains(&it.offset);
            check(class.fields.iter().all(fits), "a class's table of fields")?;
        }
        Ok(class)
    }

    /// Whether the class declares a method `size` or `sum`, and so may not use the count that it inherits.
    pub fn has_own_count(&self, memory: &MemoryView<'_>, class: &Class) -> Result<bool, Fault> {
        if let Some(&known) = class.has_own_count.get() {
            return Ok(known);
        }
        let [methods, constant_part, name_index] = self.offsets.methods;
        let methods = memory.pointer(class.address + methods)?;
        let count = memory.u32(methods)?;
        check(count <= MAX_METHODS, "a class's number of methods")?;
        let mut has_it = false;
        for method in memory.pointers(methods + 8, count.into())? {
            let index = memory.u16(memory.pointer(method + constant_part)? + name_index)?;
            let name = self.symbol(memory, self.constant(memory, class.address, index.into())?)?;
            has_it |= name == "size" || name == "sum";
        }
        Ok(*class.has_own_count.get_or_init(|| has_it))
    }

    fn constant(
        &self,
        memory: &MemoryView<'_>,
        class: Address,
        index: u32,
    ) -> Result<Address, Fault> {
        let constants = memory.pointer(class + self.offsets.constants)? + self.constant_pool_size;
        memory.pointer(constants.item(index.into(), 8))
    }

    /// Also returns the memory that they take, which must be within `room`.
    fn fields(
        &self,
        memory: &MemoryView<'_>,
        class: Address,
        room: usize,
    ) -> Result<(Vec<JavaField>, usize), Fault> {
        const STATIC: u32 = 8;
        let raw_fields = match self.field_table {
            FieldTable::Fixed { table, count } => fixed_fields(
                memory,
                memory.pointer(class + table)?,
                memory.u16(class + count)?.into(),
            )?,
            FieldTable::Stream(stream) => streamed_fields(memory, memory.pointer(class + stream)?)?,
        };
        let (mut fields, mut bytes) = (Vec::new(), 0);
        for [access, name, signature, offset] in raw_fields {
            let kind =
                memory.u8(self.constant(memory, class, signature)? + self.offsets.symbol_body)?;
            let name = self.symbol(memory, self.constant(memory, class, name)?)?;
            bytes += size_of::<JavaField>() + 16 + name.len();
            check(
                b"ZBCSIJFDL[".contains(&kind) && bytes <= room,
                "a class's table of fields",
            )?;
            fields.push(JavaField {
                name: name.into(),
                offset: offset.into(),
                kind,
                is_static: access & STATIC != 0,
            });
        }
        Ok((fields, bytes))
    }
}

fn fixed_fields(
    memory: &MemoryView<'_>,
    table: Address,
    count: u32,
) -> Result<Vec<RawField>, Fault> {
    check(count <= MAX_FIELDS, "a class's number of fields")?;
    let parse = |index: u32| {
        let entry = (table + ARRAY_ITEMS).item(index.into(), 12);
        let short = |position| memory.u16(entry.item(position, 2)).map(u32::from);
        // The offset's two low bits are tags.
        Ok([short(0)?, short(1)?, short(2)?, memory.u32(entry + 8)? >> 2])
    };
    (0..count).map(parse).collect()
}

fn streamed_fields(memory: &MemoryView<'_>, stream: Address) -> Result<Vec<RawField>, Fault> {
    /// Each of these flags adds a number: an initial value, a generic signature, a contention group.
    const FLAGS_WITH_NUMBER: u32 = 0b10101;
    let mut position = stream + ARRAY_ITEMS;
    // This is the code that HotSpot calls UNSIGNED5.
    let mut next = || {
        let mut number = 0_u32;
        for shift in (0..30).step_by(6) {
            let byte = memory.u8(position)?;
            check(byte != 0, "a class's table of fields")?;
            (position, number) = (
                position + 1,
                number.wrapping_add(u32::from(byte - 1) << shift),
            );
            if byte < 192 {
                break;
            }
        }
        Ok::<_, Fault>(number)
    };
    let (count, _injected) = (next()?, next()?);
    check(count <= MAX_FIELDS, "a class's number of fields")?;
    let parse = |_| {
        let (name, signature, offset, access, flags) =
            (next()?, next()?, next()?, next()?, next()?);
        for _ in 0..(flags & FLAGS_WITH_NUMBER).count_ones() {
            next()?;
        }
        Ok([access, name, signature, offset])
    };
    (0..count).map(parse).collect()
}
