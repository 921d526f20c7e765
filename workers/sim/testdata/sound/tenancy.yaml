# Tenancies come and go while their Pool, an instance itself, is deleted and made again.
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: pool}
spec:
  defines:
    group: test.reckon.dev
    version: v1
    kind: Pool
    spec: {zone: string | default="north"}
  resources:
    - id: ledger
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${self.metadata.name}-ledger"}
        data: {zone: "${self.spec.zone}"}
---
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: tenancy}
spec:
  defines:
    group: test.reckon.dev
    version: v1
    kind: Tenancy
    spec: {note: string | default="none"}
  uses:
    - {id: pool, hold: true, ref: {apiVersion: test.reckon.dev/v1, kind: Pool, name: shared}}
  resources:
    - id: ticket
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${self.metadata.name}-ticket"}
        data: {zone: "${pool.spec.zone}", note: "${self.spec.note}"}
---
apiVersion: v1
kind: List
items:
  - {apiVersion: test.reckon.dev/v1, kind: Pool, metadata: {name: shared}, spec: {}}
  - {apiVersion: test.reckon.dev/v1, kind: Tenancy, metadata: {name: left}, spec: {}}
  - {apiVersion: test.reckon.dev/v1, kind: Tenancy, metadata: {name: right}, spec: {}}
