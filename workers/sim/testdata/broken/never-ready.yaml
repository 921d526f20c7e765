apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: eager}
spec:
  defines: {group: test.reckon.dev, version: v1, kind: Eager, spec: {replicas: integer | default=2}}
  resources:
    - id: server
      readyWhen: ${server.status.readyReplicas > server.spec.replicas}
      template:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: "${self.metadata.name}"}
        spec:
          replicas: ${self.spec.replicas}
          selector: {matchLabels: {app: eager}}
          template:
            metadata: {labels: {app: eager}}
            spec: {containers: [{name: main, image: server}]}
