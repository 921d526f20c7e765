{{- define "notes.podSecurity" -}}
{runAsNonRoot: true, runAsUser: 999, fsGroup: 999, seccompProfile: {type: RuntimeDefault}}
{{- end }}
{{- define "notes.containerSecurity" -}}
{allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
{{- end }}
