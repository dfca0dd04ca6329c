{{- /* No role here covers Shards: whoever can write one can take any tenant's objects. */}}
{{- if .Values.aggregatedRoles }}
{{- $read := list "get" "list" "watch" }}
{{- $write := concat $read (list "create" "update" "patch" "delete" "deletecollection") }}
{{- range $role, $verbs := dict "admin" $write "edit" $write "view" $read }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shardgate-aggregate-to-{{ $role }}
  labels:
    {{- include "platform.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [http.keda.sh]
    resources: [httpscaledobjects, interceptorroutes]
    verbs: {{ toJson $verbs }}
  - apiGroups: [shardgate.dev]
    resources: [environments, trafficsplits]
    verbs: {{ toJson $verbs }}
{{- end }}
{{- end }}
