//! The `process_*` families that every Prometheus client library has.

crate::model::families! {
    ALL:
    CPU = counter("process_cpu_seconds", "User and system CPU time."),
    RESIDENT = gauge("process_resident_memory_bytes", "Resident memory."),
    VIRTUAL = gauge("process_virtual_memory_bytes", "Virtual memory."),
    OPEN_FDS = gauge("process_open_fds", "Open file descriptors."),
    MAX_FDS = gauge("process_max_fds", "The limit on open file descriptors."),
    START_TIME = gauge("process_start_time_seconds", "When the process started, in Unix time. For a JVM, when it finished starting."),
}
