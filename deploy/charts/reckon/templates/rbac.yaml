apiVersion: v1
kind: ServiceAccount
{{ include "reckon.metadata" (list . "" true) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "reckon.metadata" (list . "" true) }}
rules:
  # The key with which Secret values are hashed, and the saved renders of charts, whose names are not known beforehand.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, create, delete]}
  {{- if not .Values.nats.url }}
  # The embedded server's passwords.
  - {apiGroups: [""], resources: [secrets], resourceNames: [reckon-nats-admin, reckon-nats-reader, reckon-nats-handler], verbs: [patch]}
---
# Bind this to those who may read the histories of every namespace. The reckon command reaches them by a port-forward.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "reckon.metadata" (list . "-reader" true) }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [reckon-nats-reader], verbs: [get]}
  - {apiGroups: [""], resources: [pods], resourceNames: [{{ include "reckon.name" . }}-0], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], resourceNames: [{{ include "reckon.name" . }}-0], verbs: [get, create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "reckon.metadata" (list . "" true) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "reckon.name" . | quote }}}
{{ include "reckon.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "reckon.metadata" (list . ":core" false) }}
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
# Bind this to those on call. It shows Workflows, their rollouts and Targets, and the Lease says in which namespace Reckon is.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "reckon.metadata" (list . "-reader" false) }}
rules:
  - {apiGroups: [reckon.dev], resources: [workflows, targets], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [reckon-installation], verbs: [get]}
---
# `reckon rbac FILE` prints a role with this label for each workflow.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "reckon.metadata" (list . "" false) }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {reckon.dev/aggregate-to-reckon: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "reckon.metadata" (list . "" false) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "reckon.name" . | quote }}}
{{ include "reckon.subjects" . }}
