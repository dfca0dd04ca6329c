shard:
  priority: 10
selector:
  namespaceSelector: tenancy=shared
  annotations: example.com/track=canary
