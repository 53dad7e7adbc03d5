# Give each replica a free port of its own, as `docker run -P` does.
#
# Each pod gets a port from 63000-65535 on its node, straight to its port named http. The metrics port gets none.
# The pod finds its port in /etc/poolport/published, which is empty until the port works. From outside:
#   poolport published --selector app=game --port http
apiVersion: apps/v1
kind: Deployment
metadata:
  name: game
spec:
  replicas: 3
  selector:
    matchLabels:
      app: game
  template:
    metadata:
      labels:
        app: game
      annotations:
        poolport.dev/publish: http
    spec:
      containers:
        - name: nginx
          image: nginx:1.28
          ports:
            - name: http
              containerPort: 80
            - name: metrics
              containerPort: 9113
          volumeMounts:
            - name: poolport
              mountPath: /etc/poolport
      volumes:
        - name: poolport
          downwardAPI:
            items:
              - path: published
                fieldRef:
                  fieldPath: metadata.annotations['poolport.dev/published']
