# Tell Longhorn about the disks of the Nodes that asked for them. No kubelet flag can set an annotation.
apiVersion: nodemeta.io/v1alpha1
kind: NodeMetaRule
metadata:
  name: longhorn-disks
spec:
  nodes:
    labels:
      matchLabels:
        node.longhorn.io/create-default-disk: config
  annotations:
    node.longhorn.io/default-disks-config: '[{"path":"/srv/disk1","allowScheduling":true}]'
    node.longhorn.io/default-node-tags: '["fast","storage"]'
