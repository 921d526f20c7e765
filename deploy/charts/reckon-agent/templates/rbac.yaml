apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "agent.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "agent.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "agent.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "agent.labels" . | nindent 4 }}
rules:
  # The key with which Secret values are hashed, and the saved renders of charts, whose names are not known beforehand.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "agent.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "agent.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "agent.name" . }}}
{{ include "agent.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "agent.clusterName" . | quote }}
  labels: {{- include "agent.labels" . | nindent 4 }}
rules:
  # The cluster's identity, and what decides whether a workload, a Job or a volume claim is ready.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
  # Whether deleting an object would take a claim along.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get]}
  {{- $made := list }}
  {{- range .Values.rbac.rules }}
  {{- if or (has "create" .verbs) (has "*" .verbs) }}
  {{- $made = concat $made (.resources | default list) }}
  {{- end }}
  {{- end }}
  {{- if or (has "jobs" $made) (has "pods" $made) }}
  # To take their values out of what a container says. Whoever may make pods can already read them.
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  {{- end }}
  {{- if has "statefulsets" $made }}
  # To replace a broken pod that blocks a roll.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- end }}
  {{- if .Values.rbac.clusterAdmin }}
  - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
  {{- end }}
  {{- with .Values.rbac.rules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "agent.clusterName" . | quote }}
  labels: {{- include "agent.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "agent.clusterName" . | quote }}}
{{ include "agent.subjects" . }}
