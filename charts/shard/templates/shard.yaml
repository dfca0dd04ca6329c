{{- include "shard.init" . }}
{{- $selector := .Values.selector }}
apiVersion: shardgate.dev/v1alpha1
kind: Shard
metadata:
  name: {{ include "shard.name" . | quote }}
  namespace: shardgate-system
  labels: {{- include "shard.labels" (list . "") | nindent 4 }}
  annotations:
    shardgate.dev/h2c-port: {{ include "shard.h2cPort" . | quote }}
    shardgate.dev/environments: "true"
    shardgate.dev/slots: "true"
    {{- if include "shard.mirrorPortClosed" . }}
    shardgate.dev/mirror-port-closed: "true"
    {{- end }}
    {{- if eq .Values.profile "compact" }}
    shardgate.dev/compact: "true"
    {{- end }}
spec:
  selector: {{- toYaml (ternary $selector (omit $selector "all") $selector.all) | nindent 4 }}
  priority: {{ include "shard.int" .Values.shard.priority }}
  {{- with trim .Values.shard.pool }}
  pool: {{ quote . }}
  {{- end }}
  {{- if .Values.shard.drain }}
  drain: true
  {{- end }}
  proxy:
    namespace: {{ .Release.Namespace | quote }}
    service: {{ include "shard.proxyService" . | quote }}
