apiVersion: examples.reckon.dev/v1
kind: Etcd
metadata:
  name: store
spec:
  version: 3.6.17
  size: 3
  storage: 1Gi
