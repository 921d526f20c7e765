# A made-up Peer names another, which has to be made up too.
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: peer}
spec:
  defines:
    group: test.reckon.dev
    version: v1
    kind: Peer
    spec: {next: string | required=true}
  uses:
    - {id: next, ref: {apiVersion: test.reckon.dev/v1, kind: Peer, name: "${self.spec.next}"}}
