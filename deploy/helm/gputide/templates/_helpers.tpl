{{- define "gputide.name" -}}
{{- contains "gputide" .Release.Name | ternary .Release.Name (print .Release.Name "-gputide") | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "gputide.selector" -}}
app.kubernetes.io/name: gputide
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gputide.labels" -}}
{{ include "gputide.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "gputide.metadata" -}}
name: {{ include "gputide.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "gputide.labels" . | nindent 2 }}
{{- end }}

{{/* Installations in two namespaces must not share a role. */}}
{{- define "gputide.roleName" -}}
{{ include "gputide.name" . }}:{{ .Release.Namespace }}
{{- end }}
