{{- /* The file goes in as it is. These checks catch what would work on a host, but not in a pod. */}}
{{- $config := .Values.config }}
{{- $keys := regexReplaceAll `(?m)(#|^\s*//|;\s*//).*$` $config ";" }}
{{- $port := .Values.web.port | int }}
{{- if not (regexMatch `\blisten\s*[=:]` $keys) }}
  {{- if .Values.web.tls }}{{ fail "web.tls is set, but config has no `listen` with a certificate" }}{{ end }}
  {{- $config = printf "%s\nlisten = \":%d\";\n" $config $port }}
{{- else if not (regexMatch (printf `"(0\.0\.0\.0|\[::\])?:%d"` $port) $keys) }}
  {{- fail (printf "the probes cannot reach the address of `listen` in config; make it \":%d\", or set web.port" $port) }}
{{- end }}
{{- if and (regexMatch `\bstate_dir\s*[=:]` $keys) (not (regexMatch `\bstate_dir\s*[=:]\s*"/var/lib/gputide[/"]` $keys)) }}
  {{- fail "the journal's volume is /var/lib/gputide; take `state_dir` out of config" }}
{{- end }}
{{- if and .Values.standby (not (regexMatch `\blease\s*[=:]` $keys)) }}
  {{- fail (printf "without a Lease both pods would act; add lease = { namespace = %q; }; to config" .Release.Namespace) }}
{{- end }}
{{- if and .Values.rbac.create (not .Values.rbac.role) (regexMatch `\bmode\s*[=:]\s*"enforce"` $keys) }}
  {{- fail "the default role is read-only; run `gputide rbac -c FILE > role.yaml`, and add --set-file rbac.role=role.yaml" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "gputide.metadata" . | nindent 2 }}
data: {{- merge (dict "gputide.conf" $config) .Values.files | toYaml | nindent 2 }}
