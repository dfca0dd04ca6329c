{{/* An ingress rule. Takes (list ports peers); no peers admits all. */}}
{{- define "shard.admit" -}}
- ports:
    {{- range first . }}
    - {port: {{ . }}, protocol: TCP}
    {{- end }}
  {{- with last . }}
  from: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- include "shard.init" . }}
{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $release := list (dict "podSelector" (dict "matchLabels" (include "shard.selectorLabels" (list . "") | fromYaml))) }}
{{- $interceptors := list (dict "namespaceSelector" $policy.shardNamespaces "podSelector" (dict "matchLabels" (dict "app.kubernetes.io/name" "shardgate" "app.kubernetes.io/component" "interceptor"))) }}
{{- $compact := eq .Values.profile "compact" }}
{{- range $component := ternary (list "interceptor") (list "controller" "interceptor" "scaler") $compact }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "shard.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "shard.selectorLabels" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{- toYaml $release | nindent 8 }}
    {{- include "shard.admit" (list (list 2223) $policy.metricsFrom) | nindent 4 }}
    {{- if eq $component "interceptor" }}
    {{- $mirrorPort := ternary (list 8081) list (empty (include "shard.mirrorPortClosed" $)) }}
    {{- include "shard.admit" (list (concat (list 8080 8443) $mirrorPort) $policy.proxyFrom) | nindent 4 }}
    {{- /* A tenant can copy an interceptor's pod labels, so peers may relay past proxyFrom only from named namespaces. */}}
    {{- include "shard.admit" (list (ternary (list 8081 8083) (list 8080 8443 8081 8083) (empty $policy.shardNamespaces)) $interceptors) | nindent 4 }}
    {{- if $.Values.frontServices.enabled }}
    - ports:
        - {port: 20000, endPort: 29999, protocol: TCP}
      {{- with $policy.frontFrom }}
      from: {{- toYaml (concat . (ternary list $interceptors (empty $policy.shardNamespaces))) | nindent 8 }}
      {{- end }}
    {{- end }}
    {{- end }}
    {{- if or $compact (eq $component "scaler") }}
    {{- include "shard.admit" (list (list (ternary 9092 9090 $compact)) $policy.scalerFrom) | nindent 4 }}
    {{- with $policy.reportsFrom }}
    {{- include "shard.admit" (list (list 9091) .) | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
