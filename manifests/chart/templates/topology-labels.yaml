{{- if .Values.topologyLabels }}
apiVersion: nodemeta.io/v1alpha1
kind: NodeMetaRule
metadata:
  name: topology-labels
  labels: {{- include "nodemeta.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade # Its CRD has to come first.
spec: {{- .Files.Get "files/topology-labels.yaml" | nindent 2 }}
{{- end }}
