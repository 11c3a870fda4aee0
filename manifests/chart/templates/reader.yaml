# All that `diff`, `snapshot`, `status` and `wait` read. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodemeta-reader
  labels: {{- include "nodemeta.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [nodemeta.io]
    resources: [nodemetarules, nodemetaoverrides, nodemetareports]
    verbs: [get, list, watch]
  # To name what a change would disrupt, and to tell which Nodes have, or should have, an agent.
  - apiGroups: [""]
    resources: [pods, persistentvolumes]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [list]
