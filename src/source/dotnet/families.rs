//! The instruments of .NET's `System.Runtime` meter under their Prometheus names, and two on pauses that it lacks.

crate::model::families! {
    FAMILIES:
    COLLECTIONS = counter("dotnet_gc_collections", "Garbage collections, by the oldest generation that they collected."),
    ALLOCATED = counter("dotnet_gc_heap_total_allocated_bytes", "Memory allocated on the managed heap."),
    COMMITTED = gauge("dotnet_gc_last_collection_memory_committed_size_bytes", "Memory that the collector had committed at the last collection."),
    HEAP_SIZE = gauge("dotnet_gc_last_collection_heap_size_bytes", "The size of a generation after the last collection, with its free gaps."),
    FRAGMENTATION = gauge("dotnet_gc_last_collection_heap_fragmentation_size_bytes", "The free gaps in a generation after the last collection."),
    PAUSE_TIME = counter("dotnet_gc_pause_time_seconds", "Time that the program was paused for garbage collection."),
    PAUSES = histogram("dotnet_gc_pause_duration_seconds", "How long each garbage collection paused the program."),
    PAUSE_IN_PROGRESS = gauge("dotnet_gc_pause_in_progress_seconds", "How long the pause for a collection now under way has lasted, or 0."),
    IL_BYTES = counter("dotnet_jit_compiled_il_size_bytes", "Intermediate language that the JIT has compiled."),
    METHODS = counter("dotnet_jit_compiled_methods", "Compilations of a method by the JIT."),
    JIT_TIME = counter("dotnet_jit_compilation_time_seconds", "Time that the JIT has spent compiling."),
    CONTENTIONS = counter("dotnet_monitor_lock_contentions", "Times that a thread had to wait for a lock."),
    POOL_THREADS = gauge("dotnet_thread_pool_thread_count", "Threads in the thread pool."),
    WORK_ITEMS = counter("dotnet_thread_pool_work_item_count", "Work items that the thread pool has finished."),
    QUEUE_LENGTH = gauge("dotnet_thread_pool_queue_length", "Work items that wait for the thread pool."),
    TIMERS = gauge("dotnet_timer_count", "Timers that are active."),
    ASSEMBLIES = gauge("dotnet_assembly_count", "Assemblies that are loaded."),
    EXCEPTIONS = counter("dotnet_exceptions", "Exceptions thrown, whether or not they were caught."),
    PROCESSORS = gauge("dotnet_process_cpu_count", "Processors that the runtime may use."),
    CPU_TIME = counter("dotnet_process_cpu_time_seconds", "CPU time, by mode: user or system."),
    WORKING_SET = gauge("dotnet_process_memory_working_set_bytes", "Resident memory."),
}
