//! Follows references between Java objects, and loads their fields.
//!
//! An object's address is good only until the collector moves it, so all of this runs under `guard.rs`.

use std::cell::Cell;
use std::sync::Arc;

use super::classes::{Class, Classes};
use super::tables::Tables;
use super::zgc::{Colors, Zgc};
use crate::model::Number;
use crate::process_memory::{Address, Fault, MemoryView, check};

/// How one JVM lays out its objects.
pub struct ObjectLayout {
    pub classes: Classes,
    pub moving: Moving,
    compressed_references: Option<Compression>,
    header: Header,
    /// The offset in a mirror of the pointer to its Klass.
    class_in_mirror: u64,
}

/// When the collector moves objects, and how to find one that has moved.
pub enum Moving {
    InPauses,
    /// It does so at any time, and leaves the new address in the old copy's first word.
    Shenandoah,
    Zgc(Zgc),
    /// No reference can be followed.
    Unknown(Fault),
}

#[derive(Clone, Copy)]
struct Compression {
    base: Address,
    shift: u32,
}

/// How an object's header points to its Klass.
enum Header {
    Full,
    Compressed(Compression),
    /// The compressed pointer is in the high bits of the first word, from this one on.
    Compact(Compression, u32),
}

impl Compression {
    fn new(tables: &Tables<'_>, base: &'static str, shift: &'static str) -> Result<Self, Fault> {
        let (base, shift) = (
            tables.pointer(base)?,
            tables.memory.u32(tables.address(shift)?)?,
        );
        check(shift < 32, "the compression of pointers")?;
        Ok(Self { base, shift })
    }

    fn expand(self, compressed: u64) -> Address {
        match compressed {
            0 => Address(0),
            _ => self.base + (compressed << self.shift),
        }
    }
}

impl ObjectLayout {
    pub fn new(tables: &Tables<'_>) -> Result<Self, Fault> {
        let of_references = || {
            Compression::new(
                tables,
                "CompressedOops::_base | CompressedOops::_narrow_oop._base | Universe::_narrow_oop._base",
                "CompressedOops::_shift | CompressedOops::_narrow_oop._shift | Universe::_narrow_oop._shift",
            )
        };
        let of_classes = || {
            Compression::new(
                tables,
                "CompressedKlassPointers::_base | CompressedKlassPointers::_narrow_klass._base | Universe::_narrow_klass._base",
                "CompressedKlassPointers::_shift | CompressedKlassPointers::_narrow_klass._shift | Universe::_narrow_klass._shift",
            )
        };
        let header = if tables.is_on("UseCompactObjectHeaders")? {
            Header::Compact(
                of_classes()?,
                tables.number("markWord::klass_shift")?.min(63) as u32,
            )
        } else if tables.switch("UseCompressedClassPointers")? == Some(false) {
            Header::Full
        } else {
            Header::Compressed(of_classes()?)
        };
        Ok(Self {
            classes: Classes::new(tables)?,
            moving: Moving::new(tables).unwrap_or_else(Moving::Unknown),
            compressed_references: tables
                .is_on("UseCompressedOops")?
                .then(of_references)
                .transpose()?,
            header,
            class_in_mirror: tables
                .memory
                .u32(tables.address("java_lang_Class::_klass_offset")?)?
                .into(),
        })
    }
}

impl Moving {
    fn new(tables: &Tables<'_>) -> Result<Self, Fault> {
        const IN_PAUSES: [&str; 6] = [
            "UseG1GC",
            "UseSerialGC",
            "UseParallelGC",
            "UseConcMarkSweepGC",
            "UseParNewGC",
            "UseEpsilonGC",
        ];
        if tables.is_on("UseZGC")? {
            return Zgc::new(tables).map(Self::Zgc);
        }
        // Some earlier builds keep the new address elsewhere.
        if tables.is_on("UseShenandoahGC")? && tables.release >= 17 {
            return Ok(Self::Shenandoah);
        }
        // JDK 8 sets no flag when it falls back to the Serial collector on a small machine.
        let is_serial = || Ok::<_, Fault>(tables.release == 8 && !tables.is_on("UseShenandoahGC")?);
        match IN_PAUSES.iter().any(|it| tables.is_on(it) == Ok(true)) || is_serial()? {
            true => Ok(Self::InPauses),
            false => Err(Fault::Missing(
                "garbage collector whose objects the exporter can follow",
            )),
        }
    }
}

#[derive(Clone)]
pub struct Object {
    pub address: Address,
    pub class: Arc<Class>,
}

impl Object {
    /// Sees it as an instance of its nearest class of the JDK, whose fields no subclass then hides.
    pub fn as_library_object(&self) -> Self {
        let mut class = &self.class;
        while let Some(parent) = class
            .parent
            .as_ref()
            .filter(|_| !class.name.starts_with("java/"))
        {
            class = parent;
        }
        Self {
            address: self.address,
            class: Arc::clone(class),
        }
    }
}

