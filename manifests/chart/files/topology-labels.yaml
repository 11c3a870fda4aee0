# Fills the well-known labels where they are missing. A cloud controller's values always win.
nodes: {all: true}
priority: -1000
policy: Once
labels:
  topology.kubernetes.io/region: "{{ cloud.region | label | default(omit) }}"
  topology.kubernetes.io/zone: "{{ cloud.zone | label | default(omit) }}"
  node.kubernetes.io/instance-type: "{{ cloud.instance_type | label | default(omit) }}"
