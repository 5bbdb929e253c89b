//! Declares the `jvm_*` families of Prometheus's Java client, and ours beside them.

use crate::model::Family;

/// The families that Prometheus's Java client renamed in 1.0.
pub struct Renamed {
    pub runtime: Family,
    pub heap: MemoryFamilies,
    pub pool: MemoryFamilies,
}

pub struct MemoryFamilies {
    pub used: Family,
    pub committed: Family,
    pub max: Family,
    pub init: Family,
}

impl Renamed {
    pub fn all(&self) -> impl Iterator<Item = &Family> {
        let memory = self.heap.all().into_iter().chain(self.pool.all());
        [&self.runtime].into_iter().chain(memory)
    }
}

impl MemoryFamilies {
    pub fn all(&self) -> [&Family; 4] {
        [&self.used, &self.committed, &self.max, &self.init]
    }
}

const fn renamed(
    runtime: &'static str,
    heap: [&'static str; 4],
    pool: [&'static str; 4],
) -> Renamed {
    Renamed {
        runtime: Family::info(runtime, "The JVM's version and vendor."),
        heap: MemoryFamilies {
            used: Family::gauge(
                heap[0],
                "Memory in use in the heap, or outside it. jvm_gc_info tells how fresh the heap's is.",
            ),
            committed: Family::gauge(heap[1], "Memory that the JVM has committed."),
            max: Family::gauge(
                heap[2],
                "The size that the area may grow to, or -1 if it has no limit.",
            ),
            init: Family::gauge(heap[3], "The area's size at the start."),
        },
        pool: MemoryFamilies {
            used: Family::gauge(pool[0], "Memory in use in a pool."),
            committed: Family::gauge(pool[1], "Memory committed to a pool."),
            max: Family::gauge(pool[2], "A pool's limit, or -1 if it has none of its own."),
            init: Family::gauge(pool[3], "A pool's size at the start."),
        },
    }
}

pub static CURRENT: Renamed = renamed(
    "jvm_runtime",
    [
        "jvm_memory_used_bytes",
        "jvm_memory_committed_bytes",
        "jvm_memory_max_bytes",
        "jvm_memory_init_bytes",
    ],
    [
        "jvm_memory_pool_used_bytes",
        "jvm_memory_pool_committed_bytes",
        "jvm_memory_pool_max_bytes",
        "jvm_memory_pool_init_bytes",
    ],
);

pub static LEGACY: Renamed = renamed(
    "jvm",
    [
        "jvm_memory_bytes_used",
        "jvm_memory_bytes_committed",
        "jvm_memory_bytes_max",
        "jvm_memory_bytes_init",
    ],
    [
        "jvm_memory_pool_bytes_used",
        "jvm_memory_pool_bytes_committed",
        "jvm_memory_pool_bytes_max",
        "jvm_memory_pool_bytes_init",
    ],
);

crate::model::families! {
    COMMON:
    GC_INFO = info("jvm_gc", "The garbage collector, and when the JVM refreshes heap usage: continuously, per_region, while_allocating or per_collection."),
    GC_COLLECTIONS = histogram("jvm_gc_collection_seconds", "Finished collections and the time that they took."),
    GC_PAUSES = histogram("jvm_gc_pause_duration_seconds", "The length of each pause for a collection."),
    POOL_AFTER_COLLECTION = gauge("jvm_memory_pool_collection_used_bytes", "Memory in use in a pool after its last collection."),
    ALLOCATED = counter("jvm_memory_allocated_estimate_bytes", "An estimate of the heap allocated, added at each collection. Serial, Parallel, CMS, and G1 from JDK 11."),
    GC_PAUSE_IN_PROGRESS = gauge("jvm_gc_pause_in_progress_seconds", "How long the pause now under way has lasted, or 0."),
    GC_LAST_CAUSE = info("jvm_gc_last_cause", "The cause of the collection under way, or else of the last one."),
    GC_CPU = counter("jvm_gc_cpu_seconds", "CPU time of the collector's threads. G1 and Parallel on JDK 25."),
    TENURING_THRESHOLD = gauge("jvm_gc_tenuring_threshold", "The age, in young collections, at which objects are promoted."),
    TENURING_THRESHOLD_MAX = gauge("jvm_gc_tenuring_threshold_max", "The highest tenuring threshold that the JVM may choose."),
    SURVIVOR_DESIRED = gauge("jvm_gc_survivor_desired_bytes", "The amount of survivors that the collector aims for."),
    SURVIVOR_AGE = gauge("jvm_gc_survivor_age_bytes", "Survivors of the last young collection, by age. Serial, CMS and G1."),
    LAST_SURVIVED = gauge("jvm_gc_last_survived_bytes", "What survived the last young collection and stayed young. Parallel."),
    LAST_PROMOTED = gauge("jvm_gc_last_promoted_bytes", "What the last young collection promoted. Parallel."),
    SAFEPOINTS = counter("jvm_safepoints", "Times that the JVM has stopped all application threads."),
    SAFEPOINT_DURATIONS = histogram("jvm_safepoint_duration_seconds", "The length of each safepoint, including the time to reach it."),
    SAFEPOINT_IN_PROGRESS = gauge("jvm_safepoint_in_progress_seconds", "How long the safepoint now under way has lasted, including the time to reach it, or 0."),
    SAFEPOINT_STOPPED = counter("jvm_safepoint_stopped_seconds", "Time spent in safepoints, including the time to reach them."),
    SAFEPOINT_SYNC = counter("jvm_safepoint_sync_seconds", "Time spent waiting for threads to reach safepoints."),
    VM_THREAD_CPU = counter("jvm_vm_thread_cpu_seconds", "CPU time of the VM thread, which does the Serial collector's work. JDK 25."),
    THREADS = gauge("jvm_threads_current", "Live Java threads, daemons included."),
    THREADS_DAEMON = gauge("jvm_threads_daemon", "Live daemon threads."),
    THREADS_PEAK = gauge("jvm_threads_peak", "The most threads that were live at once."),
    THREADS_STARTED = counter("jvm_threads_started", "Threads started."),
    MONITOR_CONTENTIONS = counter("jvm_monitor_contentions", "Attempts to enter a monitor that another thread held. Up to JDK 21."),
    CLASSES = gauge("jvm_classes_currently_loaded", "Classes that are loaded now."),
    CLASSES_LOADED = counter("jvm_classes_loaded", "Classes loaded, those from the shared archive included."),
    CLASSES_UNLOADED = counter("jvm_classes_unloaded", "Classes unloaded."),
    CLASSES_INITIALIZED = counter("jvm_classes_initialized", "Classes initialized."),
    CLASS_BYTES_LOADED = counter("jvm_classes_loaded_bytes", "Metadata of the classes loaded."),
    CLASS_BYTES_UNLOADED = counter("jvm_classes_unloaded_bytes", "Metadata of the classes unloaded."),
    CLASS_LOADING_TIME = counter("jvm_class_loading_seconds", "Time spent loading, linking and initializing classes."),
    COMPILATION_TIME = counter("jvm_compilation_time_seconds", "Time spent compiling, summed over the compiler threads."),
    COMPILATIONS = counter("jvm_compilations", "Methods compiled, by kind: standard, or osr for on-stack replacement."),
    COMPILATION_BAILOUTS = counter("jvm_compilation_bailouts", "Compilations that the compiler gave up."),
    COMPILATION_INVALIDATIONS = counter("jvm_compilation_invalidations", "Compilations whose result was invalid before it could be used."),
    COMPILED_BYTECODE = counter("jvm_compilation_bytecode_bytes", "Bytecode compiled, inlined methods included."),
    COMPILED_CODE = counter("jvm_compilation_code_bytes", "Compiled methods produced. This is not what the code cache holds now."),
}

crate::model::families! {
    FROM_MEMORY:
    POOL_COMMITTED_AFTER = gauge("jvm_memory_pool_collection_committed_bytes", "Memory committed to a pool after its last collection."),
    POOL_MAX_AFTER = gauge("jvm_memory_pool_collection_max_bytes", "A pool's limit after its last collection, or -1."),
    POOL_INIT_AFTER = gauge("jvm_memory_pool_collection_init_bytes", "A pool's size at the start, as recorded at its last collection."),
    POOL_ALLOCATED = counter("jvm_memory_pool_allocated_bytes", "Memory allocated in a pool, added at each collection. It is estimated for collections that came faster than polls."),
    PENDING_FINALIZATION = gauge("jvm_memory_objects_pending_finalization", "Objects that wait for their finalizer to run."),
    BUFFER_USED = gauge("jvm_buffer_pool_used_bytes", "Memory that a pool of direct or mapped buffers uses."),
    BUFFER_CAPACITY = gauge("jvm_buffer_pool_capacity_bytes", "The total capacity of a pool's buffers."),
    BUFFER_MAX = gauge("jvm_buffer_pool_max_bytes", "The limit on the total capacity of direct buffers, which -XX:MaxDirectMemorySize sets."),
    BUFFER_COUNT = gauge("jvm_buffer_pool_used_buffers", "Buffers in a pool."),
    THREADS_STATE = gauge("jvm_threads_state", "Java threads, by state."),
    DAEMONS_STATE = gauge("jvm_threads_daemon_state", "Daemon threads, by state."),
    DEADLOCKED = gauge("jvm_threads_deadlocked", "Threads that wait for each other in a cycle of monitors and locks."),
    DEADLOCKED_MONITOR = gauge("jvm_threads_deadlocked_monitor", "Threads that wait for each other in a cycle of monitors only."),
}
