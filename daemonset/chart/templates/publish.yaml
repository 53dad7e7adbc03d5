{{- /* One condition covers the right to patch pods and the policy that confines it. Keep it that way. */}}
{{- if .Values.publish.enabled }}
# RBAC can grant "patch pods" only whole. This narrows it to one annotation on the agent's own node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: poolport-publish
  labels:
    {{- include "poolport.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods]
  matchConditions:
    - name: sent-by-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:poolport'
  variables:
    - name: tokenNodes
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: metadata
      expression: dyn(object.metadata)
    - name: oldMetadata
      expression: dyn(oldObject.metadata)
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: oldObject.metadata.?annotations.orValue({})
  validations:
    - expression: oldObject.spec.?nodeName.orValue('') in variables.tokenNodes
      reason: Forbidden
      message: poolport may change only pods on the node that its token is bound to
    - expression: object.spec == oldObject.spec
      reason: Forbidden
      message: poolport may not change a pod's spec
    # Every field is compared, so one that a later Kubernetes adds is covered too.
    # The API server itself rewrites managedFields on each change.
    - expression: >-
        [variables.metadata, variables.oldMetadata].all(side, side.all(field,
          field in ['annotations', 'managedFields'] || variables.metadata[?field] == variables.oldMetadata[?field]))
      reason: Forbidden
      message: poolport may not change a pod's labels, owners, finalizers or other metadata
    - expression: >-
        [variables.annotations, variables.oldAnnotations].all(side, side.all(key,
          key == 'poolport.dev/published' || variables.annotations[?key] == variables.oldAnnotations[?key]))
      reason: Forbidden
      message: poolport may change no annotation but poolport.dev/published
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: poolport-publish
  labels:
    {{- include "poolport.labels" . | nindent 4 }}
spec:
  policyName: poolport-publish
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolport-publish
  labels:
    {{- include "poolport.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolport-publish
  labels:
    {{- include "poolport.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: poolport-publish
subjects:
  - kind: ServiceAccount
    name: poolport
    namespace: {{ .Release.Namespace }}
{{- end }}
