{{- if .Values.controller.enabled }}
{{- $args := list (printf "--namespace=%s" (toString .Values.namespace)) }}
{{ include "nodemeta.controller" (dict "root" . "command" "status" "args" $args "resources" .Values.controller.resources) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodemeta-status
  labels: {{- include "nodemeta.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [nodemeta.io]
    resources: [nodemetarules, nodemetaoverrides, nodemetareports]
    verbs: [list, watch]
  - apiGroups: [nodemeta.io]
    resources: [nodemetarules/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodemeta-status
  namespace: {{ quote .Values.namespace }}
  labels: {{- include "nodemeta.labels" . | nindent 4 }}
rules: # To tell a Node that lacks its agent from one that is meant to have none.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodemeta-status-events
  namespace: default # Where Events about objects with no namespace go.
  labels: {{- include "nodemeta.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
{{- range list
  (dict "kind" "ClusterRole" "name" "nodemeta-status")
  (dict "kind" "Role" "name" "nodemeta-status" "namespace" .Values.namespace)
  (dict "kind" "Role" "name" "nodemeta-status-events" "namespace" "default") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "nodemeta.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: nodemeta-status, namespace: {{ quote $.Values.namespace }}}
{{- end }}
{{- end }}
