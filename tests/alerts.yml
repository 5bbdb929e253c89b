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
      - { series: 'process_start_time_seconds{process_name="bad"}', values: 1 stale 2 2 stale 3 4 stale }
      - { series: 'process_start_time_seconds{process_name="good"}', values: 1 1 1 2 2 2 2 2 }
      - { series: 'process_start_time_seconds{job="another exporter"}', values: 1 2 3 4 5 6 7 8 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 7m
        exp_samples:
          - { value: 1, labels: 'ALERTS{alertname="ProcessRestartLoop",alertstate="firing",process_name="bad",severity="warning"}' }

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
