# For `promtool test rules`. In each case, `bad` must fire, and `good` beside it must stay quiet.
rule_files: [../deploy/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'jvm_gc_pause_in_progress_seconds{process_name="bad",gc="Old"}', values: 0 30 0 }
      - { series: 'jvm_gc_pause_in_progress_seconds{process_name="good",gc="Old"}', values: 0 2 0 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="JvmStuckInPause",alertstate="firing",process_name="bad",severity="critical"}' }
      - { expr: ALERTS, eval_time: 2m }

  - interval: 1m
    input_series:
      - { series: 'jvm_gc_collection_seconds_sum{process_name="bad",gc="Old"}', values: 0+10x20 }
      - { series: 'jvm_gc_collection_seconds_sum{process_name="bad",gc="Young"}', values: 0+10x20 }
      - { series: 'jvm_gc_collection_seconds_sum{process_name="good",gc="Old"}', values: 0+10x20 }
      - { series: 'jvm_gc_collection_seconds_sum{process_name="good",slot="1",gc="Old"}', values: 0+10x20 }
      - { series: 'jvm_gc_collection_seconds_sum{process_name="good",gc="ZGC Major Cycles"}', values: 0+50x20 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 10m }
      - expr: ALERTS
        eval_time: 20m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="JvmGcThrashing",alertstate="firing",process_name="bad",severity="critical"}' }

  - interval: 1m
    input_series:
      - { series: 'jvm_memory_pool_collection_used_bytes{process_name="bad",pool="Tenured Gen"}', values: 95x12 }
      - { series: 'jvm_memory_pool_max_bytes{process_name="bad",pool="Tenured Gen"}', values: 100x12 }
      - { series: 'jvm_memory_pool_collection_used_bytes{process_name="good",pool="G1 Old Gen"}', values: 95x5 50x6 }
      - { series: 'jvm_memory_pool_max_bytes{process_name="good",pool="G1 Old Gen"}', values: 100x12 }
      - { series: 'jvm_memory_pool_collection_used_bytes{process_name="good",pool="PS Survivor Space"}', values: 100x12 }
      - { series: 'jvm_memory_pool_max_bytes{process_name="good",pool="PS Survivor Space"}', values: 100x12 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 12m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="JvmHeapNearlyFullAfterCollection",alertstate="firing",process_name="bad",pool="Tenured Gen",severity="warning"}' }

  - interval: 1m
    input_series:
      - { series: 'jvm_safepoint_in_progress_seconds{process_name="bad"}', values: 0 30 }
      - { series: 'jvm_safepoint_in_progress_seconds{process_name="good"}', values: 0 0.2 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 1m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="JvmStuckInSafepoint",alertstate="firing",process_name="bad",severity="critical"}' }

  - interval: 1m
    input_series:
      - { series: 'jvm_memory_pool_committed_bytes{process_name="bad",pool="Metaspace"}', values: 99x12 }
      - { series: 'jvm_memory_pool_max_bytes{process_name="bad",pool="Metaspace"}', values: 100x12 }
      - { series: 'jvm_memory_pool_committed_bytes{process_name="good",pool="Metaspace"}', values: 99x12 }
      - { series: 'jvm_memory_pool_max_bytes{process_name="good",pool="Metaspace"}', values: -1+0x12 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 9m }
      - expr: ALERTS
        eval_time: 12m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="JvmMetaspaceNearlyFull",alertstate="firing",process_name="bad",pool="Metaspace",severity="warning"}' }

  - interval: 1m
    input_series:
      - { series: 'jvm_buffer_pool_capacity_bytes{process_name="bad",pool="direct"}', values: 95x5 stale 95x8 }
      - { series: 'jvm_buffer_pool_max_bytes{process_name="bad",pool="direct"}', values: 100x5 stale 100x8 }
      - { series: 'jvm_buffer_pool_capacity_bytes{process_name="good",pool="direct"}', values: 95x5 10x8 }
      - { series: 'jvm_buffer_pool_max_bytes{process_name="good",pool="direct"}', values: 100x14 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 12m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="JvmDirectBuffersNearlyFull",alertstate="firing",process_name="bad",pool="direct",severity="warning"}' }

  - interval: 1m
    input_series:
      - { series: 'jvm_memory_pool_used_bytes{process_name="bad",pool="CodeHeap a"}', values: 99x12 }
      - { series: 'jvm_memory_pool_used_bytes{process_name="bad",pool="CodeHeap b"}', values: 90x12 }
      - { series: 'jvm_memory_pool_used_bytes{process_name="good",pool="CodeHeap a"}', values: 99x12 }
      - { series: 'jvm_memory_pool_used_bytes{process_name="good",pool="CodeHeap b"}', values: 20x12 }
      - { series: 'jvm_memory_pool_max_bytes{process_name="bad",pool="CodeHeap a"}', values: 100x12 }
      - { series: 'jvm_memory_pool_max_bytes{process_name="bad",pool="CodeHeap b"}', values: 100x12 }
      - { series: 'jvm_memory_pool_max_bytes{process_name="good",pool="CodeHeap a"}', values: 100x12 }
      - { series: 'jvm_memory_pool_max_bytes{process_name="good",pool="CodeHeap b"}', values: 100x12 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 12m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="JvmCodeCacheNearlyFull",alertstate="firing",process_name="bad",severity="warning"}' }

  - interval: 1m
    input_series:
      - { series: 'shm_target_threads{process_name="bad",group="worker"}', values: 200+10x20 }
      - { series: 'shm_target_threads{process_name="good",group="worker"}', values: 10x5 100+100x3 400x12 }
      - { series: 'shm_target_threads{process_name="small",group="worker"}', values: 1+1x20 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 20m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="ThreadLeak",alertstate="firing",process_name="bad",group="worker",severity="warning"}' }

  - interval: 1m
    input_series:
      - { series: 'shm_target_thread_cpu_seconds_total{process_name="bad",group="worker"}', values: 0+120x140 }
      - { series: 'shm_target_threads{process_name="bad",group="worker"}', values: 2x140 }
      - { series: 'shm_target_thread_cpu_seconds_total{process_name="one-of-many",group="worker"}', values: 0+1x120 180+60x19 }
      - { series: 'shm_target_threads{process_name="one-of-many",group="worker"}', values: 200x140 }
      - { series: 'shm_target_thread_cpu_seconds_total{process_name="good",group="worker"}', values: 0+240x140 }
      - { series: 'shm_target_threads{process_name="good",group="worker"}', values: 200x140 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 140m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="ThreadGroupSpinning",alertstate="firing",process_name="bad",group="worker",severity="warning"}' }
          - { value: 1, labels: 'ALERTS{alertname="ThreadGroupSpinning",alertstate="firing",process_name="one-of-many",group="worker",severity="warning"}' }

  - interval: 1m
    input_series:
      - { series: 'shm_target_cpu_periods_total{process_name="bad"}', values: 0+600x15 }
      - { series: 'shm_target_cpu_throttled_periods_total{process_name="bad"}', values: 0+500x15 }
      - { series: 'shm_target_cpu_throttled_seconds_total{process_name="bad"}', values: 0+30x15 }
      - { series: 'shm_target_cpu_periods_total{process_name="good"}', values: 0+600x15 }
      - { series: 'shm_target_cpu_throttled_periods_total{process_name="good"}', values: 0+60x15 }
      - { series: 'shm_target_cpu_throttled_seconds_total{process_name="good"}', values: 0+8x15 }
      - { series: 'shm_target_cpu_periods_total{process_name="idle"}', values: 0+2x15 }
      - { series: 'shm_target_cpu_throttled_periods_total{process_name="idle"}', values: 0+2x15 }
      - { series: 'shm_target_cpu_throttled_seconds_total{process_name="idle"}', values: 0+0x15 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 15m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="CpuThrottled",alertstate="firing",process_name="bad",severity="warning"}' }

  - interval: 1m
    input_series:
      - { series: 'shm_target_memory_usage_bytes{process_name="bad"}', values: 98x12 }
      - { series: 'shm_target_memory_limit_bytes{process_name="bad"}', values: 100x12 }
      - { series: 'shm_target_memory_usage_bytes{process_name="good"}', values: 90x12 }
      - { series: 'shm_target_memory_limit_bytes{process_name="good"}', values: 100x12 }
      - { series: 'shm_target_memory_usage_bytes{process_name="unlimited"}', values: 98x12 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 12m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="MemoryNearLimit",alertstate="firing",process_name="bad",severity="warning"}' }

  - interval: 1m
    input_series:
      - { series: 'shm_target_exits_total{process_name="bad",reason="oom"}', values: 0 0 1 1 }
      - { series: 'shm_target_oom_kills_total{process_name="neighbour"}', values: 3 3 4 4 }
      - { series: 'shm_target_exits_total{process_name="good",reason="oom"}', values: 2 2 2 2 }
      - { series: 'shm_target_exits_total{process_name="good",reason="signal"}', values: 0 0 1 1 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 3m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="ProcessOomKilled",alertstate="firing",process_name="bad",severity="critical"}' }
          - { value: 1, labels: 'ALERTS{alertname="ProcessOomKilled",alertstate="firing",process_name="neighbour",severity="critical"}' }

  - interval: 1m
    input_series:
      - { series: 'shm_target_stopped{process_name="bad"}', values: 0 1 1 }
      - { series: 'shm_target_stopped{process_name="good"}', values: 0 1 0 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 2m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="ProcessStopped",alertstate="firing",process_name="bad",severity="critical"}' }

  # Beside them: a clean stop, a build that fails or is cancelled, a pod that is deleted, and a container that is replaced.
  - interval: 1m
    input_series:
      - { series: 'shm_target_running{process_name="bad"}', values: 1 1 0x5 }
      - { series: 'shm_target_last_run_seconds{process_name="bad",reason="signal"}', values: _ _ 90x5 }
      - { series: 'shm_target_running{process_name="bad-exit"}', values: 1 1 0x5 }
      - { series: 'shm_target_last_run_seconds{process_name="bad-exit",reason="error"}', values: _ _ 86400x5 }
      - { series: 'shm_target_running{process_name="stopped"}', values: 1 1 0x5 }
      - { series: 'shm_target_last_run_seconds{process_name="stopped",reason="ok"}', values: _ _ 86400x5 }
      - { series: 'shm_target_running{process_name="cancelled"}', values: 1 1 0x5 }
      - { series: 'shm_target_last_run_seconds{process_name="cancelled",reason="signal"}', values: _ _ 20x5 }
      - { series: 'shm_target_running{process_name="build"}', values: 1 1 0x5 }
      - { series: 'shm_target_last_run_seconds{process_name="build",reason="error"}', values: _ _ 400x5 }
      - { series: 'shm_target_running{process_name="rolling",pod="rolling-1"}', values: 1 1 0x5 }
      - { series: 'shm_target_last_run_seconds{process_name="rolling",reason="signal",pod="rolling-1"}', values: _ _ 86400x5 }
      - { series: 'shm_target_running{process_name="replaced",container="a"}', values: 1 1 0x5 }
      - { series: 'shm_target_last_run_seconds{process_name="replaced",reason="signal",container="a"}', values: _ _ 86400x5 }
      - { series: 'shm_target_running{process_name="replaced",container="b"}', values: _ _ 1x5 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 5m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="ServiceDied",alertstate="firing",process_name="bad",severity="critical"}' }
          - { value: 1, labels: 'ALERTS{alertname="ServiceDied",alertstate="firing",process_name="bad-exit",severity="critical"}' }

  - interval: 1m
    input_series:
      - { series: 'shm_target_running{process_name="bad"}', values: 0x8 }
      - { series: 'shm_target_expected{process_name="bad"}', values: 1x8 }
      - { series: 'shm_target_running{process_name="rolling"}', values: 2 1 2 1 2 3 2 2 2 }
      - { series: 'shm_target_expected{process_name="rolling"}', values: 2x8 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 8m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="ServiceBelowExpected",alertstate="firing",process_name="bad",severity="critical"}' }

  - interval: 1m
    input_series:
      - { series: 'shm_target_exits_total{process_name="bad",reason="error"}', values: 0+2x8 }
      - { series: 'shm_target_exits_total{process_name="bad",reason="ok"}', values: 0x8 }
      - { series: 'shm_target_running{process_name="bad"}', values: 0x8 }
      - { series: 'shm_target_running{process_name="build"}', values: 0x8 }
      - { series: 'shm_target_running{process_name="once"}', values: 1x8 }
      - { series: 'shm_target_running{process_name="bad-unexplained"}', values: 1x8 }
      - { series: 'shm_target_running{process_name="many-twins"}', values: 9x8 }
      - { series: 'shm_target_exits_total{process_name="bad-unexplained",reason="unknown"}', values: 0+2x8 }
      - { series: 'shm_target_exits_total{process_name="many-twins",reason="unknown"}', values: 0+1x8 }
      - { series: 'shm_target_starts_total{process_name="bad-but-clean"}', values: 0+2x8 }
      - { series: 'shm_target_expected{process_name="bad-but-clean"}', values: 1x8 }
      - { series: 'process_start_time_seconds{process_name="bad-unseen"}', values: 1+1x8 }
      - { series: 'shm_target_problem{process_name="bad-unseen",reason="liveness_unknown"}', values: 1x8 }
      - { series: 'shm_target_exits_total{process_name="build",reason="error"}', values: 0+1x8 }
      - { series: 'shm_target_exits_total{process_name="build",reason="ok"}', values: 0+1x8 }
      - { series: 'shm_target_starts_total{process_name="build"}', values: 0+2x8 }
      - { series: 'shm_target_exits_total{process_name="once",reason="signal"}', values: 0 0 1x6 }
      - { series: 'shm_target_exits_total{process_name="rolling",reason="ok"}', values: 0+1x8 }
      - { series: 'process_start_time_seconds{job="another exporter"}', values: 1+1x8 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 8m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="ProcessRestartLoop",alertstate="firing",process_name="bad",severity="warning"}' }
          - { value: 1, labels: 'ALERTS{alertname="ProcessRestartLoop",alertstate="firing",process_name="bad-but-clean",severity="warning"}' }
          - { value: 1, labels: 'ALERTS{alertname="ProcessRestartLoop",alertstate="firing",process_name="bad-unseen",severity="warning"}' }
          - { value: 1, labels: 'ALERTS{alertname="ProcessRestartLoop",alertstate="firing",process_name="bad-unexplained",severity="warning"}' }

  - interval: 1m
    input_series:
      - { series: 'shm_target_up{process_name="bad"}', values: 0x12 }
      - { series: 'shm_target_up{process_name="good"}', values: 0x5 1x6 }
      - { series: 'shm_exporter_problem{instance="bad",reason="no_process_visible"}', values: 1x12 }
      - { series: 'shm_exporter_problem{instance="good",reason="no_runtime"}', values: 1x12 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 12m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="ShmTargetUnreadable",alertstate="firing",process_name="bad",severity="warning"}' }
          - { value: 1, labels: 'ALERTS{alertname="ShmExporterSeesNothing",alertstate="firing",instance="bad",reason="no_process_visible",severity="warning"}' }

  - interval: 1m
    input_series:
      - { series: 'jvm_threads_deadlocked{process_name="bad"}', values: 0 2 stale }
      - { series: 'jvm_threads_deadlocked{process_name="good"}', values: 0 stale 0 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 2m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="JvmDeadlocked",alertstate="firing",process_name="bad",severity="critical"}' }

  - interval: 1m
    input_series:
      - { series: 'dotnet_thread_pool_queue_length{process_name="bad"}', values: 200x3 stale 200x3 }
      - { series: 'dotnet_thread_pool_work_item_count_total{process_name="bad"}', values: 0+60x3 stale 300+60x3 }
      - { series: 'dotnet_thread_pool_queue_length{process_name="busy"}', values: 200x8 }
      - { series: 'dotnet_thread_pool_work_item_count_total{process_name="busy"}', values: 0+60000x8 }
      - { series: 'dotnet_thread_pool_queue_length{process_name="bursty"}', values: 0 500 0 500 0 500 0 500 }
      - { series: 'dotnet_thread_pool_work_item_count_total{process_name="bursty"}', values: 0+100x8 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 4m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="DotnetThreadPoolStarved",alertstate="firing",process_name="bad",severity="critical"}' }

  - interval: 1m
    input_series:
      - { series: 'dotnet_gc_pause_time_seconds_total{process_name="bad"}', values: 0+20x15 }
      - { series: 'dotnet_gc_pause_time_seconds_total{process_name="good"}', values: 0+5x15 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 15m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="DotnetGcThrashing",alertstate="firing",process_name="bad",severity="critical"}' }

  - interval: 1m
    input_series:
      - { series: 'dotnet_gc_pause_in_progress_seconds{process_name="bad"}', values: 0 30 }
      - { series: 'dotnet_gc_pause_in_progress_seconds{process_name="good"}', values: 0 2 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 1m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="DotnetStuckInPause",alertstate="firing",process_name="bad",severity="critical"}' }

  - interval: 1m
    input_series:
      - { series: 'phpfpm_active_processes{process_name="bad",pool="www"}', values: 5x30 }
      - { series: 'phpfpm_max_children{process_name="bad",pool="www"}', values: 5x30 }
      - { series: 'phpfpm_active_processes{process_name="bursty",pool="www"}', values: 1x18 5 5 }
      - { series: 'phpfpm_max_children{process_name="bursty",pool="www"}', values: 5x30 }
      - { series: 'phpfpm_oldest_request_seconds{process_name="bad",pool="www"}', values: 0+60x30 }
      - { series: 'phpfpm_oldest_request_seconds{process_name="bursty",pool="www"}', values: 30x30 }
      - { series: 'phpfpm_opcache_full{process_name="bad"}', values: 1x30 }
      - { series: 'phpfpm_opcache_full{process_name="bursty"}', values: 0x30 }
      - { series: 'phpfpm_opcache_restarts_total{process_name="bursty",reason="manual"}', values: 0+1x30 }
      - { series: 'phpfpm_opcache_restarts_total{process_name="emptied",reason="memory"}', values: 0+1x30 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="PhpFpmPoolSaturated",alertstate="firing",pool="www",process_name="bad",severity="critical"}' }
          - { value: 1, labels: 'ALERTS{alertname="PhpFpmRequestStuck",alertstate="firing",pool="www",process_name="bad",severity="warning"}' }
          - { value: 1, labels: 'ALERTS{alertname="PhpOpcacheFull",alertstate="firing",process_name="bad",severity="warning"}' }
          - { value: 1, labels: 'ALERTS{alertname="PhpOpcacheFull",alertstate="firing",process_name="emptied",severity="warning"}' }

  - interval: 1m
    input_series:
      - { series: 'apache_workers{process_name="bad",state="busy"}', values: 150x30 }
      - { series: 'apache_workers{process_name="bad",state="idle"}', values: 0x30 }
      - { series: 'apache_workers{process_name="busy",state="busy"}', values: 140x30 }
      - { series: 'apache_workers{process_name="busy",state="idle"}', values: 10x18 0 0 }
      - { series: 'apache_accepting_processes{process_name="busy"}', values: 1x30 }
      - { series: 'apache_workers{process_name="event",state="busy"}', values: 73x30 }
      - { series: 'apache_workers{process_name="event",state="idle"}', values: 2x30 }
      - { series: 'apache_accepting_processes{process_name="event"}', values: 0x30 }
      - { series: 'apache_oldest_request_seconds{process_name="bad"}', values: 0+60x30 }
      - { series: 'apache_oldest_request_seconds{process_name="busy"}', values: 30x30 }
      - { series: 'nginx_connections_accepted{process_name="bad"}', values: 0+100x30 }
      - { series: 'nginx_connections_handled{process_name="bad"}', values: 0+80x30 }
      - { series: 'nginx_connections_accepted{process_name="busy"}', values: 0+100x30 }
      - { series: 'nginx_connections_handled{process_name="busy"}', values: 0+100x16 1699 1799 1899 1999 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="ApacheSaturated",alertstate="firing",process_name="bad",severity="critical"}' }
          - { value: 1, labels: 'ALERTS{alertname="ApacheSaturated",alertstate="firing",process_name="event",severity="critical"}' }
          - { value: 1, labels: 'ALERTS{alertname="ApacheRequestStuck",alertstate="firing",process_name="bad",severity="warning"}' }
          - { value: 1, labels: 'ALERTS{alertname="NginxDroppingConnections",alertstate="firing",process_name="bad",severity="critical"}' }

  - interval: 1m
    input_series:
      - { series: 'varnish_main_thread_queue_len{process_name="bad"}', values: 9x30 }
      - { series: 'varnish_main_thread_queue_len{process_name="good"}', values: 0x19 3 }
      - { series: 'varnish_main_sessions{process_name="good",type="dropped"}', values: 4x30 }
      - { series: 'varnish_main_sessions{process_name="dropping",type="dropped"}', values: 0+9x30 }
      - { series: 'varnish_backend_up{process_name="bad",backend="web"}', values: 1x10 0x20 }
      - { series: 'varnish_backend_seen_up{process_name="bad",backend="web"}', values: 1x30 }
      - { series: 'varnish_backend_up{process_name="good",backend="unprobed"}', values: 1x5 0x25 }
      - { series: 'varnish_backend_seen_up{process_name="good",backend="unprobed"}', values: 1x5 0x25 }
      - { series: 'varnish_backend_unhealthy{process_name="good",backend="unprobed"}', values: 0x30 }
      - { series: 'varnish_up{process_name="bad"}', values: 0x30 }
      - { series: 'varnish_up{process_name="good"}', values: 1x19 0 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="VarnishSaturated",alertstate="firing",process_name="bad",severity="critical"}' }
          - { value: 1, labels: 'ALERTS{alertname="VarnishSaturated",alertstate="firing",process_name="dropping",type="dropped",severity="critical"}' }
          - { value: 1, labels: 'ALERTS{alertname="VarnishBackendSick",alertstate="firing",backend="web",process_name="bad",severity="critical"}' }
          - { value: 1, labels: 'ALERTS{alertname="VarnishChildDown",alertstate="firing",process_name="bad",severity="critical"}' }

  # The names of hotspot.names = "0.16".
  - interval: 1m
    input_series:
      - { series: 'jvm_memory_pool_collection_used_bytes{process_name="bad",pool="G1 Old Gen"}', values: 95x30 }
      - { series: 'jvm_memory_pool_bytes_max{process_name="bad",pool="G1 Old Gen"}', values: 100x30 }
      - { series: 'jvm_memory_pool_bytes_committed{process_name="bad",pool="Metaspace"}', values: 95x30 }
      - { series: 'jvm_memory_pool_bytes_max{process_name="bad",pool="Metaspace"}', values: 100x30 }
      - { series: 'jvm_memory_pool_bytes_used{process_name="bad",pool="CodeCache"}', values: 95x30 }
      - { series: 'jvm_memory_pool_bytes_max{process_name="bad",pool="CodeCache"}', values: 100x30 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 20m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="JvmHeapNearlyFullAfterCollection",alertstate="firing",pool="G1 Old Gen",process_name="bad",severity="warning"}' }
          - { value: 1, labels: 'ALERTS{alertname="JvmMetaspaceNearlyFull",alertstate="firing",pool="Metaspace",process_name="bad",severity="warning"}' }
          - { value: 1, labels: 'ALERTS{alertname="JvmCodeCacheNearlyFull",alertstate="firing",process_name="bad",severity="warning"}' }
