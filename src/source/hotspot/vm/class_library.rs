//! Reads what the JDK's class library keeps in static fields: buffer pools, the objects that await
//! finalization, and the runtime's name.

use std::sync::Arc;

use super::class_search::ClassSearch;
use super::classes::Class;
use super::guard::Guard;
use super::numbers::to_number;
use super::object_access::ObjectAccess;
use super::objects::{Content, Heap, Object};
use crate::model::{Number, names};
use crate::process_memory::{Address, Fault, MemoryView};

/// The newest release whose classes are known. In a later one, a class that is not loaded may only have
/// been renamed, so that does not mean zero.
const NEWEST_KNOWN: u32 = 25;

const SYSTEM: &str = "java/lang/System";
pub const THREAD: &str = "java/lang/Thread";
pub const THREAD_HOLDER: &str = "java/lang/Thread$FieldHolder";

/// A pool's name, its class, and the fields with its bytes in use, its capacity and its count.
type BufferPool = (&'static str, &'static str, [&'static str; 3]);

const MAPPED_FIELDS: [&str; 3] = ["totalSize", "totalCapacity", "count"];
const OLD_POOLS: &[BufferPool] = &[
    (
        "direct",
        "java/nio/Bits",
        [
            "RESERVED_MEMORY | reservedMemory",
            "TOTAL_CAPACITY | totalCapacity",
            "COUNT | count",
        ],
    ),
    (
        "mapped",
        "sun/nio/ch/FileChannelImpl$Unmapper",
        MAPPED_FIELDS,
    ),
];
/// From JDK 14.
const POOLS: &[BufferPool] = &[
    OLD_POOLS[0],
    (
        "mapped",
        "sun/nio/ch/FileChannelImpl$DefaultUnmapper",
        MAPPED_FIELDS,
    ),
    (
        "mapped - 'non-volatile memory'",
        "sun/nio/ch/FileChannelImpl$SyncUnmapper",
        MAPPED_FIELDS,
    ),
];

pub struct ClassLibrary {
    search: ClassSearch,
    pub buffer_pools: &'static [BufferPool],
    vm_class: &'static str,
    is_known: bool,
}

/// The only system properties that are read. The others may be secret.
#[derive(Clone, PartialEq)]
pub struct RuntimeProperties {
    pub name: String,
    pub vendor: String,
    pub version: String,
}

impl ClassLibrary {
    pub fn new(release: u32) -> Self {
        Self {
            search: ClassSearch::default(),
            buffer_pools: if release < 14 { OLD_POOLS } else { POOLS },
            vm_class: if release == 8 {
                "sun/misc/VM"
            } else {
                "jdk/internal/misc/VM"
            },
            is_known: release <= NEWEST_KNOWN,
        }
    }

    /// Looks at the classes that the boot loader has loaded since the last call.
    pub fn search(&mut self, memory: &MemoryView<'_>, objects: &ObjectAccess) -> Result<(), Fault> {
        let classes = &objects.layout.classes;
        let of_pools = self.buffer_pools.iter().map(|it| it.1);
        let wanted = of_pools.chain([SYSTEM, THREAD, THREAD_HOLDER, self.vm_class]);
        let mut room = 64_usize.saturating_sub(self.search.found.len());
        self.search.update(
            memory,
            (classes, &objects.loaders),
            &[classes.boot_loader],
            |name| {
                let is_wanted = room > 0 && wanted.clone().any(|it| it == name);
                room -= usize::from(is_wanted);
                is_wanted
            },
        )
    }

    /// An agent that redefines a class leaves a copy of it for a while, which is never initialized.
    fn copies(&self, name: &str) -> impl Iterator<Item = Address> {
        self.search
            .found
            .iter()
            .filter(move |it| it.name == name)
            .map(|it| it.address)
    }

    pub fn class(&self, guard: &Guard<'_>, name: &'static str) -> Result<Arc<Class>, Fault> {
        let (memory, classes) = (guard.memory, &guard.layout.classes);
        let mut copies = self
            .copies(name)
            .filter(|&it| classes.is_initialized(memory, it) == Ok(true));
        classes.get(memory, copies.next().ok_or(Fault::Missing(name))?)
    }

    fn statics(&self, heap: &Heap<'_>, name: &str) -> Result<Option<Object>, Fault> {
        self.copies(name)
            .find_map(|it| heap.statics(it).transpose())
            .transpose()
    }

    /// Returns the bytes in use, the capacity and the count. A pool whose class has not been used is empty.
    pub fn buffer_pool(
        &self,
        guard: &Guard<'_>,
        &(_, class, fields): &BufferPool,
    ) -> Result<Option<[i64; 3]>, Fault> {
        let values = guard.read(|heap| {
            self.statics(heap, class)?
                .map(|it| numbers(heap, &it, fields))
                .transpose()
        })?;
        Ok(values.or(self.is_known.then_some([0; 3])))
    }

    /// Returns the objects that await finalization, and the limit on the capacity of direct buffers.
    pub fn finalization_and_direct_limit(&self, guard: &Guard<'_>) -> Result<[i64; 2], Fault> {
        guard.read(|heap| {
            let mirror = self
                .statics(heap, self.vm_class)?
                .ok_or(Fault::Missing(self.vm_class))?;
            numbers(heap, &mirror, ["finalRefCount", "directMemory"])
        })
    }

    /// Returns `None` if the program has cleared one of them.
    pub fn runtime(&self, guard: &Guard<'_>) -> Result<Option<RuntimeProperties>, Fault> {
        guard.read(|heap| {
            let system = self.statics(heap, SYSTEM)?.ok_or(Fault::Missing(SYSTEM))?;
            let Content::Object(properties) = static_field(heap, &system, "props")? else {
                return Ok(None);
            };
            let get = |key| property(heap, &properties.as_library_object(), key);
            let values = (
                get("java.runtime.name")?,
                get("java.vm.vendor")?,
                get("java.runtime.version")?,
            );
            let (Some(name), Some(vendor), Some(version)) = values else {
                return Ok(None);
            };
            Ok(Some(RuntimeProperties {
                name,
                vendor,
                version,
            }))
        })
    }
}

/// `names` has `|` between those that different releases use.
fn static_field(heap: &Heap<'_>, mirror: &Object, names: &'static str) -> Result<Content, Fault> {
    let mut fields = mirror.class.static_fields();
    let field = fields.find(|it| names.split(" | ").any(|name| *it.name == *name));
    let field = field.ok_or(Fault::Missing(names))?;
    heap.load(mirror.address + field.offset, field.kind)
}

fn numbers<const N: usize>(
    heap: &Heap<'_>,
    mirror: &Object,
    names: [&'static str; N],
) -> Result<[i64; N], Fault> {
    let mut values = [0; N];
    for (value, name) in values.iter_mut().zip(names) {
        *value = match to_number(heap, static_field(heap, mirror, name)?)? {
            Content::Number(Number::Int(number)) => number,
            _ => return Err(Fault::Missing(name)),
        };
    }
    Ok(values)
}

/// Looks a key up by its hash, as Java does, so that no other property is read.
fn property(heap: &Heap<'_>, properties: &Object, key: &str) -> Result<Option<String>, Fault> {
    const LONGEST_CHAIN: usize = 64;
    let hash = key.bytes().fold(0_u32, |hash, it| {
        hash.wrapping_mul(31).wrapping_add(it.into())
    });
    // From JDK 9 the properties are in a `ConcurrentHashMap`, which mixes the hash. Before, it is a `Hashtable`.
    let (map, hash, value_field) = match properties.class.field("map") {
        Some(_) => (
            heap.object_field(properties, "map")?,
            (hash ^ hash >> 16) & 0x7fff_ffff,
            "val",
        ),
        None => (Some(properties.clone()), hash, "value"),
    };
    let Some(table) = map
        .map(|it| heap.object_field(&it, "table"))
        .transpose()?
        .flatten()
    else {
        return Ok(None);
    };
    let index = (hash & 0x7fff_ffff).checked_rem(heap.length(&table)?);
    let mut node = match heap.item(&table, index.ok_or(Fault::Invalid("a hash table"))?)? {
        Content::Object(node) => Some(node),
        _ => None,
    };
    for _ in 0..LONGEST_CHAIN {
        let Some(entry) = node else { break };
        let text = |field| {
            heap.object_field(&entry, field)?
                .map(|it| heap.text(&it))
                .transpose()
        };
        if heap.int_field(&entry, "hash")? as u32 == hash && text("key")?.as_deref() == Some(key) {
            return Ok(text(value_field)?.map(|it| names::shorten(&it).into()));
        }
        node = heap.object_field(&entry, "next")?;
    }
    Ok(None)
}
