{{- define "platform.redisSelector" -}}
app.kubernetes.io/name: shardgate-redis
{{- end }}

{{- define "platform.redisMetadata" -}}
name: shardgate-redis
namespace: shardgate-system
labels:
  {{- include "platform.labels" . | nindent 2 }}
  {{- include "platform.redisSelector" . | nindent 2 }}
{{- end }}

{{- with .Values.redis }}
{{- if .enabled }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "platform.redisMetadata" $ | nindent 2 }}
spec:
  replicas: 1
  # Two servers behind the Service, even for a moment, would give out the same lock twice.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "platform.redisSelector" $ | nindent 6 }}
  template:
    metadata:
      labels: {{- toYaml (merge (include "platform.redisSelector" $ | fromYaml) (.podLabels | default dict)) | nindent 8 }}
      {{- with .podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{- toYaml .podSecurityContext | nindent 8 }}
      {{- range $key, $value := pick . "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- if $value }}
      {{- toYaml (dict $key $value) | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: redis
          image: {{ quote .image }}
          command: [redis-server]
          args:
            {{- range list "--save" "" "--protected-mode" "no" "--maxmemory" .maxMemory "--maxmemory-policy" "noeviction" }}
            - {{ quote . }}
            {{- end }}
            {{- with .existingSecret }}
            - --requirepass
            - $(PASSWORD)
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: password}
            {{- end }}
          ports:
            - {name: redis, containerPort: 6379, protocol: TCP}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
          resources: {{- toYaml .resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata: {{- include "platform.redisMetadata" $ | nindent 2 }}
spec:
  selector: {{- include "platform.redisSelector" $ | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis, protocol: TCP}
{{- with .allowFrom }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "platform.redisMetadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "platform.redisSelector" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{- toYaml . | nindent 8 }}
      ports:
        - {port: 6379, protocol: TCP}
{{- end }}
{{- end }}
{{- end }}
