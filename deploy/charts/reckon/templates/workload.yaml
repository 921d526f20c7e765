{{- $nats := .Values.nats }}
{{- $embedded := not $nats.url }}
{{- $exposed := and $embedded .Values.embedded.expose }}
{{- $files := list }}
{{- $env := list }}
{{- if dig "limits" "memory" "" (default dict .Values.resources) }}
  {{- $env = list (dict "name" "GOMEMLIMIT" "valueFrom" (dict "resourceFieldRef" (dict "resource" "limits.memory"))) }}
{{- end }}
{{- range $own := .Values.env }}
  {{- if eq $own.name "GOMEMLIMIT" }}{{ $env = list }}{{ end }}
{{- end }}
{{- if $embedded }}
  {{- $env = append $env (dict "name" "RECKON_POD_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.name"))) }}
{{- end }}
{{- $env = concat $env .Values.env }}
{{- range $what, $key := $nats.secret.keys }}
  {{- if $key }}
    {{- $source := dict "name" (required "set nats.secret.name to the Secret that has these keys" $nats.secret.name) "key" $key }}
    {{- $variable := dict "name" (print "NATS_" (upper $what)) }}
    {{- if has $what (list "token" "user" "password") }}
      {{- $_ := set $variable "valueFrom" (dict "secretKeyRef" $source) }}
    {{- else }}
      {{- $_ := set $variable "value" (print "/etc/reckon/nats/" $what) }}
      {{- $files = append $files (dict "key" $key "path" $what) }}
    {{- end }}
    {{- $env = append $env $variable }}
  {{- end }}
{{- end -}}
apiVersion: apps/v1
kind: {{ ternary "StatefulSet" "Deployment" $embedded }}
{{ include "reckon.metadata" (list . "" true) }}
spec:
  {{- if $embedded }}
  replicas: 1
  # By default a pod that is not ready is never replaced, so no upgrade could mend a full stream.
  podManagementPolicy: Parallel
  serviceName: {{ include "reckon.name" . | quote }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ .Values.embedded.storage | quote }}}}
        {{- with .Values.embedded.storageClassName }}
        storageClassName: {{ . | quote }}
        {{- end }}
  {{- else }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "reckon.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "reckon.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "reckon.name" . | quote }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      {{- if not $embedded }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "reckon.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: reckon
          image: {{ printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            {{- if $embedded }}
            - --data-dir=/var/lib/reckon
            - --nats-listen={{ ternary "0.0.0.0" "127.0.0.1" (not (not $exposed)) }}:4222
            {{- else }}
            - {{ print "--nats=" $nats.url | quote }}
            {{- end }}
            {{- range $flag, $value := dict "prefix" $nats.prefix "js-domain" $nats.domain "inbox-prefix" $nats.inboxPrefix "tlsfirst" $nats.tlsFirst "log-level" .Values.log.level "log-format" .Values.log.format }}
            {{- if $value }}
            - {{ printf "--%s=%v" $flag $value | quote }}
            {{- end }}
            {{- end }}
            - --system-namespace={{ .Release.Namespace }}
            - --listen=:8080
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          {{- with $env }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            {{- if $exposed }}
            - {name: nats, containerPort: 4222}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- if or $embedded $files }}
          volumeMounts:
            {{- if $embedded }}
            - {name: data, mountPath: /var/lib/reckon}
            {{- end }}
            {{- if $files }}
            - {name: nats, mountPath: /etc/reckon/nats, readOnly: true}
            {{- end }}
          {{- end }}
      {{- with $files }}
      volumes:
        - name: nats
          secret: {secretName: {{ $nats.secret.name | quote }}, items: {{ toJson . }}}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
