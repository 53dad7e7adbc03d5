# The platform team decides what a site may expose, and to whom.
#
# In every plant but the lab, the broker's MQTT port answers on the links whose names start with "lan", and its
# dashboard answers the operators' network. Every other port of a Service or pod is closed there, whatever its
# annotations say. Other pools are not limited. Before you apply a policy, see what it would close:
#   poolport plan -f port-policy.yaml --diff
apiVersion: poolport.dev/v1alpha1
kind: PortPolicy
metadata:
  name: plants
spec:
  pools: ["plant-*", "-plant-lab"]
  allow:
    - namespaces: [default]
      names: [broker]
      ports: [mqtt]
      interfaces: ["lan*"]
    - namespaces: [default]
      names: [broker]
      ports: [dashboard]
      from: [10.20.0.0/16]
---
apiVersion: v1
kind: Service
metadata:
  name: broker
spec:
  type: NodePort
  selector:
    app: broker
  ports:
    - name: mqtt
      port: 1883
      nodePort: 31883
    - name: dashboard
      port: 8080
      nodePort: 30085
