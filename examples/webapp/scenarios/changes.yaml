apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: the-ingress-goes-with-its-service
spec:
  instance:
    apiVersion: examples.reckon.dev/v1
    kind: WebApp
    metadata: {name: shop}
    spec: {page: Welcome}
  steps:
    - expect:
        state: Ready
        that: ${service != null && ingress == null}
    - patch: {spec: {ingress: {enabled: true, host: shop.example.com}}}
    - expect:
        state: Ready
        that: ${ingress.spec.rules[0].host == "shop.example.com"}
    - patch: {spec: {service: {enabled: false}}}
    - expect:
        state: Ready
        that: ${service == null && ingress == null}
---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: a-deleted-service-is-put-back-with-no-run
spec:
  instance:
    apiVersion: examples.reckon.dev/v1
    kind: WebApp
    metadata: {name: shop}
    spec: {page: Welcome}
  steps:
    - expect: {state: Ready}
    - delete: service
    - expect:
        state: Ready
        notRun: [deploy]
        that: ${service != null}
---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata:
  name: no-service-until-the-pods-are-ready
spec:
  instance:
    apiVersion: examples.reckon.dev/v1
    kind: WebApp
    metadata: {name: shop}
    spec: {page: Welcome}
  steps:
    - fail: deploy/deployment
    - expect:
        state: Stalled
        notRun: [deploy/service]
    - output: {deploy/deployment: {}}
    - expect:
        state: Ready
        that: ${service != null}
