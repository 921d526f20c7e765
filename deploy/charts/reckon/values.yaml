nats:
  # External JetStream servers, with commas between them. With none, one pod runs an embedded server on a volume.
  url: ""
  prefix: reckon
  domain: ""
  inboxPrefix: ""
  tlsFirst: false
  # A Secret in the release's namespace, and its key for each thing that it holds. The embedded
  # server accepts the token, or the user and password, beside the passwords that it generates, and serves cert and key.
  secret:
    name: ""
    keys: {creds: "", nkey: "", token: "", user: "", password: "", ca: "", cert: "", key: ""}

embedded:
  # Lets handlers and agents connect through the Service, with the passwords in the Secrets reckon-nats-*.
  # Otherwise the server listens on loopback, which the reckon command reaches through the API server.
  expose: false
  storage: 20Gi
  storageClassName: ""

# The number of pods with external JetStream.
replicas: 3

# Further flags of reckon serve, such as --max-history-size=10Gi.
extraArgs: []
# Further variables, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env: []

# For the Prometheus Operator. The labels are those by which your Prometheus selects PodMonitors.
podMonitor:
  enabled: false
  labels: {}

admission:
  # Refuses a request that does not name its writer as its author, and an approval by a user who lacks the verb approve.
  enabled: true
  # Kubernetes copies annotations between Deployments and ReplicaSets, under other users' names.
  # On these kinds a request is checked only if it comes with a label, as the reckon command writes it.
  exempt:
    - {apiGroups: [apps], apiVersions: ["*"], operations: ["*"], resources: [deployments, replicasets]}

image:
  # No image is published: build deploy/Dockerfile and push it where your cluster can pull it.
  repository: reckon
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

log: {level: info, format: json}

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 2Gi}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
