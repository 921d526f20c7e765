apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: an-upgrade-saves-a-snapshot-and-restarts-the-leader-last
spec:
  instance: {apiVersion: examples.reckon.dev/v1, kind: Etcd, metadata: {name: store}, spec: {version: 3.6.16}}
  steps:
    - expect: {state: Ready, ran: [deploy/join/1/promote, deploy/join/2/promote]}
    - output:
        deploy/status: {body: {leader: "10"}}
        deploy/list:
          body:
            members:
              - {ID: "10", peerURLs: ["http://store-0.store-peers.default.svc:2380"]}
              - {ID: "11", peerURLs: ["http://store-1.store-peers.default.svc:2380"]}
              - {ID: "12", peerURLs: ["http://store-2.store-peers.default.svc:2380"]}
    - fail: deploy/roll/store-0/check
    - patch: {spec: {version: 3.6.17}}
    - expect:
        state: Stalled
        ran: [deploy/save, deploy/roll/store-1/restart, deploy/roll/store-2/restart]
        notRun: [deploy/roll/store-0/restart, deploy/join/add]
    - output: {deploy/roll/store-0/check: ""}
    - request: retry
    - expect: {state: Ready, ran: [deploy/roll/store-0/restart], that: "${self.status.version == '3.6.17'}"}
---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: a-wrong-version-touches-no-member
spec:
  instance: {apiVersion: examples.reckon.dev/v1, kind: Etcd, metadata: {name: store}, spec: {version: 3.6.17}}
  steps:
    - expect: {state: Ready}
    - patch: {spec: {version: 3.8.0}}
    - expect: {state: Reconciling, reason: Approval, notRun: [deploy/image]}
    - fail: deploy/image
    - patch: {spec: {version: 3.6.177}}
    - expect:
        state: Stalled
        notRun: [deploy/voters, deploy/roll/restart]
        that: ${members.spec.template.spec.containers[0].image.endsWith(":v3.6.17")}
---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: scaling-down-asks-first-and-can-be-taken-back-halfway
spec:
  instance: {apiVersion: examples.reckon.dev/v1, kind: Etcd, metadata: {name: store}, spec: {version: 3.6.17}}
  steps:
    - expect: {state: Ready}
    - output:
        deploy/list:
          body:
            members:
              - &first {ID: "10", peerURLs: ["http://store-0.store-peers.default.svc:2380"]}
              - &second {ID: "11", name: store-1, peerURLs: ["http://store-1.store-peers.default.svc:2380"]}
              - {ID: "12", peerURLs: ["http://store-2.store-peers.default.svc:2380"]}
    - fail: deploy/leave/store-1/remove
    - patch: {spec: {size: 1}}
    - expect: {state: Reconciling, reason: Approval, notRun: [deploy/leave/remove]}
    - request: approve
    - expect: {state: Stalled, that: "${members.spec.replicas == 2 && size(data) == 3}"}
    - output: {deploy/list: {body: {members: [*first, *second]}}}
    - patch: {spec: {size: 3}}
    - expect:
        state: Ready
        ran: [deploy/join/2/clear, deploy/join/2/promote]
        notRun: [deploy/join/1/clear]
        that: ${members.spec.replicas == 3}
---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: a-learner-that-was-left-behind-keeps-its-data
spec:
  instance: {apiVersion: examples.reckon.dev/v1, kind: Etcd, metadata: {name: store}, spec: {version: 3.6.17, size: 1}}
  steps:
    - expect: {state: Ready}
    - output:
        deploy/list:
          body:
            members:
              - {ID: "10", peerURLs: ["http://store-0.store-peers.default.svc:2380"]}
              - {ID: "11", peerURLs: ["http://store-1.store-peers.default.svc:2380"], isLearner: true}
    - patch: {spec: {size: 3}}
    - expect: {state: Ready, ran: [deploy/join/1/promote, deploy/join/2/clear], notRun: [deploy/join/1/clear]}
