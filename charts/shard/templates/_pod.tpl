{{/* The fields that all of the release's pods share. Takes (list $ podValues). */}}
{{- define "shard.podBasics" -}}
{{- $ := first . -}}
enableServiceLinks: false
securityContext: {{- toYaml $.Values.podSecurityContext | nindent 2 }}
{{- with $.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key, $value := pick (last .) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ toYaml (dict $key $value) }}
{{- end }}
{{- end }}
{{- end }}

{{/* The fields that all of the release's containers share. Takes (list $ podValues). */}}
{{- define "shard.containerBasics" -}}
{{- $ := first . -}}
{{- with $.Values.image -}}
image: {{ ternary (printf "%s@%s" .repository .digest) (printf "%s:%s" .repository (.tag | default $.Chart.AppVersion)) (ne .digest "") | nospace | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
securityContext: {{- toYaml $.Values.securityContext | nindent 2 }}
resources: {{- toYaml (last .).resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- define "shard.identityEnv" -}}
- name: POD_NAME
  valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}
- name: POD_NAMESPACE
  valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}
{{- end }}

{{/*
A service's ServiceAccount, Deployment and PodDisruptionBudget. Takes a dict of root, component, ports (name to
number), graceSeconds, and optionally command, pod (values in place of the component's), autoscaled, env (name to a value or a valueFrom) and secrets (mount path to Secret name).
*/}}
{{- define "shard.workload" -}}
{{- $ctx := . -}}
{{- $ := .root -}}
{{- $id := list $ .component -}}
{{- $pod := .pod | default (get $.Values .component) -}}
{{- $name := printf "%s-%s" (include "shard.prefix" $) .component -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "shard.metadata" $id | nindent 2 }}
  {{- with $pod.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "shard.metadata" $id | nindent 2 }}
spec:
  {{- if not .autoscaled }}
  replicas: {{ include "shard.int" $pod.replicas }}
  {{- end }}
  revisionHistoryLimit: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {{- include "shard.selectorLabels" $id | nindent 6 }}
  template:
    metadata:
      labels: {{- toYaml (merge (include "shard.selectorLabels" $id | fromYaml) (dict "shardgate.dev/shard" (include "shard.name" $)) $pod.podLabels $.Values.commonLabels) | nindent 8 }}
      annotations: {{- toYaml (merge (dict "checksum/config" (include "shard.config" $ | sha256sum)) $pod.podAnnotations) | nindent 8 }}
    spec:
      {{- include "shard.podBasics" (list $ $pod) | nindent 6 }}
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: {{ .graceSeconds }}
      topologySpreadConstraints:
        {{- with $pod.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "shard.selectorLabels" $id | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: {{ .component }}
          {{- include "shard.containerBasics" (list $ $pod) | nindent 10 }}
          args: [{{ .command | default .component }}, --config, /etc/shardgate/config/config.yaml]
          env:
            {{- include "shard.identityEnv" $ | nindent 12 }}
            {{- /* These defaults save memory: the services gain nothing from a larger young generation or more malloc arenas. */}}
            {{- $env := merge (dict) (.env | default dict) (dict "NODE_OPTIONS" "--max-semi-space-size=2" "MALLOC_ARENA_MAX" "1") }}
            {{- range $pod.extraEnv }}{{ $_ := unset $env .name }}{{ end }}
            {{- range $variable, $value := $env }}
            - {name: {{ $variable }}, {{ if kindIs "map" $value }}valueFrom: {{ toJson $value }}{{ else }}value: {{ quote $value }}{{ end }}}
            {{- end }}
            {{- with $pod.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            {{- range $port, $number := merge (dict "metrics" 2223) .ports }}
            - {name: {{ $port }}, containerPort: {{ $number }}, protocol: TCP}
            {{- end }}
          startupProbe:
            httpGet: {path: /livez, port: admin}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: config, mountPath: /etc/shardgate/config, readOnly: true}
            {{- range $index, $path := keys (.secrets | default dict) | sortAlpha }}
            - {name: secret-{{ $index }}, mountPath: {{ quote $path }}, readOnly: true}
            {{- end }}
            {{- with $pod.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "shard.prefix" $ }}-config}
        {{- range $index, $path := keys (.secrets | default dict) | sortAlpha }}
        - name: secret-{{ $index }}
          secret: {secretName: {{ get $ctx.secrets $path | quote }}}
        {{- end }}
        {{- with $pod.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- if $pod.podDisruptionBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "shard.metadata" $id | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "shard.selectorLabels" $id | nindent 6 }}
{{- end }}
{{- end }}

{{/*
The values of a compact shard's pods, as YAML. They are the interceptor's, with the size from `compact`, and with what the
other two components add to their pods. Where a name or mount path is given twice, the interceptor's wins.
*/}}
{{- define "shard.compactPod" -}}
{{- $pod := deepCopy .Values.interceptor -}}
{{- range $key, $value := .Values.compact }}{{ $_ := set $pod $key $value }}{{ end -}}
{{- range $other := list .Values.controller .Values.scaler -}}
  {{- range list "podLabels" "podAnnotations" "serviceAccountAnnotations" -}}
    {{- $_ := set $pod . (merge (get $pod .) (get $other .)) -}}
  {{- end -}}
  {{- range $key, $id := dict "extraEnv" "name" "extraVolumes" "name" "extraVolumeMounts" "mountPath" -}}
    {{- $taken := list -}}
    {{- range get $pod $key }}{{ $taken = append $taken (get . $id) }}{{ end -}}
    {{- range get $other $key -}}
      {{- if not (has (get . $id) $taken) }}{{ $_ := set $pod $key (append (get $pod $key) .) }}{{ end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $_ := set $pod.podLabels "shardgate.dev/compact" "true" -}}
{{- toYaml $pod -}}
{{- end }}

{{/* Adds the Redis Secret to the arguments of "shard.workload". Takes that dict, which must have env and secrets. */}}
{{- define "shard.addRedisSecret" -}}
{{- with trim .root.Values.redis.existingSecret -}}
  {{- $_ := set $.secrets "/etc/shardgate/redis" . -}}
  {{- $_ := set $.env "REDIS_SECRET_DIR" "/etc/shardgate/redis" -}}
{{- end -}}
{{- end }}

{{/* The labels of a pod that Helm runs as a hook. Takes (list $ component). The selector labels override hooks.podLabels, because NetworkPolicies rely on them. */}}
{{- define "shard.hookPodLabels" -}}
{{- toYaml (merge (include "shard.selectorLabels" . | fromYaml) (first .).Values.hooks.podLabels (include "shard.labels" . | fromYaml)) -}}
{{- end }}
