{{- include "shard.init" . }}
{{- $id := list . "scaler" }}
{{- $separate := eq .Values.profile "separate" }}
{{- if $separate }}
{{- include "shard.workload" (dict "root" . "component" "scaler" "ports" (dict "grpc" 9090 "admin" 9091) "graceSeconds" 30) }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "shard.scalerService" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "shard.labels" $id | nindent 4 }}
spec:
  selector: {{- include "shard.selectorLabels" (list . (include "shard.host" $id)) | nindent 4 }}
  ports:
    - {name: grpc, port: 9090, targetPort: grpc, protocol: TCP, appProtocol: kubernetes.io/h2c}
    {{- /* A compact pod is scraped through the interceptor's Service, and a second target would double its series. */}}
    {{- if $separate }}
    - {name: metrics, port: 2223, targetPort: metrics, protocol: TCP}
    {{- end }}
