# Choose the node port yourself, and give the same one to different Services in different pools.
#
# In hangzhou, 80/tcp and 443/tcp reach shop. In beijing, 80/tcp reaches kiosk. Elsewhere neither is taken.
apiVersion: v1
kind: Service
metadata:
  name: shop
  annotations:
    nodeport.openyurt.io/listen: hangzhou
    poolport.dev/ports: http=80, https=443
spec:
  type: NodePort
  selector:
    app: shop
  ports:
    - name: http
      port: 8080
    - name: https
      port: 8443
---
apiVersion: v1
kind: Service
metadata:
  name: kiosk
  annotations:
    nodeport.openyurt.io/listen: beijing
    poolport.dev/ports: http=80
spec:
  type: NodePort
  selector:
    app: kiosk
  ports:
    - name: http
      port: 8080
