{{- define "shard.rules.interceptor" -}}
served:
  {{- include "shard.rules.selection" (list . "interceptor") | nindent 2 }}
  - apiGroups: [shardgate.dev]
    resources: [trafficsplits]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services, configmaps]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
system:
  - apiGroups: [shardgate.dev]
    resources: [shards]
    verbs: [list, watch]
own:
  {{- include "shard.rules.namespaceGrants" . | nindent 2 }}
  {{- /* An interceptor finds the others, to share slots and to copy which apps have left the shard. */}}
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
{{- end }}

{{- include "shard.init" . }}
{{- include "shard.rbac" (list . "interceptor") }}
