# Objects that come and go with the spec, some beyond the garbage collector's reach.
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: shards}
spec:
  otherNamespaces: true
  defines:
    group: test.reckon.dev
    version: v1
    kind: Shards
    spec:
      names: "[]string | required=true"
      published: boolean | default=true
      label: string | default="one"
  resources:
    - id: shard
      forEach: ${self.spec.names}
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${self.metadata.name}-${item}"}
        data: {label: "${self.spec.label}"}
    - id: listing
      when: ${self.spec.published}
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${self.metadata.name}", namespace: kube-system}
        data: {shards: "${shard.map(s, s.metadata.name + '=' + s.data.label).join(',')}"}
---
apiVersion: test.reckon.dev/v1
kind: Shards
metadata: {name: east}
spec: {names: [x, z]}
