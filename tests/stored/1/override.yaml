apiVersion: nodemeta.io/v1alpha1
kind: NodeMetaOverride
metadata: {name: stored}
spec:
  paused: true
  ignoreSources: ["file:*"]
  systemUUID: 00112233-4455-6677-8899-aabbccddeeff
  reason: kept for the tests
  providerID: example://1
  labels: {a: "1", empty: ""}
  annotations: {b: '["x"]'}
  taints:
    - {key: c, value: v, effect: NoExecute}
  absent:
    labels: [d]
    annotations: [e]
    taints:
      - {key: f, effect: NoSchedule}
  policy: Once
  adopt: true
