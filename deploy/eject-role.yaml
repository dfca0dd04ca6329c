# What `shardgate eject` uses in an app's namespace. Bind it there with a RoleBinding. Its tests run with this role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shardgate-eject
rules:
  - apiGroups: [http.keda.sh]
    resources: [httpscaledobjects, interceptorroutes]
    verbs: [get, list, patch]
  # Whoever can patch an HTTPRoute can give it any host, whatever the shard's allowedHosts. It deletes none, but some
  # clusters ask for that right to remove an ownerReference.
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [get, list, patch, delete]
  - apiGroups: [apps]
    resources: [deployments/scale, statefulsets/scale]
    verbs: [get, patch]
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [get, list]
  - apiGroups: [shardgate.dev]
    resources: [environments, trafficsplits]
    verbs: [list]
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
