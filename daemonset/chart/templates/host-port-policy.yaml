{{- if .Values.hostPortPolicy.enabled }}
# Pod Security's baseline level forbids hostPort. These annotations must not be a way around it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: poolport-host-ports
  labels:
    {{- include "poolport.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - key: pod-security.kubernetes.io/enforce
          operator: In
          values: [baseline, restricted]
        - key: poolport.dev/allow-host-ports
          operator: NotIn
          values: ["true"]
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, services]
  variables:
    - name: keys
      expression: >-
        request.kind.kind == 'Pod'
          ? ['poolport.dev/publish']
          : ['poolport.dev/ports', 'poolport.dev/port-ranges', 'stunner.l7mp.io/nodeport']
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    # An object keeps what it already holds, so that it can still be edited and deleted.
    # A ClusterIP Service holds nothing yet, whatever its annotations say.
    - name: held
      expression: >-
        oldObject == null ||
        (dyn(oldObject.spec).?type.orValue('') in ['ClusterIP', 'ExternalName'] &&
          dyn(object.spec).type in ['NodePort', 'LoadBalancer'])
          ? {}
          : oldObject.metadata.?annotations.orValue({})
    - name: taken
      expression: >-
        variables.keys.filter(key,
          key in variables.annotations && variables.annotations[?key] != variables.held[?key])
  validations:
    - expression: size(variables.taken) == 0
      reason: Forbidden
      messageExpression: >-
        variables.taken[0] + ' takes host ports, which Pod Security forbids in namespace ' + request.namespace +
        '. Remove it, or have an administrator label the namespace poolport.dev/allow-host-ports=true'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: poolport-host-ports
  labels:
    {{- include "poolport.labels" . | nindent 4 }}
spec:
  policyName: poolport-host-ports
  validationActions: [Deny]
{{- end }}
