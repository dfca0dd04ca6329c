{{- define "shard.rules.controller" -}}
served:
  {{- include "shard.rules.selection" (list . "controller") | nindent 2 }}
  - apiGroups: [http.keda.sh]
    resources: [httpscaledobjects, interceptorroutes]
    verbs: [get, patch]
  - apiGroups: [http.keda.sh]
    resources: [httpscaledobjects/status, interceptorroutes/status]
    verbs: [patch]
  - apiGroups: [shardgate.dev]
    resources: [trafficsplits]
    verbs: [list, watch]
  - apiGroups: [shardgate.dev]
    resources: [environments, environments/status, trafficsplits/status]
    verbs: [patch]
  {{- if .Values.gateway.parentRefs }}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
  {{- if .Values.frontServices.enabled }}
  # The platform chart's admission policy confines these writes to front slices.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch, create, patch, delete]
  {{- end }}
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
  {{- if eq (.Values.scaling.mode | trim | lower) "keda" }}
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  {{- else }}
    # The controller removes the ScaledObjects that KEDA mode or the add-on has left behind.
    verbs: [list, watch, patch, delete]
  {{- end }}
  - apiGroups: [apps]
    resources: [deployments/scale, statefulsets/scale]
    verbs: [get]
  {{- range .Values.scaling.extraWorkloads }}
  - apiGroups: [{{ .apiGroup | quote }}]
    resources: [{{ printf "%s/scale" .resource | quote }}]
    verbs: [get]
  {{- end }}
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
system:
  - apiGroups: [shardgate.dev]
    resources: [shards]
    verbs: [list, watch]
  - apiGroups: [shardgate.dev]
    resources: [shards/status]
    resourceNames: [{{ include "shard.name" . | quote }}]
    verbs: [patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "shard.prefix" . }}-controller]
    verbs: [patch]
own:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  {{- if .Values.gateway.parentRefs }}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [referencegrants]
    verbs: [get, list, watch, create, patch, delete]
  {{- else if .Values.selector.namespaceSelector }}
  # Without ReferenceGrants, each namespace grant is a Lease.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
{{- end }}

{{- include "shard.init" . }}
{{- include "shard.checkNamespaces" . }}
{{- include "shard.rbac" (list . "controller") }}
