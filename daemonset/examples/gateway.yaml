# Give a Gateway's listeners their own node ports. Needs the Gateway API and a controller for it.
#
# The controller copies infrastructure.annotations to the Service that it makes, and poolport reads only that
# Service. In hangzhou, 80/tcp and 443/tcp then reach the Gateway. Other pools get neither.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: site
spec:
  gatewayClassName: example
  infrastructure:
    annotations:
      nodeport.openyurt.io/listen: hangzhou
      # Listener port = node port. Numbers work with every controller, while each names ports in its own way.
      poolport.dev/ports: 8080=80, 8443=443
  listeners:
    - name: http
      protocol: HTTP
      port: 8080
    - name: https
      protocol: HTTPS
      port: 8443
      tls:
        certificateRefs:
          - name: site-certificate
