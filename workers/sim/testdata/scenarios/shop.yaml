apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: shop}
spec:
  defines:
    group: example.com
    version: v1
    kind: Shop
    spec:
      tag: string | required=true
      profile: string | default="none"
  uses:
    - {id: profile, optional: true, ref: {apiVersion: v1, kind: ConfigMap, name: "${self.spec.profile}"}}
  resources:
    - id: settings
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}"}, data: {tag: "${self.spec.tag}"}}
    - id: login
      template: {apiVersion: v1, kind: Secret, metadata: {name: "${self.metadata.name}"}, stringData: {password: "${randomSecret(16)}"}}
  plans:
    - name: upgrade
      onChange: [spec.tag]
      steps:
        - {name: backup, job: &job {template: {spec: {containers: [{name: main, image: busybox}]}}}}
        - {name: roll, apply: [settings]}
    - name: drain
      steps:
        - {name: pause, sleep: 1h}
        - {name: confirm, approve: {}}
        - {name: idle, wait: '${profile != null && profile.data.idle == "yes"}'}
        - {name: stop, job: *job}
    - name: report
      steps:
        - {name: count, job: *job}
        - {name: send, job: *job, after: [], when: "${has(outputs.report)}"}
