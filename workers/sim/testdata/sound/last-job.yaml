apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: site}
spec:
  defines: {group: acme.io, version: v1, kind: Site, spec: {text: string | default=x}}
  resources:
    - id: page
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}"}, data: {a: "${self.spec.text}"}}
  plans:
    - name: delete
      steps:
        - name: drain
          job: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: x, args: ["${page.metadata.uid}"]}]}}}
