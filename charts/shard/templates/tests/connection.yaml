{{- include "shard.init" . -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "shard.prefix" . }}-test
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "shard.hookPodLabels" (list . "test") | nindent 4 }}
  {{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
  annotations: {{- toYaml (merge $hook .Values.hooks.podAnnotations) | nindent 4 }}
spec:
  {{- include "shard.podBasics" (list . .Values.controller) | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: test
      {{- include "shard.containerBasics" (list . .Values.controller) | nindent 6 }}
      command:
        - node
        - --input-type=module
        - --eval
        - |
          // A network plug-in takes a moment to admit a new pod.
          const get = (url, triesLeft = 10) =>
            fetch(url, { signal: AbortSignal.timeout(3000) }).catch(async (error) => {
              if (triesLeft === 0) throw error;
              await new Promise((resolve) => setTimeout(resolve, 1000));
              return get(url, triesLeft - 1);
            });
          for (const url of process.argv.slice(1)) {
            const { status } = await get(url);
            console.log(status, url);
            if (status !== 200) process.exitCode = 1;
          }
      # A Service leads only to ready pods, so an answer shows that the component has one.
      args:
        - http://{{ include "shard.prefix" . }}-interceptor:9090/readyz
        {{- if eq .Values.profile "separate" }}
        - http://{{ include "shard.prefix" . }}-controller:9090/readyz
        - http://{{ include "shard.scalerService" . }}:2223/metrics
        {{- end }}
