# Forward a whole range, as RTP and passive FTP need.
#
# In hangzhou, 5060/udp and all of 16384-20000/udp reach pbx. A port of the range keeps its number on the way
# to the pod, and one client reaches the same pod on all of them.
apiVersion: v1
kind: Service
metadata:
  name: pbx
  annotations:
    nodeport.openyurt.io/listen: hangzhou
    poolport.dev/ports: sip=5060
    poolport.dev/port-ranges: 16384-20000/udp
spec:
  type: NodePort
  selector:
    app: pbx
  ports:
    - name: sip
      protocol: UDP
      port: 5060
