# Each alert has a case in test/component/monitoring/alerts.test.yaml and a runbook in docs/operations.md.
groups:
  - name: shardgate
    rules:
      - alert: ShardgateShardDead
        expr: max by (shard) (label_replace(max by (peer) (shardgate_dead_peers), "shard", "$1", "peer", "(.*)")) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Other shards see no controller of shard {{ $labels.shard }}, and take its objects where they can.

      # A shard is known by any of its pods, so this and the next two fire too when all pods of one kind are gone.
      - alert: ShardgateNoLeader
        expr: >-
          group by (shard) (shardgate_controller_leader or shardgate_scaler_leader or shardgate_served_routes)
          unless max by (shard) (shardgate_controller_leader) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No controller of shard {{ $labels.shard }} leads, so changes wait.

      - alert: ShardgateNoScalerLeader
        expr: >-
          group by (shard) (shardgate_controller_leader or shardgate_scaler_leader or shardgate_served_routes)
          unless max by (shard) (shardgate_scaler_leader) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No scaler of shard {{ $labels.shard }} leads, so replicas do not follow the load.

      - alert: ShardgateNoInterceptor
        expr: >-
          group by (shard) (shardgate_controller_leader or shardgate_scaler_leader)
          unless group by (shard) (shardgate_served_routes)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No interceptor of shard {{ $labels.shard }} runs, so its apps get no requests.

      - alert: ShardgateMetricsMissing
        expr: absent(shardgate_controller_leader)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Prometheus has no metrics of any shard's controller, so the other alerts may be blind.

      - alert: ShardgateRedisDown
        expr: min by (shard) (shardgate_redis_up) == 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: A controller of shard {{ $labels.shard }} cannot use Redis, so changes may wait.

      - alert: ShardgateRedisEvicts
        expr: max by (policy) (shardgate_redis_eviction_policy{policy!="noeviction"}) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Redis has the maxmemory-policy {{ $labels.policy }}, and may drop jobs and locks.

      - alert: ShardgateQueueBacklog
        expr: max by (shard) (shardgate_queue_oldest_job_age_seconds) > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Jobs of shard {{ $labels.shard }} wait {{ $value | humanizeDuration }} for a worker.

      - alert: ShardgateReconcileErrors
        expr: sum by (shard) (rate(shardgate_reconciles_total{result="error"}[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Reconciles of shard {{ $labels.shard }} keep failing.

      - alert: ShardgateWatchesFailing
        expr: max by (shard) (shardgate_controller_failing_watches) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The controller of shard {{ $labels.shard }} cannot start {{ $value }} of its watches.

      - alert: ShardgateOverlap
        expr: max by (shard) (shardgate_objects{state="overlap"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Shard {{ $labels.shard }} ties with another for {{ $value }} route object(s).

      # It should fire within handover.gracePeriod, while the objects are still served.
      - alert: ShardgateUnclaimed
        expr: max by (shard) (shardgate_objects{state="unclaimed"}) > 0
        for: 30s
        labels: { severity: warning }
        annotations:
          summary: No shard selects {{ $value }} route object(s) that shard {{ $labels.shard }} sees.

      - alert: ShardgateHandoverStuck
        expr: max by (shard) (shardgate_objects{state="stuck"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Shard {{ $labels.shard }} cannot hand over {{ $value }} route object(s).

      - alert: ShardgateAppNeverReady
        expr: max by (shard, route_namespace, route_name) (shardgate_scaler_never_ready) == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.route_namespace }}/{{ $labels.route_name }} has replicas, but no pod gets ready."
          description: If it is an Environment, its Ready condition names the workload that the others wait for.

      - alert: ShardgateReplicasContested
        expr: max by (shard, route_namespace, route_name) (shardgate_scaler_contested) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Someone else keeps resetting the replicas of {{ $labels.route_namespace }}/{{ $labels.route_name }}.

      - alert: ShardgateActivityMissing
        expr: min by (shard, query) (shardgate_scaler_activity_up) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Shard {{ $labels.shard }} gets no data from the query {{ $labels.query }}, so its apps stay awake.

      - alert: ShardgateInterceptorSilent
        expr: max by (shard) (shardgate_scaler_interceptors{state="silent"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A scaler of shard {{ $labels.shard }} does not hear {{ $value }} interceptor(s), so nothing scales down.

      - alert: ShardgateSlotsStalled
        expr: max by (shard) (shardgate_overdue_interceptors) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: An interceptor of shard {{ $labels.shard }} does not hear {{ $value }} other(s), so it holds all requests for apps with a limit per pod.

      - alert: ShardgateInterceptorFull
        expr: sum by (shard) (rate(shardgate_refusals_total{reason="interceptor_full"}[2m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Interceptors of shard {{ $labels.shard }} hold all the requests that they may, and refuse more.

      - alert: ShardgateInterceptorMemoryFull
        expr: max by (shard) (shardgate_memory_used_bytes / shardgate_memory_budget_bytes) > 0.7
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: An interceptor of shard {{ $labels.shard }} has used {{ $value | humanizePercentage }} of its memory budget, and refuses requests from 75%.
