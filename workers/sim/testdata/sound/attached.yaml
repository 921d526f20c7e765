# A workflow on a kind that is not its own, with a Job as a resource and a Job as a step.
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: monitor}
spec:
  attachesTo: {apiVersion: apps/v1, kind: Deployment, selector: {matchLabels: {monitored: "true"}}}
  resources:
    - id: probe
      template:
        apiVersion: monitoring.example.com/v1
        kind: Probe
        metadata: {name: "${self.metadata.name}"}
        spec: {expected: "${self.spec.replicas}"}
      readyWhen: ${probe.status.phase == "Watching"}
    - id: baseline
      after: [probe]
      template:
        apiVersion: batch/v1
        kind: Job
        metadata: {name: "${self.metadata.name}-baseline"}
        spec: &job
          template: {spec: {restartPolicy: Never, containers: [{name: main, image: tool}]}}
  plans:
    - name: deploy
      steps:
        - {name: make, apply: [probe]}
        - {name: announce, once: true, job: *job}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {monitored: "true"}}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: web}]}
