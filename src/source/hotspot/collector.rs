//! Which garbage collector a JVM runs, and the names that JMX gives its parts.

use super::counters::Counters;

/// How a collector's generations and spaces make up the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeapLayout {
    /// Eden and two equal survivor spaces beside an old generation, each with its own limit.
    Fixed,
    /// Like `Fixed`, but the JVM moves memory between eden and the survivor spaces.
    Adaptive,
    /// G1: each pool can grow to the whole heap.
    Regions,
    /// One space for each generation, and each can grow to the whole heap.
    Shared,
    /// Like `Shared`, but the space's capacity is the limit, and the generation's capacity is the
    /// committed size.
    Shenandoah,
    /// GraalVM, which publishes only what is used.
    NativeImage,
}

#[derive(Debug)]
pub struct Collector {
    pub name: &'static str,
    pub heap_layout: HeapLayout,
    /// The pools of the young generation, if it has any: eden, then survivor.
    pub young_pools: &'static [&'static str],
    pub old_pool: &'static str,
    /// The name of the permanent generation, which exists up to JDK 7.
    pub permanent_pool: &'static str,
    /// The index in `sun.gc.collector.N` of each `gc` label.
    pub pauses: &'static [(usize, &'static str)],
}

const SERIAL: Collector = Collector {
    name: "Serial",
    heap_layout: HeapLayout::Fixed,
    young_pools: &["Eden Space", "Survivor Space"],
    old_pool: "Tenured Gen",
    permanent_pool: "Perm Gen",
    pauses: &[(0, "Copy"), (1, "MarkSweepCompact")],
};

const PAR_NEW: Collector = Collector {
    name: "ParNew",
    young_pools: &["Par Eden Space", "Par Survivor Space"],
    pauses: &[(0, "ParNew"), (1, "MarkSweepCompact")],
    ..SERIAL
};

pub const CMS: Collector = Collector {
    name: "CMS",
    old_pool: "CMS Old Gen",
    permanent_pool: "CMS Perm Gen",
    pauses: &[(0, "ParNew"), (1, "ConcurrentMarkSweep")],
    ..PAR_NEW
};

const CMS_WITHOUT_PAR_NEW: Collector = Collector {
    young_pools: SERIAL.young_pools,
    pauses: &[(0, "Copy"), (1, "ConcurrentMarkSweep")],
    ..CMS
};

const PARALLEL: Collector = Collector {
    name: "Parallel",
    heap_layout: HeapLayout::Adaptive,
    young_pools: &["PS Eden Space", "PS Survivor Space"],
    old_pool: "PS Old Gen",
    permanent_pool: "PS Perm Gen",
    pauses: &[(0, "PS Scavenge"), (1, "PS MarkSweep")],
};

const G1: Collector = Collector {
    name: "G1",
    heap_layout: HeapLayout::Regions,
    young_pools: &["G1 Eden Space", "G1 Survivor Space"],
    old_pool: "G1 Old Gen",
    permanent_pool: "G1 Perm Gen",
    pauses: &[
        (0, "G1 Young Generation"),
        (1, "G1 Old Generation"),
        (2, "G1 Concurrent GC"),
    ],
};

pub const ZGC: Collector = Collector {
    name: "ZGC",
    heap_layout: HeapLayout::Shared,
    young_pools: &[],
    old_pool: "ZHeap",
    pauses: &[(2, "ZGC Pauses")],
    ..SERIAL
};

const GENERATIONAL_ZGC: Collector = Collector {
    young_pools: &["ZGC Young Generation"],
    old_pool: "ZGC Old Generation",
    pauses: &[(0, "ZGC Minor Pauses"), (2, "ZGC Major Pauses")],
    ..ZGC
};

/// Shenandoah's collector counters time overlapping phases, including concurrent ones, so they give
/// no pause times.
const SHENANDOAH: Collector = Collector {
    name: "Shenandoah",
    heap_layout: HeapLayout::Shenandoah,
    old_pool: "Shenandoah",
    pauses: &[],
    ..ZGC
};

