# Four workloads that begin asleep. Each takes a while to start, so that the waiting page has something to show.
apiVersion: v1
kind: Namespace
metadata:
  name: preview
  labels: { tenancy: shared }
---
apiVersion: v1
kind: Service
metadata: { name: db, namespace: preview }
spec:
  selector: { app: db }
  ports: [{ name: http, port: 8080 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: db, namespace: preview }
spec:
  replicas: 0
  serviceName: db
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: db }
  template:
    metadata:
      labels: { app: db }
    spec:
      containers:
        - name: app
          image: shardgate/echo
          env:
            - { name: APP_NAME, value: "db" }
            - { name: START_DELAY_MS, value: "3000" }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
          readinessProbe:
            tcpSocket: { port: 8080 }
            periodSeconds: 1
---
apiVersion: v1
kind: Service
metadata: { name: api, namespace: preview }
spec:
  selector: { app: api }
  ports: [{ name: http, port: 8080 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: api, namespace: preview }
spec:
  replicas: 0
  selector:
    matchLabels: { app: api }
  template:
    metadata:
      labels: { app: api }
    spec:
      containers:
        - name: app
          image: shardgate/echo
          env:
            - { name: APP_NAME, value: "api" }
            - { name: START_DELAY_MS, value: "2000" }
            - { name: NEXT_URL, value: "http://db:8080" }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
          readinessProbe:
            tcpSocket: { port: 8080 }
            periodSeconds: 1
---
apiVersion: v1
kind: Service
metadata: { name: web, namespace: preview }
spec:
  selector: { app: web }
  ports: [{ name: http, port: 8080 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: web, namespace: preview }
spec:
  replicas: 0
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      containers:
        - name: app
          image: shardgate/echo
          env:
            - { name: APP_NAME, value: "web" }
            - { name: START_DELAY_MS, value: "2000" }
            - { name: NEXT_URL, value: "http://api:8080" }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
          readinessProbe:
            tcpSocket: { port: 8080 }
            periodSeconds: 1
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: worker, namespace: preview }
spec:
  replicas: 0
  selector:
    matchLabels: { app: worker }
  template:
    metadata:
      labels: { app: worker }
    spec:
      containers:
        - name: app
          image: shardgate/echo
          env:
            - { name: APP_NAME, value: "worker" }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
---
apiVersion: http.keda.sh/v1alpha1
kind: HTTPScaledObject
metadata:
  name: web
  namespace: preview
  annotations:
    shardgate.dev/waiting-page: "true"
    shardgate.dev/ignore-paths: /favicon.ico
spec:
  hosts: [preview.localhost]
  scaleTargetRef: { name: web, service: web, port: 8080 }
---
apiVersion: shardgate.dev/v1alpha1
kind: Environment
metadata: { name: preview, namespace: preview }
spec:
  routes: [web]
  idleAfter: 30s
  workloads:
    - { name: db, kind: StatefulSet, service: db, replicas: 2 }
    - { name: api, service: api, after: [db] }
    - { name: web, service: web, after: [api] }
    - { name: worker, replicas: 1, after: [db] }
