{{- define "shard.rules.scaler" -}}
served:
  {{- include "shard.rules.selection" (list . "scaler") | nindent 2 }}
  - apiGroups: [http.keda.sh]
    resources: [httpscaledobjects, interceptorroutes]
    verbs: [get]
  - apiGroups: [http.keda.sh]
    resources: [httpscaledobjects/status, interceptorroutes/status]
    verbs: [patch]
  - apiGroups: [shardgate.dev]
    resources: [environments/status]
    verbs: [patch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # An app that a route or Service reaches past the interceptors must not sleep.
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, grpcroutes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [apps]
    resources: [deployments/scale, statefulsets/scale]
    verbs: [get, patch]
  {{- range .Values.scaling.extraWorkloads }}
  - apiGroups: [{{ quote .apiGroup }}]
    resources: [{{ .resource }}/scale]
    verbs: [get, patch]
  {{- end }}
  {{- if .Values.scaling.chooseVictims }}
  # The platform chart's admission policy confines this to the deletion cost.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  {{- end }}
system:
  - apiGroups: [shardgate.dev]
    resources: [shards]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
own:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "shard.prefix" . }}-scaler]
    verbs: [list, watch, patch]
  {{- include "shard.rules.namespaceGrants" . | nindent 2 }}
{{- end }}

{{- include "shard.init" . }}
{{- include "shard.rbac" (list . "scaler") }}
