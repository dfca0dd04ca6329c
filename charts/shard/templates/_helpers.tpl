{{/*
Completes and checks the values, so every template includes it first. Helm drops the defaults of a section that a
values file leaves empty, and this helper puts them back.
*/}}
{{- define "shard.init" -}}
{{- include "shard.applyDefaults" (list .Values (.Files.Get "files/defaults.json" | fromJson)) -}}
{{- include "shard.normalizeChoices" . -}}
{{- include "shard.checkDurations" . -}}
{{- include "shard.checkSelector" .Values.selector -}}
{{- end }}

{{/* Rewrites each value that is a choice in its canonical letter case, so that templates can compare it. */}}
{{- define "shard.normalizeChoices" -}}
{{- range $path, $words := .Files.Get "files/choices.json" | fromJson -}}
  {{- $section := $.Values -}}
  {{- range splitList "." $path | initial }}{{ $section = get $section . }}{{ end -}}
  {{- $key := splitList "." $path | last -}}
  {{- range $words -}}
    {{- if eq (lower .) (get $section $key | trim | lower) }}{{ $_ := set $section $key . }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* Refuses a duration without a unit. The schema lets it pass, because Helm would word its refusal as "maximum: got 30, want 0". */}}
{{- define "shard.checkDurations" -}}
{{- range $path := .Files.Get "files/durations.json" | fromJsonArray -}}
  {{- $value := $.Values -}}
  {{- range splitList "." $path }}{{ $value = get $value . }}{{ end -}}
  {{- $number := toJson $value | trimAll "\" " -}}
  {{- if and (regexMatch "^[0-9.]+$" $number) (ne $number "0") -}}
    {{- fail (printf "%s: %s has no unit; write a duration such as %ss or %sm" $path $number $number $number) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* Refuses a selector that is empty or has an empty part. It would match everything, and the roles would cover as much. */}}
{{- define "shard.checkSelector" -}}
{{- if not (or .all (omit . "all")) -}}
  {{- fail "selector: is empty; set namespaces, namespaceSelector, labels or annotations, or all: true to take the whole cluster" -}}
{{- end -}}
{{- range $part, $value := omit . "all" -}}
  {{- if or (empty $value) (and (kindIs "map" $value) (not (or $value.matchLabels $value.matchExpressions))) -}}
    {{- fail (printf "selector.%s: is empty, which would match everything; fill it in, or remove the key" $part) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* Sets each missing value to its default. Takes (list values defaults). */}}
{{- define "shard.applyDefaults" -}}
{{- $values := first . -}}
{{- range $key, $default := last . -}}
  {{- if or (not (hasKey $values $key)) (kindIs "invalid" (get $values $key)) -}}
    {{- $_ := set $values $key $default -}}
  {{- else if and (kindIs "map" $default) (kindIs "map" (get $values $key)) (not (has $key (list "resources" "podSecurityContext" "securityContext"))) -}}
    {{- include "shard.applyDefaults" (list (get $values $key) $default) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{- define "shard.name" -}}
{{- $name := .Values.shard.name | trim | default .Release.Name -}}
{{- if not (regexMatch "^[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?$" $name) -}}
{{- fail (printf "shard.name: %q cannot name a shard; set shard.name to at most 40 lower-case letters, digits and hyphens" $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{/* The start of the names of the release's objects. It has the shard's name, which is unique in a cluster. */}}
{{- define "shard.prefix" -}}
shardgate-{{ include "shard.name" . }}
{{- end }}

{{/* The component whose Deployment and ServiceAccount run another. Takes (list $ component). */}}
{{- define "shard.host" -}}
{{ ternary "interceptor" (last .) (and (eq (first .).Values.profile "compact") (has (last .) (list "controller" "scaler"))) }}
{{- end }}

{{- define "shard.proxyService" -}}
{{ .Values.interceptor.service.name | trim | default (printf "%s-proxy" (include "shard.prefix" .)) }}
{{- end }}

{{- define "shard.h2cPort" -}}
8082
{{- end }}

{{- define "shard.scalerService" -}}
{{ .Values.scaler.service.name | trim | default (printf "%s-scaler" (include "shard.prefix" .)) }}
{{- end }}

{{/* The labels that select a component's pods. Takes (list $ component), as do the two helpers below. */}}
{{- define "shard.selectorLabels" -}}
app.kubernetes.io/name: shardgate
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "shard.labels" -}}
{{- $ := first . -}}
{{- $standard := dict "app.kubernetes.io/version" $.Chart.AppVersion "app.kubernetes.io/managed-by" $.Release.Service -}}
{{- toYaml (merge (include "shard.selectorLabels" . | fromYaml) $standard $.Values.commonLabels) -}}
{{- end }}

{{/* The metadata of an object in the release's namespace that is named after its component. */}}
{{- define "shard.metadata" -}}
name: {{ include "shard.prefix" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "shard.labels" . | nindent 2 }}
{{- end }}

{{/* The services' config file. It leaves out the values that only shape pods, because any change to it restarts all three services. */}}
{{- define "shard.config" -}}
{{- $config := omit (deepCopy .Values) "image" "imagePullSecrets" "commonLabels" "podSecurityContext" "securityContext" "networkPolicy" "serviceMonitor" "hooks" "installer" "compact" "global" -}}
{{- range $component := list "controller" "interceptor" "scaler" -}}
  {{- $_ := set $config $component (omit (get $config $component) "replicas" "resources" "podDisruptionBudget" "podLabels" "podAnnotations" "serviceAccountAnnotations" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" "extraEnv" "extraVolumes" "extraVolumeMounts" "autoscaling") -}}
{{- end -}}
{{- $_ := set $config.shard "name" (include "shard.name" .) -}}
{{- toYaml $config -}}
{{- end }}

{{/* A Go duration in whole seconds. */}}
{{- define "shard.seconds" -}}
{{ toDate "2006-01-02Z07:00" "1970-01-01Z" | dateModify (toString . | nospace | lower) | unixEpoch }}
{{- end }}

{{- define "shard.int" -}}
{{ if kindIs "string" . }}{{ trim . | atoi }}{{ else }}{{ int . }}{{ end }}
{{- end }}

{{/* Not empty if only interceptors may reach port 8081. Besides them, only a gateway that mirrors needs it. */}}
{{- define "shard.mirrorPortClosed" -}}
{{- if and .Values.networkPolicy.enabled (empty .Values.networkPolicy.proxyFrom) (ne .Values.gateway.mirror "gateway") }}true{{ end }}
{{- end }}
