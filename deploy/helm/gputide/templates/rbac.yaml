apiVersion: v1
kind: ServiceAccount
metadata: {{- include "gputide.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- if .Values.rbac.create }}
{{- /* Each role that `gputide rbac` printed, under this release's name and bound to its account. */}}
{{- $found := false }}
{{- range regexSplit `(?m)^---\s*$` (.Values.rbac.role | default (.Files.Get "files/role.yaml")) -1 }}
{{- $role := fromYaml . }}
{{- if $role.Error }}{{ fail (print "rbac.role is not what `gputide rbac` prints: " $role.Error) }}{{ end }}
{{- if has $role.kind (list "Role" "ClusterRole") }}
{{- $found = true }}
{{- $metadata := dict "name" (include "gputide.roleName" $) "labels" (include "gputide.labels" $ | fromYaml) }}
{{- $metadata = merge $metadata (pick $role.metadata "namespace") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role.kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml $role.rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role.kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $role.kind }}
  name: {{ $metadata.name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "gputide.name" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- if not $found }}{{ fail "rbac.role has no role in it; give it what `gputide rbac` prints, without --json" }}{{ end }}
{{- end }}
