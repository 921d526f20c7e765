# Three ConfigMaps in a chain: the least that has an order.
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: trio}
spec:
  defines:
    group: test.reckon.dev
    version: v1
    kind: Trio
    spec: {value: string}
  resources:
    - id: first
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${self.metadata.name}-first"}
        data: {value: "${self.spec.value}"}
    - id: second
      after: [first]
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${self.metadata.name}-second"}
        data: {value: "${self.spec.value}"}
    - id: third
      after: [second]
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${self.metadata.name}-third"}
        data: {value: "${self.spec.value}"}
