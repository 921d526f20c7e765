apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations:
    helm.sh/hook: post-install,pre-upgrade
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      securityContext: {{ include "notes.podSecurity" . }}
      # The volume is on the server's node.
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {notes: {{ .Release.Name | quote }}}}}
      containers:
        - name: migrate
          image: busybox:1
          command: [sh, -c, "echo {{ .Release.Revision }} >> /data/migrations"]
          securityContext: {{ include "notes.containerSecurity" . }}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: {{ .Release.Name }}-data}}
