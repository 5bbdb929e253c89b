//! The names of apache_exporter, and after them the series that it lacks.

crate::model::families! {
    FAMILIES:
    UP = gauge("apache_up", "1 while the scoreboard can be read."),
    INFO = info("apache", "The version, and the MPM: the module that runs the workers."),
    VERSION = gauge("apache_version", "The version as a number: 2.4.62 is 2.04062."),
    GENERATION = gauge("apache_generation", "How often the MPM was reloaded, and the configuration read."),
    UPTIME = counter("apache_uptime_seconds", "Time since the start or the last full restart."),
    WORKERS = gauge("apache_workers", "Workers that are busy or idle, in the processes that are not ending."),
    SCOREBOARD = gauge("apache_scoreboard", "Workers in each state."),
    PROCESSES = gauge("apache_processes", "Child processes: all, and those that are stopping."),
    CONNECTIONS = gauge("apache_connections", "Connections, as the event MPM last counted them."),
    ACCESSES = counter("apache_accesses", "Requests answered."),
    SENT_KILOBYTES = counter("apache_sent_kilobytes", "Data sent, in whole KiB."),
    DURATION = counter("apache_duration_ms", "Time spent on requests, in milliseconds."),
    CPU_MILLIS = counter("apache_cpu_time_ms", "CPU time of the server and its children, in milliseconds."),
    CPU_LOAD = gauge("apache_cpuload", "CPU time as a percentage of the uptime."),
    SENT_BYTES = counter("apache_sent_bytes", "Data sent."),
    CPU_SECONDS = counter("apache_cpu_seconds", "CPU time of the server itself and of its children, by mode."),
    ACCEPTING = gauge("apache_accepting_processes", "Processes of the event MPM that take new connections."),
    IN_PROGRESS = gauge("apache_requests_in_progress", "Requests under way, also in processes that are ending."),
    OLDEST_REQUEST = gauge("apache_oldest_request_seconds", "The age of the oldest request under way, or 0."),
    PEAK_BUSY = gauge("apache_peak_busy_workers", "The most busy workers that a sample of the last minute has found."),
}
