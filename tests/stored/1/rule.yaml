apiVersion: nodemeta.io/v1alpha1
kind: NodeMetaRule
metadata: {name: stored}
spec:
  nodes:
    names: ["node-*"]
    facts: {cloud.provider: openstack}
    labels:
      matchLabels: {g: h}
      matchExpressions:
        - {key: i, operator: NotIn, values: [j]}
  priority: 7
  allowEviction: true
  providerID: "openstack:///{{ ds.meta_data.uuid }}"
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
