{{- include "shard.init" . }}
{{- if eq .Values.profile "separate" }}
{{- $id := list . "controller" }}
{{- $workload := dict "root" . "component" "controller" "ports" (dict "admin" 9090) "graceSeconds" 30 "secrets" dict "env" dict }}
{{- include "shard.addRedisSecret" $workload }}
{{- include "shard.workload" $workload }}
---
apiVersion: v1
kind: Service
metadata: {{- include "shard.metadata" $id | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "shard.selectorLabels" $id | nindent 4 }}
  ports:
    - {name: admin, port: 9090, targetPort: admin, protocol: TCP}
    - {name: metrics, port: 2223, targetPort: metrics, protocol: TCP}
{{- end }}
