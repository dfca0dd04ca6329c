# For `promtool test rules`. Series have one sample a minute, and a check without exp_alerts expects none.
rule_files: [../../../charts/platform/files/shardgate.rules.yaml]
evaluation_interval: 30s
tests:
  - name: a dead shard is reported once, under its own name
    interval: 1m
    input_series:
      - { series: 'shardgate_dead_peers{shard="b", peer="a"}', values: 1x5 stale }
      - { series: 'shardgate_dead_peers{shard="c", peer="a"}', values: 1x5 stale }
    alert_rule_test:
      - { alertname: ShardgateShardDead, eval_time: 1m }
      - alertname: ShardgateShardDead
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, shard: a }
            exp_annotations:
              summary: Other shards see no controller of shard a, and take its objects where they can.
      - { alertname: ShardgateShardDead, eval_time: 7m }

  - name: no replica leads, while a change of leader is no alarm
    interval: 1m
    input_series:
      - { series: 'shardgate_controller_leader{shard="a", pod="1"}', values: 0x5 1x5 }
      - { series: 'shardgate_controller_leader{shard="a", pod="2"}', values: 0x11 }
      - { series: 'shardgate_controller_leader{shard="b", pod="1"}', values: 1 0x10 }
      - { series: 'shardgate_controller_leader{shard="b", pod="2"}', values: 0 0 1x9 }
    alert_rule_test:
      - { alertname: ShardgateNoLeader, eval_time: 1m }
      - alertname: ShardgateNoLeader
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, shard: a }
            exp_annotations:
              summary: No controller of shard a leads, so changes wait.
      - { alertname: ShardgateNoLeader, eval_time: 7m }

  - name: all controllers are gone
    interval: 1m
    input_series:
      - { series: 'shardgate_controller_leader{shard="a", pod="1"}', values: 1 stale }
      - { series: 'shardgate_served_routes{shard="a", pod="2"}', values: 3x10 }
    alert_rule_test:
      - { alertname: ShardgateNoLeader, eval_time: 2m }
      - alertname: ShardgateNoLeader
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, shard: a }
            exp_annotations:
              summary: No controller of shard a leads, so changes wait.

  - name: all scalers are gone
    interval: 1m
    input_series:
      - { series: 'shardgate_scaler_leader{shard="a", pod="1"}', values: 1 stale }
      - { series: 'shardgate_controller_leader{shard="a", pod="2"}', values: 1x10 }
      - { series: 'shardgate_scaler_leader{shard="b", pod="3"}', values: 1x10 }
      - { series: 'shardgate_scaler_leader{shard="b", pod="4"}', values: 0x10 }
    alert_rule_test:
      - { alertname: ShardgateNoScalerLeader, eval_time: 2m }
      - alertname: ShardgateNoScalerLeader
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, shard: a }
            exp_annotations:
              summary: No scaler of shard a leads, so replicas do not follow the load.

  - name: all interceptors are gone, while one with no routes is fine
    interval: 1m
    input_series:
      - { series: 'shardgate_served_routes{shard="a", pod="1"}', values: 3 stale }
      - { series: 'shardgate_controller_leader{shard="a", pod="2"}', values: 1x10 }
      - { series: 'shardgate_served_routes{shard="b", pod="3"}', values: 0x10 }
      - { series: 'shardgate_controller_leader{shard="b", pod="4"}', values: 1x10 }
    alert_rule_test:
      - { alertname: ShardgateNoInterceptor, eval_time: 1m }
      - alertname: ShardgateNoInterceptor
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, shard: a }
            exp_annotations:
              summary: No interceptor of shard a runs, so its apps get no requests.

  - name: nothing is scraped any more
    interval: 1m
    input_series:
      - { series: 'shardgate_controller_leader{shard="a"}', values: 0x15 stale }
    alert_rule_test:
      - { alertname: ShardgateMetricsMissing, eval_time: 20m }
      - alertname: ShardgateMetricsMissing
        eval_time: 27m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Prometheus has no metrics of any shard's controller, so the other alerts may be blind.

  - name: one replica has lost Redis, while a restart is no alarm
    interval: 1m
    input_series:
      - { series: 'shardgate_redis_up{shard="a", pod="1"}', values: 0x5 1x5 }
      - { series: 'shardgate_redis_up{shard="a", pod="2"}', values: 1x11 }
      - { series: 'shardgate_redis_up{shard="b", pod="3"}', values: 1 1 1 0 0 1x5 }
    alert_rule_test:
      - { alertname: ShardgateRedisDown, eval_time: 2m }
      - alertname: ShardgateRedisDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, shard: a }
            exp_annotations:
              summary: A controller of shard a cannot use Redis, so changes may wait.
      - { alertname: ShardgateRedisDown, eval_time: 7m }

  - name: one alert for all shards of a Redis that evicts
    interval: 1m
    input_series:
      - { series: 'shardgate_redis_eviction_policy{shard="a", policy="volatile-lru"}', values: 1x20 }
      - { series: 'shardgate_redis_eviction_policy{shard="b", policy="volatile-lru"}', values: 1x20 }
      - { series: 'shardgate_redis_eviction_policy{shard="c", policy="noeviction"}', values: 1x20 }
    alert_rule_test:
      - { alertname: ShardgateRedisEvicts, eval_time: 14m }
      - alertname: ShardgateRedisEvicts
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, policy: volatile-lru }
            exp_annotations:
              summary: Redis has the maxmemory-policy volatile-lru, and may drop jobs and locks.

  - name: jobs wait long, and replicas do not add up
    interval: 1m
    input_series:
      - { series: 'shardgate_queue_oldest_job_age_seconds{shard="a", pod="1"}', values: 90x7 0x3 }
      - { series: 'shardgate_queue_oldest_job_age_seconds{shard="b", pod="2"}', values: 40x11 }
      - { series: 'shardgate_queue_oldest_job_age_seconds{shard="b", pod="3"}', values: 40x11 }
    alert_rule_test:
      - { alertname: ShardgateQueueBacklog, eval_time: 4m }
      - alertname: ShardgateQueueBacklog
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, shard: a }
            exp_annotations:
              summary: Jobs of shard a wait 1m 30s for a worker.
      - { alertname: ShardgateQueueBacklog, eval_time: 9m }

  - name: errors go on, while a burst and tenants' mistakes are no alarm
    interval: 1m
    input_series:
      - { series: 'shardgate_reconciles_total{shard="a", result="error"}', values: 0+2x20 }
      - { series: 'shardgate_reconciles_total{shard="b", result="error"}', values: 0 50x20 }
      - { series: 'shardgate_reconciles_total{shard="b", result="retry"}', values: 0+9x20 }
    alert_rule_test:
      - { alertname: ShardgateReconcileErrors, eval_time: 14m }
      - alertname: ShardgateReconcileErrors
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: warning, shard: a }
            exp_annotations:
              summary: Reconciles of shard a keep failing.

  - name: watches fail
    interval: 1m
    input_series:
      - { series: 'shardgate_controller_failing_watches{shard="a"}', values: 2x7 0x3 }
      - { series: 'shardgate_controller_failing_watches{shard="b"}', values: 0x11 }
    alert_rule_test:
      - { alertname: ShardgateWatchesFailing, eval_time: 4m }
      - alertname: ShardgateWatchesFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, shard: a }
            exp_annotations:
              summary: The controller of shard a cannot start 2 of its watches.
      - { alertname: ShardgateWatchesFailing, eval_time: 9m }

  - name: an overlap is counted once for all replicas
    interval: 1m
    input_series:
      - { series: 'shardgate_objects{shard="a", state="overlap", pod="1"}', values: 2x12 0x3 }
      - { series: 'shardgate_objects{shard="a", state="overlap", pod="2"}', values: 2x12 0x3 }
      - { series: 'shardgate_objects{shard="b", state="owned"}', values: 9x20 }
      - { series: 'shardgate_objects{shard="b", state="overlap"}', values: 0x20 }
    alert_rule_test:
      - { alertname: ShardgateOverlap, eval_time: 9m }
      - alertname: ShardgateOverlap
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, shard: a }
            exp_annotations:
              summary: Shard a ties with another for 2 route object(s).
      - { alertname: ShardgateOverlap, eval_time: 14m }

  - name: unclaimed objects are reported within the grace period
    interval: 1m
    input_series:
      - { series: 'shardgate_objects{shard="a", state="unclaimed", pod="1"}', values: 0 3x2 0x3 }
      - { series: 'shardgate_objects{shard="a", state="unclaimed", pod="2"}', values: 0 3x2 0x3 }
      - { series: 'shardgate_objects{shard="b", state="owned"}', values: 9x20 }
      - { series: 'shardgate_objects{shard="b", state="unclaimed"}', values: 0x20 }
    alert_rule_test:
      - { alertname: ShardgateUnclaimed, eval_time: 1m }
      - alertname: ShardgateUnclaimed
        eval_time: 1m30s
        exp_alerts:
          - exp_labels: { severity: warning, shard: a }
            exp_annotations:
              summary: No shard selects 3 route object(s) that shard a sees.
      - { alertname: ShardgateUnclaimed, eval_time: 5m }

  - name: a handover is stuck
    interval: 1m
    input_series:
      - { series: 'shardgate_objects{shard="a", state="stuck", pod="1"}', values: 1x7 0x3 }
      - { series: 'shardgate_objects{shard="a", state="stuck", pod="2"}', values: 1x7 0x3 }
      - { series: 'shardgate_objects{shard="b", state="owned"}', values: 9x20 }
      - { series: 'shardgate_objects{shard="b", state="stuck"}', values: 0x20 }
    alert_rule_test:
      - { alertname: ShardgateHandoverStuck, eval_time: 4m }
      - alertname: ShardgateHandoverStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, shard: a }
            exp_annotations:
              summary: Shard a cannot hand over 1 route object(s).
      - { alertname: ShardgateHandoverStuck, eval_time: 9m }

  - name: a woken app never gets ready, across a change of leader
    interval: 1m
    input_series:
      - {
          series: 'shardgate_scaler_never_ready{shard="a", route_namespace="store", route_name="shop", pod="1"}',
          values: 1 1 stale,
        }
      - {
          series: 'shardgate_scaler_never_ready{shard="a", route_namespace="store", route_name="shop", pod="2"}',
          values: _ _ 1 1 stale,
        }
    alert_rule_test:
      - { alertname: ShardgateAppNeverReady, eval_time: 30s }
      - alertname: ShardgateAppNeverReady
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, shard: a, route_namespace: store, route_name: shop }
            exp_annotations:
              summary: store/shop has replicas, but no pod gets ready.
              description: If it is an Environment, its Ready condition names the workload that the others wait for.
      - { alertname: ShardgateAppNeverReady, eval_time: 5m }

  - name: replicas are contested
    interval: 1m
    input_series:
      - {
          series: 'shardgate_scaler_contested{shard="a", route_namespace="store", route_name="shop"}',
          values: 1x7 stale,
        }
    alert_rule_test:
      - { alertname: ShardgateReplicasContested, eval_time: 4m }
      - alertname: ShardgateReplicasContested
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, shard: a, route_namespace: store, route_name: shop }
            exp_annotations:
              summary: Someone else keeps resetting the replicas of store/shop.
      - { alertname: ShardgateReplicasContested, eval_time: 9m }

  - name: an interceptor is silent
    interval: 1m
    input_series:
      - { series: 'shardgate_scaler_interceptors{shard="a", state="silent"}', values: 1x7 0x3 }
      - { series: 'shardgate_scaler_interceptors{shard="b", state="reporting"}', values: 2x11 }
    alert_rule_test:
      - { alertname: ShardgateInterceptorSilent, eval_time: 4m }
      - alertname: ShardgateInterceptorSilent
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, shard: a }
            exp_annotations:
              summary: A scaler of shard a does not hear 1 interceptor(s), so nothing scales down.
      - { alertname: ShardgateInterceptorSilent, eval_time: 9m }

  - name: claims for slots stay unconfirmed, while a short wait is no alarm
    interval: 1m
    input_series:
      - { series: 'shardgate_overdue_interceptors{shard="a"}', values: 1x5 }
      - { series: 'shardgate_overdue_interceptors{shard="b"}', values: 0 0 0 1 0 0 }
    alert_rule_test:
      - { alertname: ShardgateSlotsStalled, eval_time: 0m }
      - alertname: ShardgateSlotsStalled
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, shard: a }
            exp_annotations:
              summary: An interceptor of shard a does not hear 1 other(s), so it holds all requests for apps with a limit per pod.

  - name: the whole interceptor is full, while one route's limit is no alarm
    interval: 1m
    input_series:
      - { series: 'shardgate_refusals_total{shard="a", reason="interceptor_full"}', values: 0+60x10 }
      - { series: 'shardgate_refusals_total{shard="b", reason="route_full"}', values: 0+60x10 }
    alert_rule_test:
      - { alertname: ShardgateInterceptorFull, eval_time: 4m }
      - alertname: ShardgateInterceptorFull
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, shard: a }
            exp_annotations:
              summary: Interceptors of shard a hold all the requests that they may, and refuse more.

  - name: one interceptor's memory budget is nearly used up
    interval: 1m
    input_series:
      - { series: 'shardgate_memory_used_bytes{shard="a", pod="1"}', values: 75x10 }
      - { series: 'shardgate_memory_budget_bytes{shard="a", pod="1"}', values: 100x10 }
      - { series: 'shardgate_memory_used_bytes{shard="b", pod="2"}', values: 75x10 }
      - { series: 'shardgate_memory_budget_bytes{shard="b", pod="2"}', values: 200x10 }
    alert_rule_test:
      - { alertname: ShardgateInterceptorMemoryFull, eval_time: 4m }
      - alertname: ShardgateInterceptorMemoryFull
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, shard: a }
            exp_annotations:
              summary: An interceptor of shard a has used 75% of its memory budget, and refuses requests from 75%.

  - name: an activity query has no data
    interval: 1m
    input_series:
      - { series: 'shardgate_scaler_activity_up{shard="a", query="traefik"}', values: 1 0x12 1x3 }
    alert_rule_test:
      - { alertname: ShardgateActivityMissing, eval_time: 5m }
      - alertname: ShardgateActivityMissing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, shard: a, query: traefik }
            exp_annotations:
              summary: Shard a gets no data from the query traefik, so its apps stay awake.
