apiVersion: v1
kind: Namespace
metadata: {name: reckon-system}
---
# Source: reckon/templates/service.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "reckon"
  namespace: "reckon-system"
  labels:
    app.kubernetes.io/name: reckon
    app.kubernetes.io/instance: "reckon"
spec:
  maxUnavailable: 1
  # An outage of NATS leaves every worker unready, and must not hold up the draining of nodes.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: reckon
      app.kubernetes.io/instance: "reckon"

---
# Source: reckon/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "reckon"
  namespace: "reckon-system"
  labels:
    app.kubernetes.io/name: reckon
    app.kubernetes.io/instance: "reckon"
---
# Source: reckon/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "reckon:core"
  labels:
    app.kubernetes.io/name: reckon
    app.kubernetes.io/instance: "reckon"
    reckon.dev/aggregate-to-reckon: "true"
rules:
  - {apiGroups: [reckon.dev], resources: [workflows], verbs: [get, list, watch, patch]}
  - {apiGroups: [reckon.dev], resources: [targets], verbs: [get, list, watch]}
  - {apiGroups: [reckon.dev], resources: [workflows/status, targets/status], verbs: [patch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  # Whether deleting an object would take a claim along.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get]}
  # The Lease, in the namespace default, that keeps a second installation off the cluster.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [reckon-installation], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
# Source: reckon/templates/rbac.yaml
# Bind this to those on call. It shows Workflows, their rollouts and Targets, and the Lease says in which namespace Reckon is.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "reckon-reader"
  labels:
    app.kubernetes.io/name: reckon
    app.kubernetes.io/instance: "reckon"
rules:
  - {apiGroups: [reckon.dev], resources: [workflows, targets], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [reckon-installation], verbs: [get]}
---
# Source: reckon/templates/rbac.yaml
# `reckon rbac FILE` prints a role with this label for each workflow.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "reckon"
  labels:
    app.kubernetes.io/name: reckon
    app.kubernetes.io/instance: "reckon"
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {reckon.dev/aggregate-to-reckon: "true"}
---
# Source: reckon/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "reckon"
  labels:
    app.kubernetes.io/name: reckon
    app.kubernetes.io/instance: "reckon"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "reckon"}
subjects:
  - {kind: ServiceAccount, name: "reckon", namespace: "reckon-system"}

---
# Source: reckon/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "reckon"
  namespace: "reckon-system"
  labels:
    app.kubernetes.io/name: reckon
    app.kubernetes.io/instance: "reckon"
rules:
  # The key with which Secret values are hashed, and the saved renders of charts, whose names are not known beforehand.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, create, delete]}
---
# Source: reckon/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "reckon"
  namespace: "reckon-system"
  labels:
    app.kubernetes.io/name: reckon
    app.kubernetes.io/instance: "reckon"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "reckon"}
subjects:
  - {kind: ServiceAccount, name: "reckon", namespace: "reckon-system"}
---
# Source: reckon/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: "reckon"
  namespace: "reckon-system"
  labels:
    app.kubernetes.io/name: reckon
    app.kubernetes.io/instance: "reckon"
spec:
  # The embedded server and the metrics are needed most when the pod is not ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: reckon
    app.kubernetes.io/instance: "reckon"
  ports:
    - {name: http, port: 8080, targetPort: http}
---
# Source: reckon/templates/workload.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "reckon"
  namespace: "reckon-system"
  labels:
    app.kubernetes.io/name: reckon
    app.kubernetes.io/instance: "reckon"
