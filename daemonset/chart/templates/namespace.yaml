{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace }}
  labels:
    {{- include "poolport.labels" . | nindent 4 }}
    # The agent needs the host's network, NET_ADMIN and two host directories.
    pod-security.kubernetes.io/enforce: privileged
{{- end }}
