# Written by `npm run manifest` from daemonset/chart. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: poolport-system
  labels:
    app.kubernetes.io/name: poolport
    app.kubernetes.io/version: "0.1.0"
    # The agent needs the host's network, NET_ADMIN and two host directories.
    pod-security.kubernetes.io/enforce: privileged
---
# Pod Security's baseline level forbids hostPort. These annotations must not be a way around it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: poolport-host-ports
  labels:
    app.kubernetes.io/name: poolport
    app.kubernetes.io/version: "0.1.0"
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
# RBAC can grant "patch pods" only whole. This narrows it to one annotation on the agent's own node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: poolport-publish
  labels:
    app.kubernetes.io/name: poolport
    app.kubernetes.io/version: "0.1.0"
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
      expression: request.userInfo.username == 'system:serviceaccount:poolport-system:poolport'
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
  name: poolport-host-ports
  labels:
    app.kubernetes.io/name: poolport
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: poolport-host-ports
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: poolport-publish
  labels:
    app.kubernetes.io/name: poolport
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: poolport-publish
  validationActions: [Deny]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: poolport
  namespace: poolport-system
  labels:
    app.kubernetes.io/name: poolport
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolport-publish
  labels:
    app.kubernetes.io/name: poolport
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolport
  labels:
    app.kubernetes.io/name: poolport
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [nodes, services, pods]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # Nodes with the same finding share one Event, which takes get and patch.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolport-publish
  labels:
    app.kubernetes.io/name: poolport
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: poolport-publish
subjects:
  - kind: ServiceAccount
    name: poolport
    namespace: poolport-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolport
  labels:
    app.kubernetes.io/name: poolport
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: poolport
subjects:
  - kind: ServiceAccount
    name: poolport
    namespace: poolport-system
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: poolport
  namespace: poolport-system
  labels:
    app.kubernetes.io/name: poolport
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: poolport
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 100%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: poolport
        app.kubernetes.io/version: "0.1.0"
    spec:
      serviceAccountName: poolport
      hostNetwork: true
      enableServiceLinks: false
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 10
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: poolport
          image: poolport:0.1.0
          imagePullPolicy: IfNotPresent
          args: [run]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: POOLPORT_CLOSED
              value: "release"
            - name: POOLPORT_GUARD_RANGE
              value: "30000-32767"
            - name: POOLPORT_HOST_PORTS
              value: "on"
            - name: POOLPORT_HTTP_ADDRESS
              value: ":9744"
            - name: POOLPORT_LOG_LEVEL
              value: "info"
            - name: POOLPORT_MODE
              value: "enforce"
            - name: POOLPORT_NODEPORT_ADDRESSES
              value: "primary"
            - name: POOLPORT_ORPHAN_NODES
              value: "open"
            - name: POOLPORT_POOL_LABEL
              value: "apps.openyurt.io/nodepool"
            - name: POOLPORT_PUBLISH_RANGE
              value: "63000-65535"
            - name: POOLPORT_SERVE
              value: "requested"
          ports:
            - name: http
              containerPort: 9744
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
            requests:
              cpu: 20m
              memory: 96Mi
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
            path: /var/lib/poolport
            type: DirectoryOrCreate
        - name: cni-cache
          hostPath:
            path: /var/lib/cni/results
            type: DirectoryOrCreate
        # Transactions reach nft as files. In memory, they wear out no SD card and need no free disk.
        - name: tmp
          emptyDir:
            medium: Memory
            sizeLimit: 128Mi
