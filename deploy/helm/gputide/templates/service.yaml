apiVersion: v1
kind: Service
metadata: {{- include "gputide.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # The page and the metrics say why a pod is not ready.
  publishNotReadyAddresses: true
  selector: {{- include "gputide.selector" . | nindent 4 }}
  ports:
    - {name: web, port: {{ .Values.web.port }}, targetPort: web}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "gputide.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "gputide.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  # The shipped alerting rules expect the job name "gputide".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "gputide.selector" . | nindent 6 }}
  endpoints:
    - {{ merge (dict "port" "web" "scheme" (.Values.web.tls | ternary "https" "http")) .Values.serviceMonitor.endpoint | toJson }}
{{- end }}
