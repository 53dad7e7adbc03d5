apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: poolport
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "poolport.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "poolport.selector" . | nindent 6 }}
  updateStrategy:
    type: {{ .Values.updateStrategy.type }}
    {{- if eq .Values.updateStrategy.type "RollingUpdate" }}
    rollingUpdate:
      {{- toYaml .Values.updateStrategy.rollingUpdate | nindent 6 }}
    {{- end }}
  template:
    metadata:
      labels:
        {{- include "poolport.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: poolport
      hostNetwork: true
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName }}
      terminationGracePeriodSeconds: 10
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "imagePullSecrets" }}
      {{- with index $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: poolport
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- range $name, $value := include "poolport.settings" . | fromYaml }}
            {{- if $value }}
            - name: {{ $name }}
              value: {{ $value | quote }}
            {{- end }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ .Values.httpPort }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          # Patient, because a small box under load is slow, and a restart makes it slower.
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            # Kubernetes has no ambient capabilities, so only uid 0 can pass NET_ADMIN on to nft.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN]
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: state
              mountPath: /var/lib/poolport
            - name: cni-cache
              mountPath: /var/lib/cni/results
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: state
          hostPath:
            path: {{ .Values.stateDir }}
            type: DirectoryOrCreate
        - name: cni-cache
          hostPath:
            path: {{ .Values.cniCacheDir }}
            type: DirectoryOrCreate
        # Transactions reach nft as files. In memory, they wear out no SD card and need no free disk.
        - name: tmp
          emptyDir:
            medium: Memory
            sizeLimit: 128Mi
