apiVersion: http.keda.sh/v1alpha1
kind: HTTPScaledObject
metadata:
  name: hello
  namespace: demo
spec:
  hosts: [hello.general.example.com]
  scaleTargetRef: { name: hello, service: hello, port: 8080 }
  replicas: { min: 0, max: 5 }
  scaledownPeriod: 15
---
apiVersion: v1
kind: Service
metadata: { name: hello, namespace: demo }
spec:
  selector: { app: hello }
  ports: [{ name: http, port: 8080 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: hello, namespace: demo }
spec:
  replicas: 0
  selector:
    matchLabels: { app: hello }
  template:
    metadata:
      labels: { app: hello }
    spec:
      containers:
        - name: app
          image: shardgate/echo
          env: [{ name: APP_NAME, value: hello-general }]
          readinessProbe:
            tcpSocket: { port: 8080 }
            periodSeconds: 1
