apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: the-nightly-snapshot-can-be-restored
spec:
  instance: {apiVersion: examples.reckon.dev/v1, kind: Etcd, metadata: {name: store}, spec: {version: 3.6.17}}
  steps:
    - expect: {state: Ready, ran: [snapshot/save], that: "${self.status.snapshots == ['routine-1.db']}"}
    - request: {action: run, plan: restore, args: {file: routine-1.db}}
    - expect:
        state: Ready
        ran: [restore/save, restore/load, restore/join/2/promote]
        that: ${members.spec.replicas == 3 && size(data) == 3 && !has(joining.data.ETCD_INITIAL_CLUSTER)}
---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: a-missing-snapshot-stops-no-member
spec:
  instance: {apiVersion: examples.reckon.dev/v1, kind: Etcd, metadata: {name: store}, spec: {version: 3.6.17}}
  steps:
    - expect: {state: Ready}
    - fail: restore/check
    - request: {action: run, plan: restore, args: {file: missing.db}}
    - expect: {state: Ready, reason: RunFailed, notRun: [restore/stop, restore/discard]}
---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: with-no-quorum-a-restore-waits-for-a-person
spec:
  instance: {apiVersion: examples.reckon.dev/v1, kind: Etcd, metadata: {name: store}, spec: {version: 3.6.17, size: 1}}
  steps:
    - expect: {state: Ready}
    - fail: restore/save
    - request: {action: run, plan: restore, args: {file: routine-1.db}}
    - expect: {reason: RunFailed, notRun: [restore/stop, restore/discard]}
    - request: {action: skip, step: save}
    - expect: {state: Ready, ran: [restore/load]}
---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: deletion-saves-a-last-snapshot-and-keeps-it
spec:
  instance: {apiVersion: examples.reckon.dev/v1, kind: Etcd, metadata: {name: store}, spec: {version: 3.6.17}}
  steps:
    - expect: {state: Ready}
    - delete: self
    - expect: {state: Ended, ran: [delete/save], that: "${members == null && snapshots != null}"}
