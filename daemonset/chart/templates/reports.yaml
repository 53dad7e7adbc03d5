{{- /* One condition covers the right to write reports and the policy that confines it. Keep it that way. */}}
{{- if dig "reports" "enabled" true .Values.AsMap }}
# All agents share one ServiceAccount. This limits each to the report of its own node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: poolport-report
  labels:
    {{- include "poolport.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [poolport.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [portreports]
  matchConditions:
    - name: sent-by-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:poolport'
  variables:
    - name: tokenNodes
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: metadata
      expression: dyn(object).metadata
    - name: owners
      expression: variables.metadata.?ownerReferences.orValue([])
  validations:
    - expression: variables.metadata.name in variables.tokenNodes
      reason: Forbidden
      message: poolport may write only the report of the node that its token is bound to
    # Any other owner, or a finalizer, could keep the report after its Node is gone.
    - expression: >-
        size(variables.owners) == 1 && variables.owners.all(owner,
          owner.apiVersion == 'v1' && owner.kind == 'Node' && owner.name == variables.metadata.name &&
          !owner.?blockOwnerDeletion.orValue(false))
      reason: Forbidden
      message: a report must be owned by its Node alone
    - expression: >-
        variables.metadata.?finalizers.orValue([]) ==
        (oldObject == null ? [] : dyn(oldObject).metadata.?finalizers.orValue([]))
      reason: Forbidden
      message: poolport may not change a report's finalizers
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: poolport-report
  labels:
    {{- include "poolport.labels" . | nindent 4 }}
spec:
  policyName: poolport-report
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolport-report
  labels:
    {{- include "poolport.labels" . | nindent 4 }}
rules:
  - apiGroups: [poolport.dev]
    resources: [portreports]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolport-report
  labels:
    {{- include "poolport.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: poolport-report
subjects:
  - kind: ServiceAccount
    name: poolport
    namespace: {{ .Release.Namespace }}
{{- end }}