pub const EPSILON: Collector = Collector {
    name: "Epsilon",
    old_pool: "Epsilon Heap",
    pauses: &[],
    ..ZGC
};

const NATIVE_IMAGE: Collector = Collector {
    name: "Native Image",
    heap_layout: HeapLayout::NativeImage,
    young_pools: &["eden space", "survivor space"],
    old_pool: "old generation space",
    pauses: &[(0, "young generation scavenger"), (1, "complete scavenger")],
    ..SERIAL
};

impl Collector {
    pub fn recognise(counters: &Counters<'_>) -> Option<&'static Self> {
        let policy = counters.string("sun.gc.policy.name");
        let first = counters.string("sun.gc.collector.0.name");
        let young = counters.string("sun.gc.generation.0.name");
        let old = counters.string("sun.gc.generation.1.name");
        let is_native_image = counters.has_prefix("com.oracle.svm.");
        Some(match (policy.as_deref(), first.as_deref()) {
            (Some("GarbageFirst"), _) if is_native_image => return None,
            _ if is_native_image => &NATIVE_IMAGE,
            (_, Some("Shenandoah partial")) => &SHENANDOAH,
            (_, Some("ZGC minor collection pauses")) => &GENERATIONAL_ZGC,
            (Some("Copy:MSC"), _) => &SERIAL,
            (Some("ParNew:MSC"), _) => &PAR_NEW,
            (Some("ParNew:CMS"), _) => &CMS,
            (Some("Copy:CMS"), _) => &CMS_WITHOUT_PAR_NEW,
            (Some("ParScav:MSC"), _) => &PARALLEL,
            (Some("GarbageFirst"), _) => &G1,
            (None, None) if young.is_none() && old.as_deref() == Some("old") => &ZGC,
            (None, None) if young.is_none() && old.as_deref() == Some("Heap") => &EPSILON,
            _ => return None,
        })
    }

    /// Recognises a collector by the names that JMX gives the pools.
    pub fn with_pools(names: &[&str]) -> Option<&'static Self> {
        static KNOWN: [Collector; 10] = [
            SERIAL,
            PAR_NEW,
            CMS,
            CMS_WITHOUT_PAR_NEW,
            PARALLEL,
            G1,
            ZGC,
            GENERATIONAL_ZGC,
            EPSILON,
            SHENANDOAH,
        ];
        // In its generational mode Shenandoah has two pools, whose sizes are not read.
        let has = |pool: &&str| {
            names.contains(pool)
                || (*pool == SHENANDOAH.old_pool && names.contains(&"Shenandoah Old Gen"))
        };
        KNOWN
            .iter()
            .find(|it| it.young_pools.iter().chain([&it.old_pool]).all(has))
    }

    pub fn is(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

pub fn is_outside_heap(pool: &str) -> bool {
    matches!(pool, "Metaspace" | "Compressed Class Space")
        || pool.starts_with("Code")
        || pool.ends_with("Perm Gen")
}

/// Returns the action that the JVM's own notification of a collection gives.
pub fn action_of(collector: &str) -> &'static str {
    match collector {
        "Copy"
        | "ParNew"
        | "PS Scavenge"
        | "G1 Young Generation"
        | "young generation scavenger" => "end of minor GC",
        "G1 Concurrent GC" => "end of concurrent GC pause",
        _ if is_concurrent_cycle(collector) => "end of GC cycle",
        _ if collector.ends_with(" Pauses") => "end of GC pause",
        _ => "end of major GC",
    }
}

/// Whether what JMX counts under this name runs beside the program, and is no pause.
pub fn is_concurrent_cycle(collector: &str) -> bool {
    collector == "ZGC" || collector.ends_with(" Cycles")
}

fn is_whole_heap(pool: &str) -> bool {
    matches!(pool, "ZHeap" | "Shenandoah" | "Epsilon Heap")
}

pub fn takes_new_objects(pool: &str) -> bool {
    pool.ends_with("Eden Space") || pool.contains("Young Gen") || is_whole_heap(pool)
}

pub fn holds_old_objects(pool: &str) -> bool {
    pool.contains("Old Gen") || pool == "Tenured Gen" || is_whole_heap(pool)
}
