# The name of this cluster's Target on the hub. Required.
target: ""

nats:
  # The hub's NATS servers, with commas between them. Required.
  url: ""
  # The hub's --prefix and --js-domain.
  prefix: reckon
  domain: ""
  # A Secret in the release's namespace, and its key for each thing that it holds.
  secret:
    name: ""
    keys:
      creds: ""
      nkey: ""
      token: ""
      user: ""
      password: ""
      ca: ""
      cert: ""
      key: ""
  tlsFirst: false

image:
  # No image is published: build deploy/Dockerfile and push it where your clusters can pull it.
  repository: reckon
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Agents keep no state. With two, one may be lost without the target going offline.
replicas: 1

# Further flags of reckon agent, and further variables, such as OTEL_EXPORTER_OTLP_ENDPOINT.
extraArgs: []
env: []

rbac:
  # What the hub may do in this cluster. Give each kind that workflows put here the verbs
  # get, list, watch, create, patch and delete. With no rules, the agent can change nothing.
  rules: []
  # Allows everything instead.
  clusterAdmin: false

log:
  level: info
  format: json

resources:
  requests: {cpu: 20m, memory: 64Mi}
  # Each of up to six processes that render charts may use 192 MiB.
  limits: {memory: 2Gi}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
