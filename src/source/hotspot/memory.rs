//! Defines the series for memory pools and heap totals, with the values that the JVM's own MXBeans
//! give.

use std::hash::Hash;
use std::sync::Arc;

use super::collector::{Collector, EPSILON, HeapLayout, ZGC};
use super::counters::Counters;
use super::families::{CURRENT, GC_INFO, MemoryFamilies};
use super::flags::Flags;
use super::pauses::Pauses;
use crate::model::{Label, Row, Schema, label};

/// What JMX gives as the maximum of a pool that has none.
const NO_LIMIT: i64 = -1;

/// A number of bytes computed from a row. `None` if a counter that it needs does not exist.
type Size = Option<Arc<dyn Fn(&Row) -> Option<i64> + Send + Sync>>;

fn size(compute: impl Fn(&Row) -> Option<i64> + Send + Sync + 'static) -> Size {
    Some(Arc::new(compute))
}

fn combine(a: &Size, b: &Size, operation: fn(i64, i64) -> Option<i64>) -> Size {
    let (a, b) = (a.clone()?, b.clone()?);
    size(move |row| operation(a(row)?, b(row)?))
}

fn total(sizes: impl IntoIterator<Item = Size>) -> Size {
    let sum = |a, b| combine(&a, &b, i64::checked_add);
    sizes.into_iter().reduce(sum)?
}

/// Gives `value`, but only while `condition` is above zero.
fn once_positive(condition: &Size, value: &Size) -> Size {
    combine(condition, value, |condition, value| {
        (condition > 0).then_some(value)
    })
}

#[derive(Default)]
struct Usage {
    used: Size,
    committed: Size,
    max: Size,
    init: Size,
}

impl Usage {
    fn define(self, schema: &mut Schema, families: &MemoryFamilies, label: &Label) {
        for (family, size) in [
            (&families.used, self.used),
            (&families.committed, self.committed),
            (&families.max, self.max),
            (&families.init, self.init),
        ] {
            if let Some(size) = size {
                schema.define(family, [label.clone()], move |row| size(row));
            }
        }
    }
}

pub fn define(schema: &mut Schema, counters: &Counters<'_>, collector: &Collector) {
    let memory = Memory {
        counters,
        collector,
    };
    let mut pools = memory.heap_pools();
    let used = total(pools.iter().map(|(_, pool)| pool.used.clone()));
    let committed = total(pools.iter().map(|(_, pool)| pool.committed.clone()));
    // No running JVM has an empty heap, so a total of zero means that usage is not written yet.
    let is_written = match memory.refresh() {
        Refresh::PerCollection if !collector.is(&ZGC) => memory.collections(),
        _ => used.clone().or(size(|_| Some(1))),
    };
    let heap = Usage {
        used: once_positive(&is_written, &used),
        max: memory.heap_limit(&committed),
        init: total(pools.iter().map(|(_, pool)| pool.init.clone())),
        committed,
    };
    for (_, pool) in &mut pools {
        pool.used = once_positive(&is_written, &pool.used);
    }
    // G1 writes the old generation's usage only in a pause, but puts objects there before the
    // first, so an early zero is false.
    if let (HeapLayout::Regions, Some((_, old))) = (collector.heap_layout, pools.last_mut()) {
        old.used = once_positive(&total([memory.collections(), old.used.clone()]), &old.used);
    }
    pools.extend(memory.class_pools());

    heap.define(schema, &CURRENT.heap, &label("area", "heap"));
    for (name, pool) in pools {
        pool.define(schema, &CURRENT.pool, &label("pool", name));
    }
    let refresh = match memory.refresh() {
        Refresh::Continuously => "continuously",
        Refresh::PerRegion => "per_region",
        Refresh::WhileAllocating => "while_allocating",
        Refresh::PerCollection => "per_collection",
    };
    let labels = [
        label("collector", collector.name),
        label("heap_refresh", refresh),
    ];
    schema.define(&GC_INFO, labels, |_| Some(1));
}

/// When the JVM writes how much of the heap is used.
enum Refresh {
    Continuously,
    PerRegion,
    WhileAllocating,
    PerCollection,
}

struct Memory<'a> {
    counters: &'a Counters<'a>,
    collector: &'a Collector,
}

