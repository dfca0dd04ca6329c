# Values of a shard behind Envoy Gateway. Timeouts, gRPC and WebSockets need no settings; see docs/gateways.md.
selector:
  namespaceSelector: tenancy=envoy
allowedHosts: ["*.{namespace}.example.com"]
gateway:
  parentRefs: [{ name: shared, namespace: envoy-gateway-system }]
  # Envoy copies requests itself, to mirrors in other shards.
  mirror: gateway
