# Each value is described in values.schema.json, from which docs/reference/chart.md is generated.
image:
  repository: localhost/nodemeta
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

namespace: nodemeta-system
createNamespace: true

observe: false
tags: []
topologyLabels: false
gate:
  key: nodemeta.io/uninitialized
  waitFor: []
fence:
  enabled: true
  allow: []
talos:
  role: ""

apiServer:
  host: ""
  port: 6443
privileged: true
port: 9757
logFormat: text

resources:
  requests: {cpu: 5m, memory: 64Mi}
  limits: {memory: 128Mi}
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - operator: Exists
priorityClassName: system-node-critical
podAnnotations: {}
maxUnavailable: 10%

monitoring:
  podMonitor: false
  prometheusRule: false
  dashboard: false
  labels: {}
  runbookURL: docs/runbook.md