impl Memory<'_> {
    fn refresh(&self) -> Refresh {
        match self.collector.heap_layout {
            HeapLayout::Regions => Refresh::PerRegion,
            HeapLayout::Shared if self.collector.is(&ZGC) => Refresh::PerCollection,
            HeapLayout::Shared => Refresh::PerRegion,
            HeapLayout::Shenandoah => Refresh::WhileAllocating,
            HeapLayout::Fixed | HeapLayout::Adaptive if self.counters.lacks_sampler() => {
                Refresh::PerCollection
            }
            _ => Refresh::Continuously,
        }
    }

    fn collections(&self) -> Size {
        let finished = |&(index, _): &(usize, _)| {
            let pauses = Pauses::find(self.counters, index)?;
            Some(size(move |row| pauses.finished(row)))
        };
        total(self.collector.pauses.iter().filter_map(finished))
    }

    fn counter(&self, name: &str) -> Size {
        let id = self.counters.id(&format!("sun.gc.{name}"))?;
        // Up to JDK 17, G1 adds 8 bytes for each space to every capacity.
        let is_padded = self.collector.heap_layout == HeapLayout::Regions
            && name.starts_with("generation")
            && name.ends_with("apacity");
        let mask = if is_padded { !0x3ff } else { !0 };
        size(move |row| Some(row.int(id)? & mask))
    }

    fn space(&self, generation: usize, index: usize) -> Usage {
        let field = |name| self.counter(&format!("generation.{generation}.space.{index}.{name}"));
        Usage {
            used: field("used"),
            committed: field("capacity"),
            max: field("maxCapacity"),
            init: field("initCapacity"),
        }
    }

    fn heap_pools(&self) -> Vec<(&'static str, Usage)> {
        let unlimited = |usage| Usage {
            max: size(|_| Some(NO_LIMIT)),
            ..usage
        };
        let mut old = self.space(1, 0);
        let young = match self.collector.heap_layout {
            HeapLayout::Fixed | HeapLayout::Adaptive => self.eden_and_survivor().into(),
            HeapLayout::Regions => vec![unlimited(self.space(0, 0)), unlimited(self.space(0, 2))],
            HeapLayout::Shared if self.collector.is(&EPSILON) => {
                // Epsilon publishes 0 as its initial size.
                old.init = None;
                vec![]
            }
            HeapLayout::Shared => vec![self.space(0, 0)],
            HeapLayout::Shenandoah => {
                old.committed = self.counter("generation.1.capacity");
                vec![]
            }
            HeapLayout::NativeImage => {
                old = self.used_in_spaces(1, 0..);
                vec![self.used_in_spaces(0, 0..1), self.used_in_spaces(0, 1..)]
            }
        };
        let young = self.collector.young_pools.iter().copied().zip(young);
        young.chain([(self.collector.old_pool, old)]).collect()
    }

    fn eden_and_survivor(&self) -> [Usage; 2] {
        let [mut eden, first, second] = [0, 1, 2].map(|index| self.space(0, index));
        // The file holds 0 for the initial size of each young space.
        eden.init = None;
        let mut survivor = Usage {
            used: total([first.used.clone(), second.used.clone()]),
            committed: self.occupied_survivor(&first, &second),
            max: first.max,
            init: None,
        };
        if self.collector.heap_layout == HeapLayout::Adaptive {
            let young_max = self.counter("generation.0.maxCapacity");
            let survivors = total([first.committed, second.committed]);
            eden.max = combine(&young_max, &survivors, i64::checked_sub);
            survivor.max.clone_from(&survivor.committed);
        }
        [eden, survivor]
    }

    /// JMX counts only the survivor space that holds the objects.
    fn occupied_survivor(&self, first: &Usage, second: &Usage) -> Size {
        let used = [first.used.clone()?, second.used.clone()?];
        let capacity = [first.committed.clone()?, second.committed.clone()?];
        let young = Pauses::find(self.counters, 0)?;
        size(move |row| {
            let second_is_occupied = match (used[0](row)? > 0, used[1](row)? > 0) {
                (true, false) => false,
                (false, true) => true,
                // The two spaces swap roles with each young collection.
                _ => young.finished(row)? % 2 == 1,
            };
            capacity[usize::from(second_is_occupied)](row)
        })
    }

    fn used_in_spaces(&self, generation: usize, indexes: impl Iterator<Item = usize>) -> Usage {
        const MAX_SPACES: usize = 32;
        let spaces = indexes
            .take(MAX_SPACES)
            .map(|index| self.space(generation, index).used);
        Usage {
            used: total(spaces.filter(Option::is_some)),
            ..Usage::default()
        }
    }

    fn heap_limit(&self, committed: &Size) -> Size {
        let old = self.counter("generation.1.maxCapacity");
        match self.collector.heap_layout {
            HeapLayout::Fixed | HeapLayout::Adaptive => {
                let generations = total([self.counter("generation.0.maxCapacity"), old]);
                let empty = self.empty_survivor();
                let usable = combine(&generations, &empty, i64::checked_sub);
                combine(&usable, committed, |usable, committed| {
                    Some(usable.max(committed))
                })
            }
            // Each generation declares the whole heap as its limit, so a sum would double it.
            HeapLayout::Regions | HeapLayout::Shared | HeapLayout::Shenandoah => old,
            HeapLayout::NativeImage => None,
        }
    }

    fn class_pools(&self) -> Vec<(&'static str, Usage)> {
        if self.counters.string("sun.gc.generation.2.name").as_deref() == Some("perm") {
            return vec![(self.collector.permanent_pool, self.space(2, 0))];
        }
        // Before the first collection these counters hold zero, or on JDK 8 their value at
        // start-up.
        let collections = self.collections().or(size(|_| Some(1)));
        let pool = |name: &str, max| {
            let written = |field| {
                let value = self.counter(&format!("{name}.{field}"));
                once_positive(&collections, &once_positive(&value, &value))
            };
            Usage {
                used: written("used"),
                committed: written("capacity"),
                max,
                init: None,
            }
        };
        let reserved = self.counter("compressedclassspace.maxCapacity");
        let limit = self.metaspace_limit();
        // JDK 8 shrinks the class space to fit a metaspace limit, but publishes the size from
        // before that.
        let ceiling = match limit {
            None if self.counters.release() == Some(8) => 0,
            None | Some(NO_LIMIT) => i64::MAX,
            Some(limit) => limit,
        };
        let class_limit = reserved.and_then(|reserved| {
            size(move |row| reserved(row).filter(|bytes| (1..=ceiling).contains(bytes)))
        });
        let class_space = pool("compressedclassspace", class_limit);
        vec![
            (
                "Metaspace",
                pool(
                    "metaspace",
                    limit.and_then(|limit| size(move |_| Some(limit))),
                ),
            ),
            ("Compressed Class Space", class_space),
        ]
    }

    /// `sun.gc.metaspace.maxCapacity` is reserved address space. Only the options tell the limit.
    fn metaspace_limit(&self) -> Option<i64> {
        self.counters.id("sun.gc.metaspace.used")?;
        let limit = self.flag(Flags::metaspace_limit)?;
        Some(limit.unwrap_or(NO_LIMIT))
    }

    fn flag<T: Hash>(&self, read: impl FnOnce(&Flags) -> Option<T>) -> Option<T> {
        let value = self
            .counters
            .unrecorded(|| read(&Flags::of(self.counters)?));
        self.counters.depend_on(value)
    }

    /// The room that JMX takes off the heap's limit, since one survivor space is always empty.
    fn empty_survivor(&self) -> Size {
        let Usage { max, committed, .. } = self.space(0, 1);
        if self.collector.heap_layout == HeapLayout::Fixed {
            return max;
        }
        match self.flag(|flags| flags.is_disabled("UseAdaptiveSizePolicy")) {
            Some(true) => committed,
            Some(false) => max,
            // A young collection records its survivors only if sizing is adaptive.
            None => {
                let (young, max, committed) = (Pauses::find(self.counters, 0)?, max?, committed?);
                let kept =
                    total(["policy.survived", "policy.promoted"].map(|it| self.counter(it)))?;
                size(move |row| match kept(row).filter(|_| young.has_run(row))? {
                    0 => committed(row),
                    _ => max(row),
                })
            }
        }
    }
}
