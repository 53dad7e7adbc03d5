# Keep a site serving when its own backends are gone.
#
# 30086/tcp reaches pods in the node's own pool, and those in the pool cloud when none of them is left. The node
# checks its backends itself, so it notices a dead one even while the API server is out of reach.
apiVersion: v1
kind: Service
metadata:
  name: orders
  annotations:
    poolport.dev/backends: pool, pool=cloud
    poolport.dev/health-check: tcp
spec:
  type: NodePort
  selector:
    app: orders
  ports:
    - port: 80
      targetPort: 8090
      nodePort: 30086
