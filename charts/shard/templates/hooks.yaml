{{/*
Helm removes a release's proxy and Roles at once, so these Jobs first wait until the objects that leave have moved.
Their ServiceAccount, ConfigMap and roles are hooks too, because the ConfigMap must have the new values and because
Argo CD runs pre-upgrade hooks before a first sync.
The Job before an install only checks the values, which the services do more thoroughly than a JSON Schema can.
*/}}
{{- define "shard.hookSupport" -}}
helm.sh/hook: {{ . }}pre-upgrade,pre-rollback,pre-delete
helm.sh/hook-weight: "-1"
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- include "shard.init" . }}
{{- if .Values.hooks.enabled }}
{{- $id := list . "hook" }}
{{- $prefix := include "shard.prefix" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "shard.metadata" $id | nindent 2 }}
  annotations: {{- include "shard.hookSupport" "pre-install," | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "shard.metadata" $id | nindent 2 }}
  annotations: {{- include "shard.hookSupport" "pre-install," | nindent 4 }}
data:
  config.yaml: |
    {{- include "shard.config" . | nindent 4 }}
{{- range $command, $events := dict "install" "pre-install" "upgrade" "pre-upgrade,pre-rollback" "delete" "pre-delete" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $prefix }}-pre-{{ $command }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "shard.labels" $id | nindent 4 }}
  annotations:
    helm.sh/hook: {{ $events }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {{- include "shard.hookPodLabels" $id | nindent 8 }}
      {{- with $.Values.hooks.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "shard.podBasics" (list $ $.Values.controller) | nindent 6 }}
      serviceAccountName: {{ $prefix }}-hook
      restartPolicy: Never
      containers:
        - name: hook
          {{- include "shard.containerBasics" (list $ $.Values.controller) | nindent 10 }}
          args: [{{ if eq $command "install" }}validate{{ else }}hook, {{ $command }}{{ end }}, --config, /etc/shardgate/config/config.yaml]
          env: {{- include "shard.identityEnv" $ | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/shardgate/config, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ $prefix }}-hook}
{{- end }}
{{- end }}
