# Keep a NodePort's traffic in the pool where it arrives.
#
# 30082/tcp reaches only pods in the same pool as the node. A pool with no pod refuses the client.
apiVersion: v1
kind: Service
metadata:
  name: cameras
  annotations:
    openyurt.io/topologyKeys: openyurt.io/nodepool
spec:
  type: NodePort
  selector:
    app: cameras
  ports:
    - port: 80
      targetPort: 8080
      nodePort: 30082
