# Open a NodePort in some pools only.
#
# 30080/tcp is open in hangzhou and beijing, and closed in every other pool. The ClusterIP works everywhere.
# "-shanghai, *" would open it in every pool but shanghai.
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    nodeport.openyurt.io/listen: hangzhou, beijing
spec:
  type: NodePort
  selector:
    app: web
  ports:
    - port: 80
      targetPort: 8080
      nodePort: 30080
