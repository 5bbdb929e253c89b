//! The number that an object stands for: the value of a box, an atomic or an adder, or the size of an array
//! or a collection.
//!
//! This goes by the object's own class and its parents, and not by the type that a field declares.

use super::objects::{Content, Heap, Object};
use crate::model::Number;
use crate::process_memory::{Fault, check};

/// How many wrappers may lie around a collection.
const MAX_WRAPPERS: usize = 8;
/// An adder has at most one cell for each processor.
const MAX_CELLS: u32 = 4096;

/// For each class, the field that holds its number, or an object with the same number.
#[rustfmt::skip]
const DELEGATES: &[(&str, &[&str], &str)] = &[
    ("java/lang/", &["Boolean", "Byte", "Character", "Short", "Integer", "Long", "Float", "Double"], "value"),
    ("java/util/concurrent/atomic/", &["AtomicLong", "AtomicInteger", "AtomicBoolean", "AtomicReference"], "value"),
    ("java/util/concurrent/atomic/", &["AtomicLongArray", "AtomicIntegerArray", "AtomicReferenceArray"], "array"),
    ("java/util/", &[
        "ArrayList", "LinkedList", "HashMap", "TreeMap", "IdentityHashMap", "EnumMap", "PriorityQueue",
        "ImmutableCollections$MapN", "ImmutableCollections$SetN", "concurrent/PriorityBlockingQueue",
        "concurrent/ScheduledThreadPoolExecutor$DelayedWorkQueue",
    ], "size"),
    ("java/util/", &[
        "Hashtable", "concurrent/ArrayBlockingQueue", "concurrent/LinkedBlockingQueue",
        "concurrent/LinkedBlockingDeque",
    ], "count"),
    ("java/util/", &["HashSet", "Properties", "concurrent/ConcurrentHashMap$CollectionView"], "map"),
    ("java/util/", &["TreeSet", "Collections$UnmodifiableMap", "Collections$SynchronizedMap", "Collections$SetFromMap"], "m"),
    ("java/util/", &["Collections$UnmodifiableCollection", "Collections$SynchronizedCollection"], "c"),
    ("java/util/", &["Vector"], "elementCount"),
    ("java/util/", &["Arrays$ArrayList"], "a"),
    ("java/util/", &["ImmutableCollections$ListN"], "elements"),
    ("java/util/concurrent/", &["CopyOnWriteArrayList"], "array"),
    ("java/util/concurrent/", &["CopyOnWriteArraySet"], "al"),
    ("java/util/concurrent/", &["DelayQueue"], "q"),
];

/// Replaces an object by its number. If it has none, the result is the innermost object that was reached.
pub fn to_number(heap: &Heap<'_>, mut content: Content) -> Result<Content, Fault> {
    for _ in 0..MAX_WRAPPERS {
        let Content::Object(object) = &content else {
            break;
        };
        match unwrap(heap, object)? {
            Some(inner) => content = inner,
            None => break,
        }
    }
    Ok(content)
}

fn unwrap(heap: &Heap<'_>, object: &Object) -> Result<Option<Content>, Fault> {
    if object.class.items_offset.is_some() {
        return Ok(Some(Content::Number(Number::Int(
            heap.length(object)?.into(),
        ))));
    }
    let inner = unwrap_library_object(heap, &object.as_library_object())?;
    let subclasses = object
        .class
        .ancestry()
        .take_while(|it| !it.name.starts_with("java/"));
    for subclass in subclasses.filter(|_| inner.is_some()) {
        if heap.layout.classes.has_own_count(heap.memory, subclass)? {
            return Ok(None);
        }
    }
    Ok(inner)
}

fn unwrap_library_object(heap: &Heap<'_>, object: &Object) -> Result<Option<Content>, Fault> {
    let int = |value| Ok(Some(Content::Number(Number::Int(value))));
    for class in object.class.ancestry() {
        let cells = |base, cells| base_and_cells(heap, object, base, cells);
        match &*class.name {
            "java/util/concurrent/atomic/LongAdder" => {
                return int(cells("base", "cells")?
                    .into_iter()
                    .fold(0, i64::wrapping_add));
            }
            "java/util/concurrent/atomic/DoubleAdder" => {
                let terms = cells("base", "cells")?.into_iter();
                let sum = terms.map(|bits| f64::from_bits(bits as u64)).sum();
                return Ok(Some(Content::Number(Number::Float(sum))));
            }
            // Its cells can add up to less than zero for a moment, which `size` hides as well.
            "java/util/concurrent/ConcurrentHashMap" => {
                return int(cells("baseCount", "counterCells")?
                    .into_iter()
                    .fold(0, i64::wrapping_add)
                    .max(0));
            }
            "java/util/ArrayDeque" => return int(deque_size(heap, object)?),
            "java/util/Collections$EmptyList"
            | "java/util/Collections$EmptySet"
            | "java/util/Collections$EmptyMap" => return int(0),
            "java/util/Collections$SingletonList"
            | "java/util/Collections$SingletonSet"
            | "java/util/Collections$SingletonMap"
            | "java/util/ImmutableCollections$Map1" => return int(1),
            _ => {}
        }
        let is_listed = |(package, names, _): &&(&str, &[&str], _)| {
            class
                .name
                .strip_prefix(package)
                .is_some_and(|it| names.contains(&it))
        };
        if let Some(&(.., name)) = DELEGATES.iter().find(is_listed) {
            match class.field(name) {
                Some(field) => {
                    return heap
                        .load(object.address + field.offset, field.kind)
                        .map(Some);
                }
                // JDK 8's `Properties` is a plain `Hashtable`.
                None if class.name.ends_with("/Properties") => {}
                None => return Err(Fault::Missing(name)),
            }
        }
    }
    Ok(None)
}

/// Threads that contend add to cells of their own, so the total is the sum of these terms.
fn base_and_cells(
    heap: &Heap<'_>,
    object: &Object,
    base: &'static str,
    cells: &'static str,
) -> Result<Vec<i64>, Fault> {
    let mut terms = vec![heap.int_field(object, base)?];
    if let Some(cells) = heap.object_field(object, cells)? {
        let count = heap.length(&cells)?;
        check(count <= MAX_CELLS, "an adder")?;
        for cell in
            heap.follow_all((0..count).map(|it| heap.reference(heap.item_slot(&cells, it).0)))
        {
            if let Some(cell) = cell? {
                terms.push(heap.int_field(&heap.object(cell)?, "value")?);
            }
        }
    }
    Ok(terms)
}

fn deque_size(heap: &Heap<'_>, deque: &Object) -> Result<i64, Fault> {
    let indexes = || {
        Ok::<_, Fault>((
            heap.int_field(deque, "head")?,
            heap.int_field(deque, "tail")?,
        ))
    };
    let (head, tail) = indexes()?;
    let elements = heap
        .object_field(deque, "elements")?
        .ok_or(Fault::Invalid("a deque"))?;
    let capacity = i64::from(heap.length(&elements)?);
    check(
        (0..capacity).contains(&head) && (0..capacity).contains(&tail),
        "a deque",
    )?;
    // The indexes are also equal while a deque that is full is being copied to a larger array.
    if head == tail {
        let is_full = !heap.is_null(heap.reference(heap.item_slot(&elements, head as u32).0)?);
        heap.memory.refresh();
        if is_full || indexes()? != (head, tail) {
            return Err(Fault::Unsteady);
        }
    }
    Ok((tail - head).rem_euclid(capacity))
}
