# Uninstalling the chart leaves the CRDs, and so every tenant's objects, in place.
crds:
  # Shard and TrafficSplit.
  shardgate: true
  # HTTPScaledObject and InterceptorRoute. Turn this off where the KEDA HTTP add-on's CRDs are installed.
  routeObjects: true

# Let those with the built-in admin, edit and view roles use route objects and TrafficSplits.
aggregatedRoles: true

# Confine the shards that have frontServices.enabled to their own EndpointSlices, and those that have
# scaling.chooseVictims to the deletion cost of Pods.
admissionPolicy: true

# A Gateway in shardgate-system, for the shards' gateway.parentRefs.
gateway:
  enabled: false
  name: shared
  className: ""
  annotations: {}
  listeners:
    - name: http
      protocol: HTTP
      port: 80
      allowedRoutes:
        namespaces: { from: All }

# One Redis without persistence, at redis://shardgate-redis.shardgate-system.svc:6379.
# Shards rebuild their queues when it restarts.
redis:
  enabled: false
  image: docker.io/library/redis:8.8.0
  imagePullSecrets: []
  # A Secret in shardgate-system whose key `password` clients must give.
  existingSecret: ""
  # Keep this below the memory limit.
  maxMemory: 192mb
  resources:
    requests: { cpu: 50m, memory: 64Mi }
    limits: { memory: 256Mi }
  # On OpenShift, set runAsUser to null.
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 999
    seccompProfile: { type: RuntimeDefault }
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  # The peers that may connect. Tenants can label their own pods, so narrow this to your shards' namespaces.
  # An empty list creates no NetworkPolicy.
  allowFrom:
    - namespaceSelector: {}
      podSelector:
        matchLabels: { app.kubernetes.io/name: shardgate, app.kubernetes.io/component: controller }
    - namespaceSelector: {}
      podSelector:
        matchLabels: { app.kubernetes.io/name: shardgate, shardgate.dev/compact: "true" }

monitoring:
  # A ConfigMap with the Grafana dashboards, for the sidecar of Grafana's chart.
  dashboards:
    enabled: false
    # Empty means shardgate-system. Unless told otherwise, the sidecar looks only in Grafana's own namespace.
    namespace: ""
    labels: { grafana_dashboard: "1" }
    annotations: {}
  # A PrometheusRule with the alerts of all shards, for the Prometheus Operator.
  alerts:
    enabled: false
    namespace: ""
    # What your Prometheus's ruleSelector asks for, such as {release: kube-prometheus-stack}.
    labels: {}
    # Added to every alert, for routing.
    alertLabels: {}
    # Names of alerts to leave out.
    disabled: []
    # Where your copy of docs/operations.md is published. Each alert's runbook_url is then its section there.
    runbookUrl: ""
