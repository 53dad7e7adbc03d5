# Open a NodePort to some clients only.
#
# 30084/tcp answers clients in these two networks, the node itself and its pods. To anyone else it is closed.
apiVersion: v1
kind: Service
metadata:
  name: console
  annotations:
    poolport.dev/allow-from: 10.20.0.0/16, 2001:db8:20::/48
spec:
  type: NodePort
  selector:
    app: console
  ports:
    - port: 80
      targetPort: 8080
      nodePort: 30084
