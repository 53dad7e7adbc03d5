# A plain hostPort, which needs no annotation and no portmap plugin.
#
# 8088/tcp on the pod's node reaches its port 80, and the pod sees the client's own address.
apiVersion: v1
kind: Pod
metadata:
  name: panel
spec:
  containers:
    - name: nginx
      image: nginx:1.28
      ports:
        - containerPort: 80
          hostPort: 8088
