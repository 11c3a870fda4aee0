# Keep Typhoon's controllers out of external load balancers.
apiVersion: nodemeta.io/v1alpha1
kind: NodeMetaRule
metadata:
  name: controllers-out-of-load-balancers
spec:
  nodes:
    labels:
      matchLabels:
        node.kubernetes.io/controller: "true"
  labels:
    node.kubernetes.io/exclude-from-external-load-balancers: "true"
