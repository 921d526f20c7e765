apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: hasty}
spec:
  defines: {group: test.reckon.dev, version: v1, kind: Hasty, spec: {bucket: string | default="archive"}}
  resources:
    - id: settings
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}"}, data: {bucket: "${self.spec.bucket}"}}
  plans:
    - name: delete
      steps:
        - {name: drop, delete: [settings]}
        - {name: archive, call: {handler: archive, input: {bucket: "${settings.data.bucket}"}}}
