apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata:
  name: gate
spec:
  defines: {group: examples.reckon.dev, version: v1, kind: Gate}
  resources:
    - id: latch
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}"}, data: {version: one}}
  plans:
    - name: pass
      steps:
        - {name: open, wait: "${'open' in latch.metadata.annotations}", timeout: 30m}
    - name: break
      steps:
        - name: fail
          job:
            template:
              spec:
                securityContext: {runAsNonRoot: true, runAsUser: 999, seccompProfile: {type: RuntimeDefault}}
                containers:
                  - name: main
                    image: busybox:1
                    command: [sh, -c, "exit 7"]
                    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
