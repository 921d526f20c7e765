apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: an-upgrade-asks-before-it-stops-the-server
spec:
  instance:
    apiVersion: examples.reckon.dev/v1
    kind: Postgres
    metadata: {name: orders}
    spec: {version: "16.10"}
  steps:
    - expect: {state: Ready, ran: [deploy/init]}
    - patch: {spec: {version: "17.6"}}
    - expect: {state: Reconciling, reason: Approval, ran: [check/version], notRun: [upgrade/stop]}
    - request: approve
    - expect:
        state: Ready
        ran: [upgrade/dump, upgrade/load]
        that: ${server.spec.template.spec.containers[0].image == "postgres:17.6-bookworm"}
---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: a-failed-dump-stops-the-upgrade
spec:
  instance:
    apiVersion: examples.reckon.dev/v1
    kind: Postgres
    metadata: {name: orders}
    spec: {version: "16.10"}
  steps:
    - expect: {state: Ready}
    - fail: upgrade/dump
    - patch: {spec: {version: "17.6"}}
    - request: approve
    - expect:
        state: Stalled
        ran: [rollback]
        notRun: [upgrade/load, upgrade/start]
        that:
          - ${server.spec.replicas == 1}
          - ${server.spec.template.spec.containers[0].image == "postgres:16.10-bookworm"}
