selector:
  namespaceSelector: tenancy=shared
  labels: tier!=isolated
controller:
  replicas: 2
