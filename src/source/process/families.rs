//! The series of every process. Those named `process_*` are the ones that every Prometheus client library has.

crate::model::families! {
    FAMILIES:
    CPU = counter("process_cpu_seconds", "User and system CPU time."),
    RESIDENT = gauge("process_resident_memory_bytes", "Resident memory."),
    VIRTUAL = gauge("process_virtual_memory_bytes", "Virtual memory."),
    OPEN_FDS = gauge("process_open_fds", "Open file descriptors."),
    MAX_FDS = gauge("process_max_fds", "The limit on open file descriptors."),
    START_TIME = gauge("process_start_time_seconds", "When the process started, in Unix time. For a JVM, when it finished starting."),
    STOPPED = gauge("shm_target_stopped", "1 while a signal or a debugger has stopped the process, or its cgroup is frozen."),
    THREADS = gauge("shm_target_threads", "Threads, by their name without its numbers."),
    THREAD_CPU = counter("shm_target_thread_cpu_seconds", "User and system CPU time, by the threads' name without its numbers."),
    MEMORY_LIMIT = gauge("shm_target_memory_limit_bytes", "The memory limit of the process's cgroup."),
    MEMORY_USAGE = gauge("shm_target_memory_usage_bytes", "The memory of the process's cgroup, without inactive file cache."),
    OOM_KILLS = counter("shm_target_oom_kills", "Processes in the cgroup that the kernel has killed for lack of memory."),
    CPU_QUOTA = gauge("shm_target_cpu_quota_cores", "The CPU quota of the process's cgroup."),
    PERIODS = counter("shm_target_cpu_periods", "Periods of the CPU quota in which the cgroup had work."),
    THROTTLED_PERIODS = counter("shm_target_cpu_throttled_periods", "Periods in which the cgroup used up its CPU quota."),
    THROTTLED_TIME = counter("shm_target_cpu_throttled_seconds", "Time that the cgroup has waited for its next CPU quota, summed over processors."),
}
