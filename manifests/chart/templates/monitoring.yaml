{{- define "nodemeta.monitoringMetadata" -}}
name: nodemeta
namespace: {{ .Values.namespace }}
labels: {{- mustMerge (dict) .Values.monitoring.labels (include "nodemeta.labels" . | fromYaml) | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "nodemeta.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "nodemeta.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      relabelings:
        - {targetLabel: job, replacement: nodemeta}
        - {targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
{{- end }}
{{- if .Values.monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "nodemeta.monitoringMetadata" . | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "docs/runbook.md" .Values.monitoring.runbookURL | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "nodemeta.monitoringMetadata" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  nodemeta.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
