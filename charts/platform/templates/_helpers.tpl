{{- define "platform.labels" -}}
app.kubernetes.io/part-of: shardgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Annotations that keep Helm and Argo CD from deleting an object, because the tenants' objects would go with it. */}}
{{- define "platform.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Delete=false,Prune=false
{{- end }}
