apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: peer}
spec:
  defines: {group: test.reckon.dev, version: v1, kind: Peer, spec: {other: string | required=true}}
  uses:
    - {id: other, hold: true, ref: {apiVersion: test.reckon.dev/v1, kind: Peer, name: "${self.spec.other}"}}
  resources:
    - id: link
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}"}, data: {to: "${other.metadata.name}"}}
---
{apiVersion: test.reckon.dev/v1, kind: Peer, metadata: {name: left}, spec: {other: right}}
---
{apiVersion: test.reckon.dev/v1, kind: Peer, metadata: {name: right}, spec: {other: left}}
