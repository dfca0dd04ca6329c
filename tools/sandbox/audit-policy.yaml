# Every request of every ServiceAccount, and changes to roles.
# Writes come with their bodies, except where those are noise or secret.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  - level: Metadata
    userGroups: [system:serviceaccounts]
    resources:
      - { group: "", resources: [secrets, configmaps] }
      - { group: coordination.k8s.io, resources: [leases] }
  - level: Request
    userGroups: [system:serviceaccounts]
  - level: Metadata
    verbs: [update, patch, delete, deletecollection]
    resources:
      - { group: rbac.authorization.k8s.io }
  - level: None
