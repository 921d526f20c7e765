apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: an-upgrade-waits-for-its-version
spec:
  instance:
    apiVersion: versioned.examples.reckon.dev/v1
    kind: App
    metadata: {name: blog}
    spec: {version: v1}
  steps:
    - expect: {state: Ready, ran: [deploy/init]}
    - patch: {spec: {version: v3}}
    - expect: {state: Reconciling, reason: MissingUse, notRun: [upgrade]}
    - apply:
        apiVersion: versioned.examples.reckon.dev/v1
        kind: AppVersion
        metadata: {name: v3}
        spec: {image: "nginx:1.30"}
    - expect:
        state: Ready
        ran: [upgrade/migrate]
        notRun: [deploy/init]
        that: ${self.status.image == "nginx:1.30"}
---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: a-failed-migration-keeps-the-old-image
spec:
  instance:
    apiVersion: versioned.examples.reckon.dev/v1
    kind: App
    metadata: {name: blog}
    spec: {version: v1}
  steps:
    - expect: {state: Ready}
    - fail: upgrade/migrate
    - patch: {spec: {version: v2}}
    - expect:
        state: Stalled
        notRun: [upgrade/roll]
        that: ${server.spec.template.spec.containers[0].image == "nginx:1.28"}
