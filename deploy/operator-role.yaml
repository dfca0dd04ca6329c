# All that the `shardgate` command uses, apart from `eject`, `wake` and `sleep`. The CLI's tests run with these roles.
# `savings` also needs a way to Prometheus, which docs/savings.md describes.

# Bind this one with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shardgate-operator
rules:
  # With only list, `status --watch` polls.
  - apiGroups: [http.keda.sh]
    resources: [httpscaledobjects, interceptorroutes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
  - apiGroups: [shardgate.dev]
    resources: [shards, environments]
    verbs: [list, watch]

  # drain and undrain. Whoever can patch a Shard can give it any tenant's objects.
  - apiGroups: [shardgate.dev]
    resources: [shards]
    verbs: [patch]

  # explain, doctor and init.
  - apiGroups: [shardgate.dev]
    resources: [trafficsplits]
    verbs: [list]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, grpcroutes]
    verbs: [list]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [get]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, ingressclasses]
    verbs: [list]
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, deployments/scale, statefulsets/scale]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicybindings]
    resourceNames: [shardgate-front-slices]
    verbs: [get]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]

  # Each shard's values, and its controller's metrics. Replace `shop` with one entry for each of your shards.
  # A compact shard has its metrics at shardgate-shop-interceptor:metrics.
  - apiGroups: [""]
    resources: [configmaps, services/proxy]
    resourceNames: [shardgate-shop-config, "shardgate-shop-controller:metrics"]
    verbs: [get]
---
# Lets `explain` ask a shard's leading scaler for an app's last request. RBAC cannot name a pod whose name changes, so this
# allows GET on every port of a namespace's pods. Bind it only with a RoleBinding, in each shard's own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shardgate-app-reports
rules:
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
