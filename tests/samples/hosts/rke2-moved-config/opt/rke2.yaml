token: CANARY-moved
node-label: example.com/clash=label
node-taint: example.com/loses:NoSchedule
kubelet-arg:
  - --node-labels=example.com/clash=arg,example.com/arg=yes
  - register-with-taints=example.com/wins:NoSchedule
