{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Values.namespace }}
  labels: {{- include "nodemeta.labels" . | nindent 4 }}
    {{- range list "enforce" "warn" "audit" }}
    pod-security.kubernetes.io/{{ . }}: privileged
    {{- end }}
{{- end }}
