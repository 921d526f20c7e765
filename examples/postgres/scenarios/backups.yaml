apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: the-nightly-backup-shows-in-the-status
spec:
  instance:
    apiVersion: examples.reckon.dev/v1
    kind: Postgres
    metadata: {name: orders}
    spec: {version: "16.10"}
  steps:
    - expect: {state: Ready, notRun: [backup]}
    - output:
        backup/dump: {file: routine-1.sql.gz, at: 1, backups: [routine-1.sql.gz]}
    - expect:
        state: Ready
        ran: [backup/dump]
        that: ${self.status.lastBackup == "routine-1.sql.gz"}
---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: a-failed-restore-swaps-nothing-and-starts-the-server-again
spec:
  instance:
    apiVersion: examples.reckon.dev/v1
    kind: Postgres
    metadata: {name: orders}
    spec: {version: "16.10"}
  steps:
    - expect: {state: Ready}
    - fail: restore/load
    - request: {action: run, plan: restore, args: {file: latest.sql.gz}}
    - expect:
        state: Ready
        reason: RunFailed
        notRun: [restore/swap]
        that: ${server.spec.replicas == 1}
---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: deletion-takes-a-last-dump-and-keeps-the-data
spec:
  instance:
    apiVersion: examples.reckon.dev/v1
    kind: Postgres
    metadata: {name: orders}
    spec: {version: "16.10"}
  steps:
    - expect: {state: Ready}
    - delete: self
    - expect:
        state: Ended
        ran: [delete/dump]
        that: ${server == null && data != null && backups != null && credentials != null}
