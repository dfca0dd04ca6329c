# Values of a shard behind Envoy Gateway. See docs/gateways.md.
selector:
  namespaceSelector: tenancy=envoy
allowedHosts: ["*.{namespace}.example.com"]
gateway:
  parentRefs: [{ name: shared, namespace: envoy-gateway-system }]
  # Envoy copies requests itself, to mirrors in other shards.
  mirror: gateway
  # Envoy ranks an exact host above a wildcard, so gRPC apps with a wildcard host can get HTTP/2 too.
  supports: { hostPrecedence: true }
