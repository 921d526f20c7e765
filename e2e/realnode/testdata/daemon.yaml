apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata:
  name: daemon
spec:
  defines: {group: examples.reckon.dev, version: v1, kind: Daemon}
  resources:
    - id: deployment
      template:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: "${self.metadata.name}"}
        spec:
          selector: {matchLabels: {app: daemon}}
          template:
            metadata: {labels: {app: daemon}}
            spec:
              terminationGracePeriodSeconds: 1
              securityContext: {runAsNonRoot: true, runAsUser: 999, seccompProfile: {type: RuntimeDefault}}
              containers:
                - name: daemon
                  image: busybox:1
                  # With no probe, it is ready for some seconds of each turn of a crash loop.
                  command: [sh, -c, 'sleep 3; while [ "$MODE" = well ] && [ ! -f /tmp/stop ]; do sleep 1; done; exit 3']
                  envFrom: [{configMapRef: {name: daemon}}]
                  securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
