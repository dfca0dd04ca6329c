{{/*
The roles of whoever installs this release, for an administrator to apply beforehand:

  helm template … --set installer.serviceAccount=NAMESPACE/NAME --show-only templates/installer.yaml

Kubernetes lets no one grant a right that they lack, so the roles include the shard's own rules. That is far less
than `escalate` and `bind`, which would let the installer grant itself anything.
*/}}
{{- define "shard.installer.rule" -}}
- apiGroups: [{{ index . 0 | quote }}]
  resources: {{ index . 1 | splitList " " | toJson }}
  verbs: {{ index . 2 | splitList " " | toJson }}
  {{- with slice . 3 }}
  resourceNames: {{ first . | toJson }}
  {{- end }}
{{ end }}

{{/* Outside the release's namespace, only the release's own objects may be changed. Takes (list group resources names). */}}
{{- define "shard.installer.named" -}}
{{ include "shard.installer.rule" (list (index . 0) (index . 1) "create list watch") }}
{{ include "shard.installer.rule" (list (index . 0) (index . 1) "get patch delete" (index . 2)) }}
{{- end }}

{{- define "shard.rules.installer" -}}
{{- $shardRules := dict "served" list "system" list "own" list -}}
{{- $roles := dict "served" list "system" list -}}
{{- range $component := list "controller" "interceptor" "scaler" "hook" -}}
  {{- range $scope, $rules := include (printf "shard.rules.%s" $component) $ | fromYaml -}}
    {{- $_ := set $shardRules $scope (concat (get $shardRules $scope) ($rules | default list) | uniq) -}}
  {{- end -}}
  {{- $name := printf "%s-%s" (include "shard.prefix" $) $component -}}
  {{- $_ := set $roles "served" (append $roles.served $name) -}}
  {{- $_ := set $roles "system" (append $roles.system (print $name "-system")) -}}
{{- end -}}
{{- $_ := set $roles "system" (append $roles.system (print (include "shard.prefix" $) "-hook-delete-system")) -}}
{{- $rbac := "rbac.authorization.k8s.io" -}}
{{- $manage := "get list watch create patch delete" -}}
served:
  {{- include "shard.installer.named" (list $rbac (ternary "clusterroles clusterrolebindings" "roles rolebindings" (empty .Values.selector.namespaces)) $roles.served) | nindent 2 }}
  {{- toYaml $shardRules.served | nindent 2 }}
system:
  {{- include "shard.installer.named" (list $rbac "roles rolebindings" $roles.system) | nindent 2 }}
  {{- include "shard.installer.named" (list "shardgate.dev" "shards" (list (include "shard.name" .))) | nindent 2 }}
  {{- toYaml $shardRules.system | nindent 2 }}
own:
  {{- /* Optional kinds are granted even while they are off: turning one off has to delete it. */}}
  {{- range list
    (list "" "configmaps serviceaccounts services pods" $manage)
    (list "apps" "deployments" $manage)
    (list "autoscaling" "horizontalpodautoscalers" $manage)
    (list "batch" "jobs" $manage)
    (list "keda.sh" "scaledobjects" $manage)
    (list "monitoring.coreos.com" "servicemonitors" $manage)
    (list "networking.k8s.io" "networkpolicies" $manage)
    (list "policy" "poddisruptionbudgets" $manage)
    (list $rbac "roles rolebindings" $manage)
    (list "" "secrets" "get list create update delete")
    (list "" "pods/log" "get")
    (list "apps" "replicasets" "list")
  }}
  {{- include "shard.installer.rule" . | nindent 2 }}
  {{- end }}
  {{- toYaml $shardRules.own | nindent 2 }}
{{- end }}

{{- include "shard.init" . }}
{{- if trim .Values.installer.serviceAccount }}
{{- include "shard.rbac" (list . "installer") }}
{{- end }}
