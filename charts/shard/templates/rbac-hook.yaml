{{- define "shard.rules.hook" -}}
system:
  - apiGroups: [shardgate.dev]
    resources: [shards]
    resourceNames: [{{ include "shard.name" . | quote }}]
    verbs: [get, patch]
{{- end }}

{{- include "shard.init" . }}
{{- if .Values.hooks.enabled }}
{{- $role := dict "root" . "component" "hook" "namespace" "shardgate-system" "suffix" "-system" "rules" (include "shard.rules.hook" . | fromYaml).system }}
{{- range $account, $events := dict "hook" "pre-upgrade,pre-rollback" "hook-delete" "pre-delete" }}
{{ include "shard.role" (merge (dict "account" $account "hookEvents" $events) $role) }}
{{- end }}
{{- end }}
