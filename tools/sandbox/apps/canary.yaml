apiVersion: http.keda.sh/v1alpha1
kind: HTTPScaledObject
metadata:
  name: hello-canary
  namespace: demo
  annotations: { example.com/track: canary }
spec:
  hosts: [hello.canary.example.com]
  scaleTargetRef: { name: hello-canary, service: hello-canary, port: 8080 }
  replicas: { min: 0, max: 5 }
  scaledownPeriod: 15
---
apiVersion: v1
kind: Service
metadata: { name: hello-canary, namespace: demo }
spec:
  selector: { app: hello-canary }
  ports: [{ name: http, port: 8080 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: hello-canary, namespace: demo }
spec:
  replicas: 0
  selector:
    matchLabels: { app: hello-canary }
  template:
    metadata:
      labels: { app: hello-canary }
    spec:
      containers:
        - name: app
          image: shardgate/echo
          env: [{ name: APP_NAME, value: hello-canary }]
          readinessProbe:
            tcpSocket: { port: 8080 }
            periodSeconds: 1
