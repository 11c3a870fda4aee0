# Label each machine with its cloud tag `rack`, if it has one. Needs the chart value `tags: [rack]`.
apiVersion: nodemeta.io/v1alpha1
kind: NodeMetaRule
metadata:
  name: racks-from-tags
spec:
  nodes: {all: true}
  labels:
    example.com/rack: "{{ tags.rack | label | default(omit) }}"
