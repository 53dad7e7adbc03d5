{{/* Names are fixed, not derived from the release: a node has one table, so a cluster has one poolport. */}}
{{- define "poolport.selector" -}}
app.kubernetes.io/name: poolport
{{- end }}

{{- define "poolport.labels" -}}
{{ include "poolport.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/*
Settings are variables, not arguments, so that `kubectl exec ... -- poolport doctor` sees them too.
YAML reads a bare off as false, hence `default "off"`.
*/}}
{{- define "poolport.settings" -}}
POOLPORT_MODE: {{ .Values.mode | default "off" | quote }}
POOLPORT_CLOSED: {{ .Values.closed | quote }}
POOLPORT_GUARD_RANGE: {{ .Values.guardRange | default "off" | quote }}
POOLPORT_POOL_LABEL: {{ .Values.poolLabel | quote }}
POOLPORT_ORPHAN_NODES: {{ .Values.orphanNodes | quote }}
POOLPORT_SERVE: {{ .Values.serve | quote }}
POOLPORT_NODEPORT_ADDRESSES: {{ .Values.nodeportAddresses | quote }}
POOLPORT_PROTECTED_PORTS: {{ join "," .Values.protectedPorts | quote }}
POOLPORT_API_SERVER: {{ .Values.apiServer | quote }}
POOLPORT_LOG_LEVEL: {{ .Values.logLevel | quote }}
POOLPORT_HTTP_ADDRESS: ":{{ .Values.httpPort }}"
POOLPORT_HOST_PORTS: {{ ternary "on" "off" .Values.hostPorts.enabled | quote }}
POOLPORT_PUBLISH_RANGE: {{ ternary .Values.publish.range "off" .Values.publish.enabled | quote }}
{{- end }}
