# Children in remote clusters, rolled out one cluster at a time.
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: banner}
spec:
  defines:
    group: test.reckon.dev
    version: v1
    kind: Banner
    spec: {text: string | default="hello"}
  resources:
    - id: source
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${self.metadata.name}"}
        data: {text: "${self.spec.text}"}
    - id: copy
      targets: {selector: {matchLabels: {edge: "true"}}}
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${self.metadata.name}"}
        data: {text: "${source.data.text}", at: "${target.name}"}
  plans:
    - name: deploy
      steps:
        - {name: hub, apply: [source]}
        - {name: edges, apply: [copy], batch: {size: 1}}