/// What a field or an array's item holds.
#[derive(Clone)]
pub enum Content {
    Number(Number),
    Null,
    Object(Object),
}

/// A reference as it was loaded, which may point to an old copy of its object.
#[derive(Clone, Copy)]
pub struct Reference(u64);

/// The Java heap, during one attempt to read it.
pub struct Heap<'a> {
    pub memory: &'a MemoryView<'a>,
    pub layout: &'a ObjectLayout,
    colors: Colors,
    /// A hash of the address of every object that was reached.
    pub trail: Cell<u64>,
}

impl<'a> Heap<'a> {
    pub fn new(memory: &'a MemoryView<'a>, layout: &'a ObjectLayout, colors: Colors) -> Self {
        memory.refresh();
        Self {
            memory,
            layout,
            colors,
            trail: Cell::new(0),
        }
    }

    /// Loads a reference from an object.
    pub fn reference(&self, slot: Address) -> Result<Reference, Fault> {
        Ok(Reference(match self.layout.compressed_references {
            Some(compression) => compression.expand(self.memory.u32(slot)?.into()).0,
            None => self.memory.u64(slot)?,
        }))
    }

    /// Loads a reference from the JVM's own structures, where none is compressed. A null slot has a null one.
    pub fn root(&self, slot: Address) -> Result<Reference, Fault> {
        slot.non_null()
            .map_or(Ok(0), |it| self.memory.u64(it))
            .map(Reference)
    }

    pub fn is_null(&self, Reference(word): Reference) -> bool {
        match &self.layout.moving {
            Moving::Zgc(zgc) => zgc.is_null(word),
            _ => word == 0,
        }
    }

    /// Where the object is now, or `None` for a null reference.
    pub fn follow(&self, reference: Reference) -> Result<Option<Address>, Fault> {
        let address = self.locate(reference)?;
        self.memory.refresh();
        self.arrive(address)
    }

    /// As `follow` for each, but objects that lie close together then share a read.
    pub fn follow_all(
        &self,
        references: impl Iterator<Item = Result<Reference, Fault>>,
    ) -> Vec<Result<Option<Address>, Fault>> {
        let addresses = Vec::from_iter(references.map(|it| self.locate(it?)));
        self.memory.refresh();
        addresses.into_iter().map(|it| self.arrive(it?)).collect()
    }

    fn locate(&self, Reference(word): Reference) -> Result<Address, Fault> {
        match &self.layout.moving {
            Moving::InPauses | Moving::Shenandoah => Ok(Address(word)),
            Moving::Zgc(zgc) => zgc.locate(self.memory, self.colors, word),
            Moving::Unknown(fault) => Err(*fault),
        }
    }

    fn arrive(&self, mut address: Address) -> Result<Option<Address>, Fault> {
        const FORWARDED: u64 = 0b11;
        if let (Moving::Shenandoah, Some(_)) = (&self.layout.moving, address.non_null()) {
            let first_word = self.memory.u64(address)?;
            if first_word & FORWARDED == FORWARDED && first_word != FORWARDED {
                address = Address(first_word & !FORWARDED);
                self.memory.refresh();
            }
        }
        check(address.0.is_multiple_of(8), "a reference")?;
        self.trail
            .set(crate::model::keyed_hash((self.trail.get(), address)));
        Ok(address.non_null())
    }

    /// Whether the reference at `slot`, in a thread's stack of locks, is to `object`.
    pub fn is_on_stack(&self, slot: Address, object: Address) -> Result<bool, Fault> {
        let reference = self.root(slot)?;
        if let Moving::Zgc(zgc) = &self.layout.moving
            && let Some(places) = zgc.possible_places(self.memory, Address(reference.0))
        {
            return Ok(places.contains(&object));
        }
        Ok(self.follow(reference)? == Some(object))
    }

    /// The address of an object's Klass.
    pub fn class_of(&self, object: Address) -> Result<Address, Fault> {
        Ok(match self.layout.header {
            Header::Full => self.memory.pointer(object + 8)?,
            Header::Compressed(compression) => {
                compression.expand(self.memory.u32(object + 8)?.into())
            }
            Header::Compact(compression, shift) => {
                compression.expand(self.memory.u64(object)? >> shift)
            }
        })
    }

    pub fn object(&self, address: Address) -> Result<Object, Fault> {
        let class = self
            .layout
            .classes
            .get(self.memory, self.class_of(address)?)?;
        Ok(Object { address, class })
    }

