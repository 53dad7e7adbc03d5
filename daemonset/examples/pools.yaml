# Open a NodePort in the pools that match a pattern.
#
# 30083/tcp is open in every pool whose name starts with "store-", but for store-0001. A pool that is added
# later needs no edit. Keep the quotes: YAML gives a leading * or - a meaning of its own.
apiVersion: v1
kind: Service
metadata:
  name: tills
  annotations:
    poolport.dev/pools: "store-*, -store-0001"
spec:
  type: NodePort
  selector:
    app: tills
  ports:
    - port: 80
      targetPort: 8080
      nodePort: 30083
