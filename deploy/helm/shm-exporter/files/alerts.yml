groups:
  - name: shm_exporter
    rules:
      - alert: JvmStuckInPause
        expr: max without (gc) (jvm_gc_pause_in_progress_seconds) > 10
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.process_name }} has been in one GC pause for {{ $value | humanizeDuration }}."
          description: Check whether it is swapping, throttled or stopped. If not, restart it with a larger heap.

      - alert: JvmGcThrashing
        # The cycles of ZGC and Shenandoah run beside the program, and are no pauses.
        expr: sum without (gc) (rate(jvm_gc_collection_seconds_sum{gc!~"ZGC|.* Cycles"}[5m])) > 0.25
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.process_name }} spends {{ $value | humanizePercentage }} of its time in GC pauses."
          description: If the heap after collection is high, raise -Xmx or find the leak. If not, reduce allocation.

      # The old generation, since Serial and Parallel thrash once it is full, with a third of the heap free.
      - alert: JvmHeapNearlyFullAfterCollection
        expr: >-
          jvm_memory_pool_collection_used_bytes{pool=~".*(Old|Tenured) Gen"}
          / ((jvm_memory_pool_max_bytes or jvm_memory_pool_bytes_max) > 0) > 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.process_name }} has its old generation {{ $value | humanizePercentage }} full after collection."
          description: Raise -Xmx, or look for a leak in a heap dump. Taking one (jcmd PID GC.heap_dump FILE) pauses the JVM.

      - alert: JvmDeadlocked
        # The series is withheld while a long pause lasts, which must not end the alert.
        expr: max_over_time(jvm_threads_deadlocked[2m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.process_name }} has {{ $value }} threads in a deadlock."
          description: Take a thread dump (jcmd PID Thread.print), which names the threads and locks, and then restart it.

      - alert: JvmStuckInSafepoint
        expr: jvm_safepoint_in_progress_seconds > 10 unless max without (gc) (jvm_gc_pause_in_progress_seconds) > 10
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.process_name }} has had its threads stopped in one safepoint for {{ $value | humanizeDuration }}."
          description: Look for a heap dump under way. Otherwise the thread group that still uses CPU is holding up the others.

      # Committed memory, since many small class loaders reach the limit with little of it used.
      - alert: JvmMetaspaceNearlyFull
        expr: >-
          (jvm_memory_pool_committed_bytes{pool=~"Metaspace|Compressed Class Space"} or jvm_memory_pool_bytes_committed{pool=~"Metaspace|Compressed Class Space"})
          / ((jvm_memory_pool_max_bytes or jvm_memory_pool_bytes_max) > 0) > 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.process_name }} has its {{ $labels.pool }} {{ $value | humanizePercentage }} full."
          description: If jvm_classes_currently_loaded keeps rising, class loaders leak (jcmd PID VM.classloader_stats). If not, raise the limit.

      - alert: JvmDirectBuffersNearlyFull
        expr: max_over_time(jvm_buffer_pool_capacity_bytes[2m]) / (max_over_time(jvm_buffer_pool_max_bytes[2m]) > 0) > 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.process_name }} has {{ $value | humanizePercentage }} of its memory for direct buffers in use."
          description: Look for buffers that are never released, or raise -XX:MaxDirectMemorySize.

      # All code heaps together, since one that is full spills into the next.
      - alert: JvmCodeCacheNearlyFull
        expr: >-
          sum without (pool) (jvm_memory_pool_used_bytes{pool=~"Code.*"} or jvm_memory_pool_bytes_used{pool=~"Code.*"})
          / sum without (pool) (jvm_memory_pool_max_bytes{pool=~"Code.*"} or jvm_memory_pool_bytes_max{pool=~"Code.*"}) > 0.85
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.process_name }} has its code cache {{ $value | humanizePercentage }} full."
          description: When it is full, code is no longer compiled and runs far slower. Raise -XX:ReservedCodeCacheSize.

      - alert: DotnetThreadPoolStarved
        # The series is withheld while a long pause lasts, which must not end the alert.
        # It fires if the queue holds more than ten seconds of work.
        expr: min_over_time(dotnet_thread_pool_queue_length[2m]) > 10 + 10 * rate(dotnet_thread_pool_work_item_count_total[2m])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.process_name }} has {{ $value }} work items waiting for a thread pool that does not keep up."
          description: Look for threads that block on a task, by .Result or .Wait() (dotnet-stack report -p PID).

      - alert: DotnetGcThrashing
        expr: rate(dotnet_gc_pause_time_seconds_total[5m]) > 0.25
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.process_name }} spends {{ $value | humanizePercentage }} of its time in GC pauses."
          description: If its heap after collection is near its memory limit, raise that or find the leak. If not, reduce allocation.

      - alert: DotnetStuckInPause
        expr: dotnet_gc_pause_in_progress_seconds > 10
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.process_name }} has been in one GC pause for {{ $value | humanizeDuration }}."
          description: Check whether it is swapping, throttled or stopped.

      - alert: PhpFpmPoolSaturated
        expr: phpfpm_active_processes >= phpfpm_max_children
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Every worker of the pool {{ $labels.pool }} of {{ $labels.process_name }} is busy."
          description: If phpfpm_oldest_request_seconds is high, find what the requests wait for (request_slowlog_timeout). If not, and memory allows, raise pm.max_children.

      - alert: PhpFpmRequestStuck
        expr: phpfpm_oldest_request_seconds > 300
        labels: { severity: warning }
        annotations:
          summary: "A request in the pool {{ $labels.pool }} of {{ $labels.process_name }} has run for {{ $value | humanizeDuration }}."
          description: Set request_slowlog_timeout to log where it waits, and request_terminate_timeout to end such requests.

      - alert: PhpOpcacheFull
        expr: phpfpm_opcache_full == 1 or sum without (reason) (increase(phpfpm_opcache_restarts_total{reason!="manual"}[1h])) >= 3
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The OPcache of {{ $labels.process_name }} is full or keeps being emptied, so scripts are compiled again and again."
          description: If phpfpm_opcache_keys has reached its maximum, raise opcache.max_accelerated_files. If not, raise opcache.memory_consumption.

      - alert: ApacheSaturated
        # MaxRequestWorkers is not in the scoreboard, but Apache starts workers within seconds until it is reached.
        # A process of the event MPM may stop taking connections while one of its threads is idle.
        expr: sum without (state) (apache_workers{state="idle"}) == 0 or apache_accepting_processes == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.process_name }} has had no worker to spare for two minutes."
          description: If apache_oldest_request_seconds is high, check the backends. If not, and memory allows, raise MaxRequestWorkers.

      - alert: ApacheRequestStuck
        expr: apache_oldest_request_seconds > 300
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "A request to {{ $labels.process_name }} has run for {{ $value | humanizeDuration }}."
          description: Find it on the server-status page. If long downloads or WebSockets are normal here, remove this alert.

      - alert: NginxDroppingConnections
        expr: increase(nginx_connections_accepted[5m]) - increase(nginx_connections_handled[5m]) > 10
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.process_name }} drops connections for lack of resources."
          description: Its error log says whether worker_connections or the limit on open files is too low.

      - alert: VarnishSaturated
        expr: varnish_main_thread_queue_len > 0 or ignoring (type) increase(varnish_main_sessions{type="dropped"}[2m]) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.process_name }} has no free thread, and queues or drops requests."
          description: Check how fast the backends answer. If they are well, raise thread_pool_max.

      - alert: VarnishBackendSick
        # Some versions give 0 for a backend that has no probe, so it must be known to have one, or have been refused a request.
        expr: varnish_backend_up == 0 and (varnish_backend_seen_up == 1 or increase(varnish_backend_unhealthy[5m]) > 0)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The backend {{ $labels.backend }} of {{ $labels.process_name }} fails its probes."
          description: Run `varnishlog -g raw -i Backend_health` to see what it answers.

      - alert: VarnishChildDown
        expr: varnish_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.process_name }} runs, but its child does not, so it serves nothing."
          description: Run `varnishadm panic.show` for the cause, and `varnishadm start`.

      # A pool that fills up under load stops growing, and a leak does not.
      - alert: ThreadLeak
        expr: >-
          shm_target_threads > 250
          and shm_target_threads > shm_target_threads offset 5m
          and shm_target_threads offset 5m > shm_target_threads offset 10m
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.process_name }} has {{ $value }} threads named {{ $labels.group }}, and keeps adding more."
          description: Find what starts them, and why they do not end. For a JVM, jcmd PID Thread.print shows where they wait.

      # Either every thread of the group is busy all the time, or the group has gained a core that it never used.
      - alert: ThreadGroupSpinning
        expr: >-
          rate(shm_target_thread_cpu_seconds_total{group!~"GC Thread|VM Thread"}[5m]) > 0.8
          and (
            rate(shm_target_thread_cpu_seconds_total[5m]) > 0.8 * (shm_target_threads > 0)
            or rate(shm_target_thread_cpu_seconds_total[5m]) > 20 * rate(shm_target_thread_cpu_seconds_total[1h] offset 1h)
          )
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The threads named {{ $labels.group }} of {{ $labels.process_name }} keep {{ $value | humanize }} cores busy."
          description: Take a few thread dumps, and look for a loop in those threads.

      - alert: CpuThrottled
        expr: >-
          rate(shm_target_cpu_throttled_periods_total[5m]) / rate(shm_target_cpu_periods_total[5m]) > 0.5
          and rate(shm_target_cpu_throttled_seconds_total[5m]) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.process_name }} runs out of its CPU quota in {{ $value | humanizePercentage }} of periods."
          description: Raise its CPU limit, or see in shm_target_thread_cpu_seconds_total which threads use it.

      - alert: MemoryNearLimit
        expr: shm_target_memory_usage_bytes / shm_target_memory_limit_bytes > 0.95
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.process_name }} uses {{ $value | humanizePercentage }} of its memory limit."
          description: The kernel will kill it at the limit. Raise that, or lower its heap.

      - alert: ProcessOomKilled
        expr: >-
          sum without (reason) (increase(shm_target_exits_total{reason="oom"}[15m])) > 0
          or increase(shm_target_oom_kills_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "The kernel has killed {{ $labels.process_name }}, or a process beside it, for lack of memory."
          description: Raise its memory limit. A JVM needs room beside its heap for threads, buffers and metaspace.

      - alert: ProcessStopped
        expr: shm_target_stopped == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.process_name }} is stopped, and serves nothing."
          description: Detach its debugger, unpause its container, or resume it with kill -CONT PID.

      # A job that fails or is cancelled soon after its start has not died. In a pod, a kill cannot be told from a deletion.
      - alert: ServiceDied
        expr: >-
          shm_target_running{pod=""} == 0
          and ignoring (reason) (shm_target_last_run_seconds{reason=~"signal|oom"} > 60 or shm_target_last_run_seconds{reason="error"} > 1800)
          unless increase(shm_target_starts_total[2m]) > 0
          unless shm_target_expected
          unless on (job, instance, process_name, unit) shm_target_running > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.process_name }} has failed or was killed, and has not been started again."
          description: Read its last log, and start it. The exporter's log has its exit code or signal.

      - alert: ServiceBelowExpected
        expr: shm_target_running < shm_target_expected
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.process_name }} has only {{ $value }} of the processes that it should."
          description: Start the missing ones, or change `expect` in the exporter's configuration.

      # A job that sometimes succeeds is in no loop. Exits for an unknown reason may be clean, so it takes more of them.
      # The last part is for a process that the exporter cannot see.
      - alert: ProcessRestartLoop
        expr: >-
          (
            sum without (reason) (increase(shm_target_exits_total{reason=~"error|signal|oom"}[30m]))
            >= 5 * clamp_min(max_over_time(shm_target_running[30m]), 1)
            or sum without (reason) (increase(shm_target_exits_total{reason="unknown"}[30m]))
            >= 8 * clamp_min(max_over_time(shm_target_running[30m]), 1)
          )
          and sum without (reason) (increase(shm_target_exits_total{reason!="ok"}[10m])) > 0
          unless sum without (reason) (increase(shm_target_exits_total{reason="ok"}[10m])) > 0
          or increase(shm_target_starts_total[30m]) >= 10 * (shm_target_expected > 0)
          or changes(process_start_time_seconds[30m]) >= 5
          and ignoring (reason) max_over_time(shm_target_problem{reason="liveness_unknown"}[30m])
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.process_name }} has restarted {{ $value | humanize }} times in 30 minutes."
          description: Read its last log. If it is a recurring job, exclude it with [[target]].

      - alert: ShmTargetUnreadable
        expr: shm_target_up == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The counters of {{ $labels.process_name }} cannot be read."
          description: Run `shm_exporter list` beside the exporter, or open its status page, for the cause and the remedy.

      - alert: ShmExporterSeesNothing
        expr: shm_exporter_problem{reason!="no_runtime"}
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The exporter at {{ $labels.instance }} has no target: {{ $labels.reason }}."
          description: Share the targets' pid namespace or their volume with it; its log says how.
