# Open a NodePort on some nodes of a pool only.
#
# 30081/tcp is open on the nodes of hangzhou that are labelled example.com/uplink=fibre or cable.
# It is closed on hangzhou's other nodes, and in other pools whatever their labels: both annotations must agree.
apiVersion: v1
kind: Service
metadata:
  name: downloads
  annotations:
    nodeport.openyurt.io/listen: hangzhou
    poolport.dev/node-selector: example.com/uplink in (fibre, cable)
spec:
  type: NodePort
  selector:
    app: downloads
  ports:
    - port: 80
      targetPort: 8080
      nodePort: 30081
