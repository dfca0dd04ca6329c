{{- include "shard.init" . }}
{{- $id := list . "interceptor" }}
{{- $values := .Values.interceptor }}
{{- $ports := dict "http" 8080 "mirror" 8081 "slots" 8083 "admin" 9090 }}
{{- $secrets := dict }}
{{- if $values.tls.enabled }}
  {{- $_ := set $ports "https" 8443 }}
  {{- range $values.tls.secrets }}
    {{- $_ := set $secrets (printf "%s/%s" (trim $values.tls.directory) (trim .) | clean) (trim .) }}
  {{- end }}
{{- end }}
{{- /* The grace period covers the interceptor's shutdown delay and its drain. A drain without a limit gets an hour. */}}
{{- $drain := ternary "1h" $values.shutdown.drainTimeout (not (regexMatch "[1-9]" (toString $values.shutdown.drainTimeout))) }}
{{- $delay := max (include "shard.seconds" $values.shutdown.delay) (include "shard.seconds" $values.shutdown.maxDelay) }}
{{- $grace := add 5 $delay (include "shard.seconds" $drain) }}
{{- /* V8's heap gets 75% of the memory limit instead of Node's 50%, because all the memory that requests may use can be in the heap. */}}
{{- $env := dict "NODE_OPTIONS" "--max-semi-space-size=2 --max-old-space-size-percentage=75" }}
{{- $_ := set $env "MEMORY_LIMIT" (dict "resourceFieldRef" (dict "resource" "limits.memory" "divisor" "1")) }}
{{- $workload := dict "root" . "env" $env "component" "interceptor" "ports" $ports "graceSeconds" $grace "secrets" $secrets "autoscaled" $values.autoscaling.enabled }}
{{- /* A compact shard keeps this Deployment and its ServiceAccount, so that a change of profile is a rolling update of the proxy. */}}
{{- if eq .Values.profile "compact" }}
  {{- $_ := set $workload "command" "compact" }}
  {{- $_ := set $workload "pod" (include "shard.compactPod" . | fromYaml) }}
  {{- $_ := merge $ports (dict "reports" 9091 "grpc" 9092) }}
  {{- include "shard.addRedisSecret" $workload }}
{{- end }}
{{- include "shard.workload" $workload }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "shard.proxyService" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "shard.labels" $id | nindent 4 }}
  {{- with $values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "shard.selectorLabels" $id | nindent 4 }}
  ports:
    {{- /* A Service that has the add-on's name also has its port names, because routes may use them and renaming a port drops connections. */}}
    {{- $addOn := eq (include "shard.proxyService" .) "keda-add-ons-http-interceptor-proxy" }}
    - {name: {{ ternary "proxy" "http" $addOn }}, port: 8080, targetPort: http, protocol: TCP{{ if $values.service.h2c }}, appProtocol: kubernetes.io/h2c{{ end }}}
    - {name: mirror, port: 8081, targetPort: mirror, protocol: TCP}
    {{- /* This port leads to the same listener as 8080. It exists because a gateway picks one protocol for each port: gRPC needs HTTP/2, and WebSockets HTTP/1.1. */}}
    - {name: h2c, port: {{ include "shard.h2cPort" . }}, targetPort: http, protocol: TCP, appProtocol: kubernetes.io/h2c}
    - {name: slots, port: 8083, targetPort: slots, protocol: TCP}
    {{- if $values.tls.enabled }}
    - {name: {{ ternary "proxy-tls" "https" $addOn }}, port: 8443, targetPort: https, protocol: TCP}
    {{- end }}
---
# The shard's services find every interceptor pod, ready or not, in this Service's EndpointSlices.
apiVersion: v1
kind: Service
metadata: {{- include "shard.metadata" $id | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "shard.selectorLabels" $id | nindent 4 }}
  ports:
    - {name: admin, port: 9090, targetPort: admin, protocol: TCP}
    - {name: slots, port: 8083, targetPort: slots, protocol: TCP}
    - {name: metrics, port: 2223, targetPort: metrics, protocol: TCP}
