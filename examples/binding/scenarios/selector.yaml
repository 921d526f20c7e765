apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: the-binding-follows-the-deployment-and-goes-with-the-label
spec:
  instance:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
      labels: {examples.reckon.dev/schedule: "true"}
    spec:
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          labels: {app: web}
        spec:
          containers: [{name: web, image: "nginx:1.29"}]
  steps:
    - expect:
        state: Ready
        that: ${binding.spec.resource.uid == self.metadata.uid}
    - patch: {spec: {replicas: 3}}
    - expect:
        state: Ready
        that: ${binding.spec.replicas == 3}
    - patch: {metadata: {labels: {examples.reckon.dev/schedule: null}}}
    - expect:
        state: Ended
        that: ${binding == null && self != null}
