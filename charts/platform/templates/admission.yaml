{{/*
Whoever can write EndpointSlices can redirect any Service in their reach (CVE-2021-25740), and RBAC cannot narrow that
by label. This policy confines each shard to front slices, and keeps everyone else from making or repointing one.
Both policies also match interceptors, because a compact shard runs everything under that ServiceAccount.
*/}}
{{- if .Values.admissionPolicy }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shardgate-front-slices
  labels: {{- include "platform.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [discovery.k8s.io]
        apiVersions: [v1]
        resources: [endpointslices]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: shard-or-front-slice
      expression: >-
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:shardgate-.+-(controller|interceptor)$') ||
        [object, oldObject].exists(slice, slice != null &&
          slice.metadata.?labels[?'endpointslice.kubernetes.io/managed-by'].orValue('') == 'shardgate.dev')
  variables:
    - name: byShard
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:shardgate-.+-(controller|interceptor)$')
    - name: versions
      expression: "[object, oldObject].filter(slice, slice != null)"
    - name: owner
      expression: variables.versions[0].metadata.?labels[?'shardgate.dev/owner'].orValue('')
    # A tenant can give a ServiceAccount a controller's name, but not its right to that Shard's status.
    - name: byOwner
      expression: >-
        ['controller', 'interceptor'].exists(component,
          request.userInfo.username.endsWith(':shardgate-' + variables.owner + '-' + component)) &&
        authorizer.group('shardgate.dev').resource('shards').subresource('status')
          .namespace('shardgate-system').name(variables.owner).check('patch').allowed()
    - name: keepsIdentity
      expression: >-
        request.operation != 'UPDATE' ||
        ['endpointslice.kubernetes.io/managed-by', 'kubernetes.io/service-name', 'shardgate.dev/owner'].all(label,
          object.metadata.?labels[?label].orValue('') == oldObject.metadata.?labels[?label].orValue(''))
  validations:
    - expression: >-
        !variables.byShard || variables.versions.all(slice,
          slice.metadata.?labels[?'endpointslice.kubernetes.io/managed-by'].orValue('') == 'shardgate.dev')
      reason: Forbidden
      message: a shard may write only EndpointSlices that are managed by shardgate.dev
    - expression: variables.keepsIdentity
      reason: Forbidden
      message: the labels that name a front slice's Service, shard and manager cannot change; delete the slice instead
    - expression: >-
        request.operation == 'DELETE' || variables.byOwner ||
        (request.operation == 'UPDATE' && !variables.byShard && object.?ports == oldObject.?ports)
      reason: Forbidden
      message: only its own shard may create a front slice or change its port; annotate a route object instead
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shardgate-front-slices
  labels: {{- include "platform.labels" . | nindent 4 }}
spec:
  policyName: shardgate-front-slices
  validationActions: [Deny]
---
{{- /* Whoever can patch a Pod can change its image, and RBAC cannot narrow that to one annotation. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shardgate-deletion-cost
  labels: {{- include "platform.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [UPDATE]
  matchConditions:
    - name: by-scaler
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:shardgate-.+-(scaler|interceptor)$')
  variables:
    - name: now
      expression: object.metadata.?annotations.orValue({})
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?generateName == oldObject.metadata.?generateName &&
        [variables.now, variables.before].all(annotations, annotations.all(name,
          name == 'controller.kubernetes.io/pod-deletion-cost' || variables.now[?name] == variables.before[?name]))
      reason: Forbidden
      message: a shard may change only the annotation controller.kubernetes.io/pod-deletion-cost of a Pod
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shardgate-deletion-cost
  labels: {{- include "platform.labels" . | nindent 4 }}
spec:
  policyName: shardgate-deletion-cost
  validationActions: [Deny]
{{- end }}
