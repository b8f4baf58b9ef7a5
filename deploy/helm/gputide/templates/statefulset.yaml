{{- $scheme := .Values.web.tls | ternary "HTTPS" "HTTP" -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "gputide.metadata" . | nindent 2 }}
  annotations:
    gputide/elastic: "false"
spec:
  serviceName: {{ include "gputide.name" . }}
  replicas: {{ .Values.standby | ternary 2 1 }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "gputide.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "gputide.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ include "gputide.name" . }}
      enableServiceLinks: false
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity:
        {{- with .Values.spotLabels }}
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  {{- range $key, $values := . }}
                  - {key: {{ quote $key }}, operator: {{ empty $values | ternary "DoesNotExist" "NotIn" }}, values: {{ toJson $values }}}
                  {{- end }}
        {{- end }}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "gputide.selector" . | nindent 18 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gputide
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, --watch-config]
          env: {{ toJson .Values.env }}
          ports:
            - {name: web, containerPort: {{ .Values.web.port }}}
          # Checking a large journal can take a while.
          startupProbe:
            httpGet: {path: /healthz, port: web, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: web, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: web, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/gputide, readOnly: true}
            - {name: journal, mountPath: /var/lib/gputide}
            - {name: tmp, mountPath: /tmp}
      volumes:
        # In one volume, a change to any file replaces gputide.conf too, and so causes a reload.
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: {{ include "gputide.name" . }}}
              {{- range .Values.secrets }}
              - secret: {name: {{ quote . }}}
              {{- end }}
        - {name: tmp, emptyDir: {}}
  {{- if not .Values.persistence.enabled }}
        - {name: journal, emptyDir: {}}
  {{- else }}
  volumeClaimTemplates:
    - metadata: {name: journal}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.persistence.size }}}
  {{- end }}
{{- if .Values.standby }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "gputide.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "gputide.selector" . | nindent 6 }}
{{- end }}
