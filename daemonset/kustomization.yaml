apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - poolport.yaml
# Keep the file's order, in which each admission policy comes before the right that it confines.
sortOptions:
  order: fifo
