# A Claim owns a Part, and both hold a ConfigMap.
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: claim}
spec:
  defines:
    group: test.reckon.dev
    version: v1
    kind: Claim
    spec: {size: integer | default=1}
  uses:
    - {id: profile, hold: true, ref: {apiVersion: v1, kind: ConfigMap, name: profile}}
  resources:
    - id: part
      template:
        apiVersion: test.reckon.dev/v1
        kind: Part
        metadata: {name: "${self.metadata.name}"}
        spec: {size: "${self.spec.size}"}
---
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: part}
spec:
  defines:
    group: test.reckon.dev
    version: v1
    kind: Part
    spec: {size: integer | required=true}
  uses:
    - {id: profile, hold: true, ref: {apiVersion: v1, kind: ConfigMap, name: profile}}
  resources:
    - id: settings
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${self.metadata.name}-settings"}
        data: {size: "${string(self.spec.size)}", tier: "${profile.data.tier}"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: profile}
data: {tier: gold}
