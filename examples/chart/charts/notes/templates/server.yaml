{{- /* Helm draws another password at each upgrade. Reckon keeps the first. */}}
{{- $password := randAlphaNum 24 }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  password: {{ $password | quote }}
  httpd.conf: "/:admin:{{ $password }}"
{{- range list "data" "backups" }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $.Release.Name }}-{{ . }}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 100Mi}}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {notes: {{ .Release.Name | quote }}}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {notes: {{ .Release.Name | quote }}}
  template:
    metadata:
      labels: {notes: {{ .Release.Name | quote }}}
      annotations: {checksum/password: {{ sha256sum $password | quote }}}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext: {{ include "notes.podSecurity" . }}
      containers:
        - name: httpd
          image: {{ .Values.image | quote }}
          command: [httpd, -f, -p, "8080", -h, /data, -c, /login/httpd.conf, -r, {{ .Values.title | quote }}]
          securityContext: {{ include "notes.containerSecurity" . }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: backups, mountPath: /backups}
            - {name: login, mountPath: /login}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: {{ .Release.Name }}-data}}
        - {name: backups, persistentVolumeClaim: {claimName: {{ .Release.Name }}-backups}}
        - {name: login, secret: {secretName: {{ .Release.Name }}}}
