{{/*
A component's roles and bindings. Takes (list $ component), and reads the rules from the template
"shard.rules.<component>", a map with any of these keys:

  served   in each namespace of selector.namespaces, or cluster-wide if there is no such list
  system   in shardgate-system
  own      in the release's namespace
*/}}
{{- define "shard.rbac" -}}
{{- $ := first . -}}
{{- $component := last . -}}
{{- $rules := include (printf "shard.rules.%s" $component) $ | fromYaml -}}
{{- with $rules.Error }}{{ fail . }}{{ end -}}
{{- $role := dict "root" $ "component" $component -}}
{{- range $namespace := include "shard.namespaces" $ | fromJsonArray | default (list "") }}
{{ include "shard.role" (merge (dict "namespace" $namespace "suffix" "" "rules" $rules.served) $role) }}
{{- end }}
{{ include "shard.role" (merge (dict "namespace" "shardgate-system" "suffix" "-system" "rules" $rules.system) $role) }}
{{ include "shard.role" (merge (dict "namespace" $.Release.Namespace "suffix" "-own" "rules" $rules.own) $role) }}
{{- end }}

{{- define "shard.role" -}}
{{- if .rules -}}
{{- $account := printf "%s-%s" (include "shard.prefix" .root) (.account | default .component) -}}
{{- $holder := printf "%s-%s" (include "shard.prefix" .root) (include "shard.host" (list .root (.account | default .component))) -}}
{{- $subject := ternary (trim .root.Values.installer.serviceAccount | splitList "/") (list .root.Release.Namespace $holder) (eq .component "installer") -}}
{{- $kind := ternary "ClusterRole" "Role" (eq .namespace "") -}}
{{- $metadata := dict "name" (print $account .suffix) "labels" (include "shard.labels" (list .root .component) | fromYaml) -}}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end -}}
{{- with .hookEvents }}{{ $_ := set $metadata "annotations" (include "shard.hookSupport" . | fromYaml) }}{{ end -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ last $subject | quote }}, namespace: {{ first $subject | quote }}}
{{- end -}}
{{- end }}

{{/* selector.namespaces as a JSON list, trimmed and in lower case as the services read it. */}}
{{- define "shard.namespaces" -}}
{{- $names := list -}}
{{- range .Values.selector.namespaces }}{{ $names = append $names (toString . | trim | lower) }}{{ end -}}
{{- $names | uniq | sortAlpha | toJson -}}
{{- end }}

{{/*
Refuses listed namespaces that do not exist, since their Roles could not be created. Every lookup is empty when Helm
renders without a cluster, and a list of Shards never is otherwise.
*/}}
{{- define "shard.checkNamespaces" -}}
{{- $missing := list -}}
{{- if and .Values.selector.namespaces (.Capabilities.APIVersions.Has "shardgate.dev/v1alpha1/Shard") (lookup "shardgate.dev/v1alpha1" "Shard" "shardgate-system" "") -}}
  {{- range include "shard.namespaces" . | fromJsonArray -}}
    {{- /* Helm's --create-namespace creates the release's own namespace only after rendering. */ -}}
    {{- if not (or (eq . $.Release.Namespace) (lookup "v1" "Namespace" "" .)) }}{{ $missing = append $missing . }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- with $missing -}}
  {{- fail (printf "selector.namespaces: there is no namespace %s; create it first, or remove it from the list" (join ", " .)) -}}
{{- end -}}
{{- end }}

{{/* The rules that let a service find its shard's route objects and Environments. Takes (list $ component). */}}
{{- define "shard.rules.selection" -}}
{{- $selector := (first .).Values.selector -}}
- apiGroups: [http.keda.sh]
  resources: [httpscaledobjects, interceptorroutes]
  verbs: [list, watch]
- apiGroups: [shardgate.dev]
  resources: [environments]
  verbs: [list, watch]
{{- if or $selector.namespaceSelector (eq (last .) "controller") }}
- apiGroups: [""]
  resources: [namespaces]
  {{- /* A Role can grant get on its own Namespace, and no more. */}}
  verbs: {{ if $selector.namespaces }}[get]{{ else }}[list, watch]{{ end }}
{{- end }}
{{- end }}

{{/* The rules for reading namespace grants, which tell a service of namespaces that have left the namespaceSelector and still drain. */}}
{{- define "shard.rules.namespaceGrants" -}}
{{- if .Values.selector.namespaceSelector -}}
{{- if .Values.gateway.parentRefs -}}
- apiGroups: [gateway.networking.k8s.io]
  resources: [referencegrants]
{{- else -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
{{- end }}
  verbs: [list, watch]
{{- end }}
{{- end }}
