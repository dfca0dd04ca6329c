{{/*
Helm removes a release's proxy and Roles at once, so these Jobs first wait until the objects that leave have moved.
Their ServiceAccount, ConfigMap and roles are hooks too, because the ConfigMap must have the new values and because
Argo CD runs pre-upgrade hooks before a first sync.
The Job before an uninstall has its own set of them, because Argo CD 3.3.0 to 3.3.4 overlook a pre-delete hook that
lists other phases too.
The Job before an install only checks the values, which the services do more thoroughly than a JSON Schema can.
*/}}
{{- define "shard.hookSupport" -}}
helm.sh/hook: {{ . }}
helm.sh/hook-weight: "-1"
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- include "shard.init" . }}
{{- if .Values.hooks.enabled }}
{{- $id := list . "hook" }}
{{- $prefix := include "shard.prefix" . }}
{{- range $name, $events := dict "hook" "pre-install,pre-upgrade,pre-rollback" "hook-delete" "pre-delete" }}
{{- range $kind := list "ServiceAccount" "ConfigMap" }}
---
apiVersion: v1
kind: {{ $kind }}
metadata:
  name: {{ $prefix }}-{{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "shard.labels" $id | nindent 4 }}
  annotations: {{- include "shard.hookSupport" $events | nindent 4 }}
{{- if eq $kind "ConfigMap" }}
data:
  config.yaml: |
    {{- include "shard.config" $ | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
{{- range $command, $events := dict "install" "pre-install" "upgrade" "pre-upgrade,pre-rollback" "delete" "pre-delete" }}
{{- $support := print $prefix (ternary "-hook-delete" "-hook" (eq $command "delete")) }}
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
      serviceAccountName: {{ $support }}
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
          configMap: {name: {{ $support }}}
{{- end }}
{{- end }}
