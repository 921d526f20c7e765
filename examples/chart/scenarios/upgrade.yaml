apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: an-upgrade-waits-for-its-backup
spec:
  instance: {apiVersion: examples.reckon.dev/v1, kind: Notebook, metadata: {name: team}, spec: {}}
  steps:
    - expect: {state: Ready, notRun: [upgrade]}
    - patch: {spec: {title: Minutes}}
    - expect: {state: Ready, ran: [upgrade/backup, upgrade/roll]}
    - fail: upgrade/backup
    - patch: {spec: {title: Drafts}}
    - expect: {state: Stalled, notRun: [upgrade/roll]}
---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: a-bad-image-is-rolled-back
spec:
  instance: {apiVersion: examples.reckon.dev/v1, kind: Notebook, metadata: {name: team}, spec: {}}
  steps:
    - expect: {state: Ready}
    - fail: upgrade/roll
    - patch: {spec: {image: "busybox:mistyped"}}
    - expect:
        state: Stalled
        ran: [upgrade/backup, rollback]
        that: ${app.filter(o, o.kind == "Deployment")[0].spec.template.spec.containers[0].image == "busybox:1"}
