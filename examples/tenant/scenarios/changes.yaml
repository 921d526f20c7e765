apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: members-get-and-lose-their-bindings
spec:
  instance:
    apiVersion: examples.reckon.dev/v1
    kind: Tenant
    metadata: {name: payments}
    spec: {host: pay.example.com, members: [{name: lead, role: admin}]}
  steps:
    - expect: {state: Ready, ran: [deploy/register]}
    - patch: {spec: {members: [{name: developer}]}}
    - expect:
        state: Ready
        that: ${members.map(m, [m.subjects[0].name, m.roleRef.name]) == [["developer", "edit"]]}
---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: a-taken-host-name-stalls-until-a-retry
spec:
  instance:
    apiVersion: examples.reckon.dev/v1
    kind: Tenant
    metadata: {name: payments}
    spec: {host: pay.example.com, members: [{name: lead, role: admin}]}
  steps:
    - fail: deploy/register
    - expect: {state: Stalled, reason: HandlerGaveUp}
    - output:
        deploy/register: {host: pay.example.com}
    - request: retry
    - expect:
        state: Ready
        that: ${self.status.host == "pay.example.com"}
