# Every verb, a generated password, a retained volume and a rollback.
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: store}
spec:
  defines:
    group: test.reckon.dev
    version: v1
    kind: Store
    spec:
      image: string | default="store:1"
      replicas: integer | default=1 minimum=1
      host: string | required=true
    status:
      ready: ${server.status.readyReplicas}
  resources:
    - id: login
      template:
        apiVersion: v1
        kind: Secret
        metadata: {name: "${self.metadata.name}-login"}
        stringData: {password: "${randomSecret(20)}"}
    - id: volume
      deletion: Retain
      adopt: Retained
      template:
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: "${self.metadata.name}-data"}
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
    - id: server
      after: [login, volume]
      template:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: "${self.metadata.name}"}
        spec:
          replicas: ${self.spec.replicas}
          selector: {matchLabels: {app: "${self.metadata.name}"}}
          template:
            metadata: {labels: {app: "${self.metadata.name}"}}
            spec: {containers: [{name: main, image: "${self.spec.image}"}]}
  plans:
    - name: deploy
      steps:
        - {name: start, apply: [login, volume, server]}
        - name: seed
          once: true
          retries: 1
          job: &job
            template: {spec: {restartPolicy: Never, containers: [{name: main, image: tool}]}}
        - {name: register, call: {handler: register, undo: unregister, input: {host: "${self.spec.host}"}}}
    - name: upgrade
      onChange: [spec.image]
      interruptible: false
      onFailure: [rollback]
      steps:
        - {name: confirm, approve: {message: "To ${self.spec.image}"}}
        - {name: dump, job: *job}
        - {name: roll, apply: [server]}
    - name: restart
      steps:
        - {name: stop, apply: [server], with: {spec: {replicas: 0}}}
        - {name: pause, sleep: 1s}
        - {name: start, apply: [server]}
        - {name: check, wait: "${server.status.readyReplicas > 0}"}
    - name: rotate
      steps:
        - {name: drop, delete: [login]}
        - {name: make, apply: [login]}
    - name: delete
      steps: [{name: last-dump, job: *job}]
