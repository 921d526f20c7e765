# What etcd answers in the search, and in a scenario that does not say.
apiVersion: reckon.dev/v1alpha1
kind: Outputs
outputs:
  deploy:
    list: {body: {members: [{ID: "10", peerURLs: ["http://store-0.store-peers.default.svc:2380"]}]}}
    save: &saved {at: 1, files: [routine-1.db]}
    join/find: &found {body: {members: []}}
  snapshot: {save: *saved}
  restore: {save: *saved, join/find: *found}
