{{- /* A template, because `helm upgrade` never installs what is in crds/. */}}
{{- $pattern := `^-?[A-Za-z0-9*][A-Za-z0-9._*-]*$` }}
{{- $number := `([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])` }}
{{- $decimal := `(0|[1-9][0-9]{0,2})` }}
{{- $labelKey := `^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$` }}
{{- $labelValue := `^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$` }}

{{- /*
The API server drops unknown and null fields, and an entry that has lost its `from` admits everyone.
So they are kept, and then refused: CEL cannot read them, but size() counts them.
*/}}
{{- define "poolport.onlyFields" -}}
x-kubernetes-preserve-unknown-fields: true
x-kubernetes-validations:
  - rule: 'size(dyn(self)) == 0{{ range . }} + (has(self.{{ . }}) ? 1 : 0){{ end }}'
    message: a field is misspelt or has no value; the fields here are {{ join ", " . }}
{{- end }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: portpolicies.poolport.dev
  labels:
    {{- include "poolport.labels" . | nindent 4 }}
  annotations:
    # Deleting the definition would delete every policy.
    helm.sh/resource-policy: keep
spec:
  group: poolport.dev
  scope: Cluster
  names:
    kind: PortPolicy
    listKind: PortPolicyList
    plural: portpolicies
    singular: portpolicy
    categories: [poolport]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Pools, type: string, jsonPath: .spec.pools, description: Empty means every node }
        - { name: Node-Selector, type: string, jsonPath: .spec.nodeSelector }
        - { name: Allow, type: string, jsonPath: .spec.allow, priority: 1 }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: >-
            A PortPolicy says which ports some nodes may expose, and to whom. On a node that a policy selects, the
            ports of Services and pods are closed unless an entry of a selecting policy allows them. Entries and
            policies add up, and annotations can only narrow what they allow. A node that no policy selects is not
            limited. Host processes, hostNetwork pods and ClusterIPs are out of scope.
          type: object
          required: [spec]
          {{- include "poolport.onlyFields" (list "apiVersion" "kind" "metadata" "spec") | nindent 10 }}
          properties:
            spec:
              description: The nodes that the policy selects, and what it allows on them.
              type: object
              {{- include "poolport.onlyFields" (list "pools" "nodeSelector" "allow") | nindent 14 }}
              properties:
                pools:
                  description: >-
                    Patterns of pool names, such as ["plant-*", "-plant-lab"]. * stands for any run of characters.
                    A pool matches if some plain pattern does and none that starts with - does. Put patterns in
                    quotes. A node in no pool matches no list. Omitted: every node, in a pool or not.
                  type: array
                  nullable: true
                  minItems: 1
                  maxItems: 1000
                  items: { type: string, maxLength: 253, pattern: '{{ $pattern }}' }
                nodeSelector:
                  description: A label selector that a node must match as well as pools. Omitted or {} matches all.
                  type: object
                  nullable: true
                  x-kubernetes-map-type: atomic
                  {{- include "poolport.onlyFields" (list "matchLabels" "matchExpressions") | nindent 18 }}
                  properties:
                    matchLabels:
                      description: Labels that the node must all have, with these values.
                      type: object
                      nullable: true
                      maxProperties: 100
                      x-kubernetes-validations:
                        - rule: self.all(key, type(self[key]) == string)
                          message: a label has no value; write "" for an empty one
                      additionalProperties: { type: string, nullable: true, pattern: '{{ $labelValue }}' }
                    matchExpressions:
                      description: Requirements that the node must all meet.
                      type: array
                      nullable: true
                      maxItems: 100
                      items:
                        type: object
                        required: [key, operator]
                        x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            fieldPath: .values
                            message: In and NotIn need values, and Exists and DoesNotExist take none
                        properties:
                          key:
                            description: The label's key.
                            type: string
                            maxLength: 317
                            pattern: '{{ $labelKey }}'
                          operator:
                            description: How the label is compared with values.
                            type: string
                            enum: [In, NotIn, Exists, DoesNotExist]
                          values:
                            description: The values for In and NotIn.
                            type: array
                            maxItems: 1000
                            items: { type: string, pattern: '{{ $labelValue }}' }
                allow:
                  description: >-
                    What the selected nodes may expose. Within an entry all fields must match, and an omitted field
                    matches everything. Omitted or empty: nothing is allowed.
                  type: array
                  maxItems: 1000
                  items:
                    type: object
                    {{- include "poolport.onlyFields" (list "namespaces" "names" "ports" "from" "interfaces") | nindent 20 }}
                    properties:
                      namespaces:
                        description: Patterns, as in pools, for the namespace of the Service or pod.
                        type: array
                        nullable: true
                        minItems: 1
                        maxItems: 1000
                        items: { type: string, maxLength: 253, pattern: '{{ $pattern }}' }
                      names:
                        description: Patterns, as in pools, for the name of the Service or pod.
                        type: array
                        nullable: true
                        minItems: 1
                        maxItems: 1000
                        items: { type: string, maxLength: 253, pattern: '{{ $pattern }}' }
                      ports:
                        description: >-
                          Names of Service or container ports, or the numbers that a client dials, such as
                          [mqtt, 8883, 1883/tcp, 10000-20000/udp]. A number without a protocol means TCP, UDP and
                          SCTP. A Service's range is clipped to what is allowed, and its health-check port follows
                          it. In an entry without namespaces and names, numbers also let through ports that no
                          Service or pod claims, such as Docker's.
                        type: array
                        nullable: true
                        minItems: 1
                        maxItems: 1000
                        items:
                          x-kubernetes-int-or-string: true
                          minimum: 1
                          maximum: 65535
                          maxLength: 63
                          pattern: '^(([0-9][-0-9]*)?[a-z]([-a-z0-9]*[a-z0-9])?|{{ $number }}(-{{ $number }})?(/(tcp|udp|sctp|TCP|UDP|SCTP))?)$'
                      from:
                        description: >-
                          Addresses and CIDRs, of either family, of the outside clients that are admitted. The node
                          and its own pods always reach an allowed port.
                        type: array
                        nullable: true
                        minItems: 1
                        maxItems: 1000
                        items:
                          type: string
                          maxLength: 49
                          # CEL's isCIDR cannot be used in a new rule before Kubernetes 1.31.
                          anyOf: [format: cidr, format: ipv4, format: ipv6]
                          # Those formats take leading zeros, which some programs read as octal.
                          pattern: '^([0-9A-Fa-f]{0,4}:)*([0-9A-Fa-f]{0,4}|{{ $decimal }}(\.{{ $decimal }}){3})(/{{ $decimal }})?$'
                          # They also take an IPv4-mapped address with an IPv4 prefix length.
                          not: { pattern: '^[0:]*:[Ff]{4}:.*/([0-8]?[0-9]|9[0-5])$' }
                      interfaces:
                        description: >-
                          Names of the links on which an outside client's packets may arrive, such as
                          [eth0, "lan*"]. A name may end in *.
                        type: array
                        nullable: true
                        minItems: 1
                        maxItems: 1000
                        items: { type: string, maxLength: 15, pattern: '^([A-Za-z0-9_.@+-]+\*?|\*)$' }
