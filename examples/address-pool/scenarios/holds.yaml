apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: the-template-stays-until-the-address-is-given-back
spec:
  instance:
    apiVersion: pool.examples.reckon.dev/v1
    kind: Data
    metadata: {name: rack-11}
    spec: {template: rack, host: 11}
  steps:
    - expect:
        state: Ready
        that: ${self.status.address == "10.0.7.11"}
    - fail: delete/give-back
    - delete: template
    - delete: self
    - expect:
        state: Stalled
        that: ${template != null}
    - output: {delete/give-back: {}}
    - request: retry
    - expect:
        state: Ended
        that: ${template == null}
