//! Declares the families that only Micrometer has.

use crate::model::Family;
use crate::source::hotspot::families::{CURRENT, LEGACY};

crate::model::families! {
    OWN:
    BUFFER_USED = gauge("jvm_buffer_memory_used_bytes", "Memory that a pool of direct or mapped buffers uses."),
    BUFFER_CAPACITY = gauge("jvm_buffer_total_capacity_bytes", "The total capacity of a pool's buffers."),
    BUFFER_COUNT = gauge("jvm_buffer_count_buffers", "Buffers in a pool."),
    THREADS_LIVE = gauge("jvm_threads_live_threads", "Live Java threads, daemons included."),
    THREADS_DAEMON = gauge("jvm_threads_daemon_threads", "Live daemon threads."),
    THREADS_PEAK = gauge("jvm_threads_peak_threads", "The most threads that were live at once."),
    THREADS_STARTED = counter("jvm_threads_started_threads", "Threads started."),
    THREAD_STATES = gauge("jvm_threads_states_threads", "Java threads, by state."),
    DEADLOCKED = gauge("jvm_threads_deadlocked_threads", "Threads that wait for each other in a cycle of monitors and locks."),
    DEADLOCKED_MONITOR = gauge("jvm_threads_deadlocked_monitor_threads", "Threads that wait for each other in a cycle of monitors only."),
    CLASSES = gauge("jvm_classes_loaded_classes", "Classes that are loaded now."),
    CLASSES_LOADED = counter("jvm_classes_loaded_count_classes", "Classes loaded, those from the shared archive included."),
    CLASSES_UNLOADED = counter("jvm_classes_unloaded_classes", "Classes unloaded."),
    COMPILATION_TIME = counter("jvm_compilation_time_ms", "Milliseconds spent compiling, summed over the compiler threads."),
    PAUSES = histogram("jvm_gc_pause_seconds", "Pauses for a collection, and the time that they took."),
    LONGEST_PAUSE = gauge("jvm_gc_pause_seconds_max", "The longest pause seen in the last two to three minutes. Of several between two polls, only the last and the mean of the others are known."),
    CONCURRENT_PHASES = histogram("jvm_gc_concurrent_phase_time_seconds", "Concurrent cycles of the collector, and the time that they took."),
    ALLOCATED = counter("jvm_gc_memory_allocated_bytes", "Memory allocated in the young generation, added at each collection. It is estimated for collections that came faster than polls."),
    PROMOTED = counter("jvm_gc_memory_promoted_bytes", "The old generation's growth during collections. It is estimated for collections that came faster than polls."),
    LIVE_DATA = gauge("jvm_gc_live_data_size_bytes", "Memory in use in the old generation after its last collection."),
    MAX_DATA = gauge("jvm_gc_max_data_size_bytes", "The old generation's limit."),
    OPEN_FILES = gauge("process_files_open_files", "Open file descriptors."),
    MAX_FILES = gauge("process_files_max_files", "The limit on open file descriptors."),
    CPU_TIME = counter("process_cpu_time_ns", "User and system CPU time, in nanoseconds."),
    UPTIME = gauge("process_uptime_seconds", "The time since the JVM finished starting."),
    VIRTUAL = gauge("process_memory_vss_bytes", "Virtual memory."),
    RESIDENT = gauge("process_memory_rss_bytes", "Resident memory."),
    SWAPPED = gauge("process_memory_swap_bytes", "Memory that is swapped out."),
    PROCESS_THREADS = gauge("process_threads", "All threads, the JVM's own included."),
    PROCESS_CPU = gauge("process_cpu_usage", "The share of system_cpu_count that the process has used lately, from 0 to 1."),
    PROCESSORS = gauge("system_cpu_count", "The processors that the process may run on, or its CPU quota rounded up if that is less."),
    HOST_CPU = gauge("system_cpu_usage", "The share of the host's processors that was in use lately, from 0 to 1."),
    LOAD = gauge("system_load_average_1m", "The host's load average over one minute."),
}

/// Its own families, and those that it shares with Prometheus's Java client.
pub fn families() -> impl Iterator<Item = &'static Family> {
    let areas = &CURRENT.heap;
    let shared = [&LEGACY.runtime, &areas.used, &areas.committed, &areas.max];
    shared.into_iter().chain(OWN.iter().copied())
}
