{{- /* The CRDs are templates, because Helm never upgrades those in a chart's crds/ folder. */}}
{{- range $path, $_ := .Files.Glob "files/crds/*" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if ternary $.Values.crds.routeObjects $.Values.crds.shardgate (eq $crd.spec.group "http.keda.sh") }}
---
{{ toYaml (merge $crd (dict "metadata" (dict "labels" (include "platform.labels" $ | fromYaml) "annotations" (include "platform.keep" $ | fromYaml)))) }}
{{- end }}
{{- end }}