    /// The mirror, with the class whose static fields it holds. It is `None` until those are set.
    pub fn statics(&self, class: Address) -> Result<Option<Object>, Fault> {
        let (memory, classes) = (self.memory, &self.layout.classes);
        if !classes.is_initialized(memory, class)? {
            return Ok(None);
        }
        let parsed = classes.get(memory, class)?;
        let mirror = self.follow(self.root(classes.offsets.mirror.slot(memory, class)?)?)?;
        let address = mirror.ok_or(Fault::Invalid("a class's mirror"))?;
        check(
            memory.pointer(address + self.layout.class_in_mirror)? == class,
            "a class's mirror",
        )?;
        Ok(Some(Object {
            address,
            class: parsed,
        }))
    }

    /// `kind` is the first letter of the type's signature.
    pub fn load(&self, slot: Address, kind: u8) -> Result<Content, Fault> {
        let memory = self.memory;
        Ok(Content::Number(match kind {
            b'Z' => Number::Int((memory.u8(slot)? != 0).into()),
            b'B' => Number::Int((memory.u8(slot)? as i8).into()),
            b'C' => Number::Int(memory.u16(slot)?.into()),
            b'S' => Number::Int((memory.u16(slot)? as i16).into()),
            b'I' => Number::Int(memory.i32(slot)?.into()),
            b'J' => Number::Int(memory.i64(slot)?),
            b'F' => Number::Float(f32::from_bits(memory.u32(slot)?).into()),
            b'D' => Number::Float(f64::from_bits(memory.u64(slot)?)),
            _ => {
                let object = self
                    .follow(self.reference(slot)?)?
                    .map(|it| self.object(it));
                return Ok(object.transpose()?.map_or(Content::Null, Content::Object));
            }
        }))
    }

    /// Loads a field of the class library that we rely on.
    pub fn field(&self, object: &Object, name: &'static str) -> Result<Content, Fault> {
        let field = object.class.known_field(name)?;
        self.load(object.address + field.offset, field.kind)
    }

    pub fn int_field(&self, object: &Object, name: &'static str) -> Result<i64, Fault> {
        match self.field(object, name)? {
            Content::Number(Number::Int(value)) => Ok(value),
            _ => Err(Fault::Missing(name)),
        }
    }

    pub fn object_field(
        &self,
        object: &Object,
        name: &'static str,
    ) -> Result<Option<Object>, Fault> {
        match self.field(object, name)? {
            Content::Object(object) => Ok(Some(object)),
            Content::Null => Ok(None),
            Content::Number(_) => Err(Fault::Missing(name)),
        }
    }

    pub fn length(&self, array: &Object) -> Result<u32, Fault> {
        let offset = match self.layout.header {
            Header::Full => 16,
            Header::Compressed(_) => 12,
            Header::Compact(..) => 8,
        };
        // The items follow the length, after at most 4 bytes of padding.
        let gap = array
            .class
            .items_offset
            .and_then(|it| it.checked_sub(offset));
        check(matches!(gap, Some(4 | 8)), "an array")?;
        let length = self.memory.i32(array.address + offset)?;
        length.try_into().map_err(|_| Fault::Invalid("an array"))
    }

    /// Where an item is, and its kind. The caller must have checked the index.
    pub fn item_slot(&self, array: &Object, index: u32) -> (Address, u8) {
        let kind = array.class.name.bytes().nth(1).unwrap_or(b'L');
        let size = match kind {
            b'Z' | b'B' => 1,
            b'C' | b'S' => 2,
            b'I' | b'F' => 4,
            b'L' | b'[' if self.layout.compressed_references.is_some() => 4,
            _ => 8,
        };
        let first = array.address + array.class.items_offset.unwrap_or(0);
        (first.item(index.into(), size), kind)
    }

    pub fn item(&self, array: &Object, index: u32) -> Result<Content, Fault> {
        let (slot, kind) = self.item_slot(array, index);
        self.load(slot, kind)
    }

    /// Loads a short `String`. The caller must know that it can be no secret.
    pub fn text(&self, string: &Object) -> Result<String, Fault> {
        const MAX_BYTES: usize = 1024;
        check(*string.class.name == *"java/lang/String", "a string")?;
        let array = self
            .object_field(string, "value")?
            .ok_or(Fault::Invalid("a string"))?;
        let (start, kind) = self.item_slot(&array, 0);
        let length = self.length(&array)? as usize * if kind == b'C' { 2 } else { 1 };
        let bytes = self.memory.bytes(start, length.min(MAX_BYTES))?;
        if kind == b'B' && self.int_field(string, "coder")? == 0 {
            return Ok(bytes.into_iter().map(char::from).collect());
        }
        let units = bytes.as_chunks().0.iter().map(|&it| u16::from_le_bytes(it));
        Ok(String::from_utf16_lossy(&Vec::from_iter(units)))
    }
}