spec:
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: reckon
      app.kubernetes.io/instance: "reckon"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: reckon
        app.kubernetes.io/instance: "reckon"
    spec:
      serviceAccountName: "reckon"
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: reckon
              app.kubernetes.io/instance: "reckon"
      containers:
        - name: reckon
          image: "reckon:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - "--nats=nats://nats.nats:4222"
            - "--inbox-prefix=_INBOX_worker"
            - "--log-format=json"
            - "--log-level=info"
            - "--prefix=reckon"
            - --system-namespace=reckon-system
            - --listen=:8080
          env: [{"name":"GOMEMLIMIT","valueFrom":{"resourceFieldRef":{"resource":"limits.memory"}}},{"name":"NATS_PASSWORD","valueFrom":{"secretKeyRef":{"key":"password","name":"reckon-nats"}}},{"name":"NATS_USER","valueFrom":{"secretKeyRef":{"key":"user","name":"reckon-nats"}}}]
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources: {"limits":{"memory":"2Gi"},"requests":{"cpu":"100m","memory":"256Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}

---
# Source: reckon/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "reckon-request-author"
  labels:
    app.kubernetes.io/name: reckon
    app.kubernetes.io/instance: "reckon"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: [UPDATE], resources: ["*", "*/status"]}
    excludeResourceRules: [{"apiGroups":["apps"],"apiVersions":["*"],"operations":["*"],"resources":["deployments","replicasets"]}]
  matchConditions:
    # A request names its object's UID, which nobody knows at a create.
    - name: has-requests
      expression: >-
        request.operation == 'UPDATE' && has(object.metadata.annotations) &&
        object.metadata.annotations.exists(name, name.startsWith('request.reckon.dev/'))
  variables:
    - name: written
      expression: >-
        object.metadata.annotations.filter(name, name.startsWith('request.reckon.dev/') &&
          !(has(oldObject.metadata.annotations) && name in oldObject.metadata.annotations &&
            oldObject.metadata.annotations[name] == object.metadata.annotations[name] &&
            (!has(object.metadata.labels) || !(name in object.metadata.labels) ||
              has(oldObject.metadata.labels) && name in oldObject.metadata.labels))
        ).map(name, string(object.metadata.annotations[name]))
  validations:
    # A policy cannot parse JSON, so it goes by how the text starts and ends. A worker refuses a repeated field.
    - expression: >-
        variables.written.all(text,
          text.substring(0, size(text) - size(text.find(r'(,"at":"[^"\\]*")?\}$')))
            .endsWith(',"by":' + strings.quote(request.userInfo.username)))
      messageExpression: >-
        'a Reckon request must name its writer: end its JSON with "by":' + strings.quote(request.userInfo.username) + '}, or use the reckon command'
      reason: Forbidden
    # Whatever cannot be seen to leave approvals alone needs the verb. An escaped letter could spell mayApprove.
    - expression: >-
        variables.written.all(text,
          text.matches(r'^\s*\{\s*"action"\s*:\s*"(run|retry|skip|cancel|suspend|resume|adopt)"') ||
          text.matches(r'^\s*\{\s*"action"\s*:\s*"abandon"') && !text.matches(r'"mayApprove"|\\u00[4-7]')) ||
        authorizer.requestResource.check('approve').allowed()
      messageExpression: >-
        'to answer or pass over an approval, ' + strings.quote(request.userInfo.username) + ' needs the verb "approve" on ' +
        request.resource.resource + ': bind the approver role that `reckon rbac` prints. Any other request must start with its "action"'
      reason: Forbidden
---
# Source: reckon/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "reckon-labelled-request-author"
  labels:
    app.kubernetes.io/name: reckon
    app.kubernetes.io/instance: "reckon"
spec:
  failurePolicy: Fail
  matchConstraints:
    # On these kinds annotations are copied about and labels are not, so only a request with a label of its name is checked.
    resourceRules: [{"apiGroups":["apps"],"apiVersions":["*"],"operations":["*"],"resources":["deployments","replicasets"]}]
  matchConditions:
    # A request names its object's UID, which nobody knows at a create.
    - name: has-requests
      expression: >-
        request.operation == 'UPDATE' && has(object.metadata.annotations) &&
        object.metadata.annotations.exists(name, name.startsWith('request.reckon.dev/'))
  variables:
    - name: written
      expression: >-
        object.metadata.annotations.filter(name, name.startsWith('request.reckon.dev/') &&
          has(object.metadata.labels) && name in object.metadata.labels &&
          !(has(oldObject.metadata.annotations) && name in oldObject.metadata.annotations &&
            oldObject.metadata.annotations[name] == object.metadata.annotations[name] &&
            (!has(object.metadata.labels) || !(name in object.metadata.labels) ||
              has(oldObject.metadata.labels) && name in oldObject.metadata.labels))
        ).map(name, string(object.metadata.annotations[name]))
  validations:
    # A policy cannot parse JSON, so it goes by how the text starts and ends. A worker refuses a repeated field.
    - expression: >-
        variables.written.all(text,
          text.substring(0, size(text) - size(text.find(r'(,"at":"[^"\\]*")?\}$')))
            .endsWith(',"by":' + strings.quote(request.userInfo.username)))
      messageExpression: >-
        'a Reckon request must name its writer: end its JSON with "by":' + strings.quote(request.userInfo.username) + '}, or use the reckon command'
      reason: Forbidden
    # Whatever cannot be seen to leave approvals alone needs the verb. An escaped letter could spell mayApprove.
    - expression: >-
        variables.written.all(text,
          text.matches(r'^\s*\{\s*"action"\s*:\s*"(run|retry|skip|cancel|suspend|resume|adopt)"') ||
          text.matches(r'^\s*\{\s*"action"\s*:\s*"abandon"') && !text.matches(r'"mayApprove"|\\u00[4-7]')) ||
        authorizer.requestResource.check('approve').allowed()
      messageExpression: >-
        'to answer or pass over an approval, ' + strings.quote(request.userInfo.username) + ' needs the verb "approve" on ' +
        request.resource.resource + ': bind the approver role that `reckon rbac` prints. Any other request must start with its "action"'
      reason: Forbidden
---
# Source: reckon/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "reckon-request-author"
  labels:
    app.kubernetes.io/name: reckon
    app.kubernetes.io/instance: "reckon"
spec:
  policyName: reckon-request-author
  validationActions: [Deny]
---
# Source: reckon/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "reckon-labelled-request-author"
  labels:
    app.kubernetes.io/name: reckon
    app.kubernetes.io/instance: "reckon"
spec:
  policyName: reckon-labelled-request-author
  validationActions: [Deny]
