apiVersion: v1
kind: ServiceAccount
metadata:
  name: poolport
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "poolport.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolport
  labels:
    {{- include "poolport.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, services{{ if or .Values.hostPorts.enabled .Values.publish.enabled .Values.readPods }}, pods{{ end }}]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [poolport.dev]
    resources: [portpolicies]
    verbs: [list, watch]
  # Nodes with the same problem share one Event, which takes get and patch.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolport
  labels:
    {{- include "poolport.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: poolport
subjects:
  - kind: ServiceAccount
    name: poolport
    namespace: {{ .Release.Namespace }}
