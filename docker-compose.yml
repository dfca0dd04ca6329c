# The sandbox and Grafana, for macOS and Windows. See docs/sandbox.md.
#   docker compose up --build --wait
#   curl -i -H 'Host: hello.team-a.example.com' http://127.0.0.1:8080/
name: shardgate

services:
  # What `npm start` runs, from the same files: a control plane, Redis, three shards, the gateway and Prometheus.
  sandbox:
    build:
      context: .
      dockerfile: tools/sandbox/Dockerfile
    # It makes namespaces and mounts of its own, which Docker's default profile forbids.
    privileged: true
    init: true
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:9090:9090
    healthcheck:
      test:
        [CMD, kubectl, wait, --for=condition=Ready, httpscaledobject/hello, --namespace=team-a, --timeout=0]
      interval: 10s
      start_period: 3m

  grafana:
    image: docker.io/grafana/grafana:12.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./charts/platform/files/dashboards:/etc/grafana/dashboards:ro
    configs:
      - { source: datasources, target: /etc/grafana/provisioning/datasources/shardgate.yaml }
      - { source: dashboards, target: /etc/grafana/provisioning/dashboards/shardgate.yaml }
    depends_on: [sandbox]

configs:
  datasources:
    content: |
      apiVersion: 1
      datasources:
        - { name: Prometheus, type: prometheus, access: proxy, url: "http://sandbox:9090", isDefault: true, jsonData: { timeInterval: 5s } }
  dashboards:
    content: |
      apiVersion: 1
      providers:
        - { name: Shardgate, type: file, options: { path: /etc/grafana/dashboards } }
