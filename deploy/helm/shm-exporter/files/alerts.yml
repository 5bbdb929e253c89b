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
        expr: jvm_memory_pool_collection_used_bytes{pool=~".*(Old|Tenured) Gen"} / (jvm_memory_pool_max_bytes > 0) > 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.process_name }} has its old generation {{ $value | humanizePercentage }} full after collection."
          description: Take a heap dump (jcmd PID GC.heap_dump FILE) and look for a leak, or raise -Xmx.

      - alert: JvmDeadlocked
        # The series is withheld while a long pause lasts, which must not end the alert.
        expr: max_over_time(jvm_threads_deadlocked[2m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.process_name }} has {{ $value }} threads in a deadlock."
          description: Take a thread dump (jcmd PID Thread.print), which names the threads and locks, and then restart it.

      - alert: ProcessRestartLoop
        expr: changes(process_start_time_seconds{process_name!=""}[15m]) >= 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.process_name }} has restarted {{ $value }} times in 15 minutes."
          description: Read its last log and look for an out-of-memory kill. If it is a recurring job, exclude it with [[target]].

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
