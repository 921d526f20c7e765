apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: a-failed-canary-spares-production
spec:
  instance:
    apiVersion: examples.reckon.dev/v1
    kind: Storefront
    metadata: {name: shop}
    spec: {image: "nginx:1.27"}
  steps:
    - expect:
        state: Ready
        that: ${web.map(w, w.spec.replicas) == [1, 2]}
    - fail: deploy/canary
    - patch: {spec: {image: "nginx:1.28"}}
    - expect:
        state: Stalled
        ran: [rollback]
        notRun: [deploy/production]
        that: ${web.map(w, w.spec.template.spec.containers[0].image) == ["nginx:1.27", "nginx:1.27"]}
---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: a-new-target-gets-the-storefront
spec:
  instance:
    apiVersion: examples.reckon.dev/v1
    kind: Storefront
    metadata: {name: shop}
    spec: {image: "nginx:1.27"}
  steps:
    - expect: {state: Ready}
    - apply:
        apiVersion: reckon.dev/v1alpha1
        kind: Target
        metadata: {name: target-3, labels: {examples.reckon.dev/stage: production}}
    - expect:
        state: Ready
        that: ${settings.map(s, s.data.cluster) == ["target-1", "target-2", "target-3"]}
