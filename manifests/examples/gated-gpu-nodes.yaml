# Reserve GPU machines. Start their kubelets with
#   --register-with-taints=nodemeta.io/uninitialized:NoSchedule
# and no Pod lands before this taint does: the agent swaps one for the other in a single patch.
apiVersion: nodemeta.io/v1alpha1
kind: NodeMetaRule
metadata:
  name: gated-gpu-nodes
spec:
  nodes:
    facts:
      cloud.instance_type: "g[0-9]*"
  labels:
    example.com/accelerator: "{{ cloud.instance_type | label }}"
  taints:
    - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
